"""A label is predicted from the row's other labels too."""

import numpy as np
import pytest

import pgmuda


def fit(text, columns, steps=300, **options):
    return pgmuda.parse(text, lr=0.02).fit(columns, steps=steps, verbose=False, **options)


@pytest.fixture(scope="module")
def twins():
    """Two noisy readings of one number, so that E[b | a] = 0.8 a with a spread of √0.45."""
    rng = np.random.default_rng(0)
    truth = rng.normal(size=3000)
    return {name: truth + 0.5 * rng.normal(size=3000) for name in "ab"}


TWINS = "label a, b : real[1]; latent z : real[1]; z → a, b via linear; q { a, b → z via linear }"


def test_one_view_is_predicted_from_another(twins):
    run = fit(TWINS, twins)
    a, b = np.array([-1, 1, np.nan, np.nan, 1]), np.array([np.nan, np.nan, 1, np.nan, -1])
    found = run.predict({"a": a, "b": b, "id": np.arange(5)})
    # A label that the row has is predicted from the others, and never from itself.
    assert found["prediction_b"] == pytest.approx([-0.8, 0.8, 0, 0, 0.8], abs=0.12)
    assert found["prediction_a"] == pytest.approx([0, 0, 0.8, 0, -0.8], abs=0.12)
    assert found["spread_b"] == pytest.approx(np.sqrt([0.45, 0.45, 1.25, 1.25, 0.45]), abs=0.12)
    assert run.predict({"a": a[:2]})["prediction_b"] == pytest.approx(found["prediction_b"][:2])
    scores = run.metrics["labels"]["b"]
    assert scores["source"] == pytest.approx(1.25, abs=0.25)
    assert scores["given_other_labels"]["source"] == pytest.approx(0.45, abs=0.1)


def test_a_predictor_that_never_trained_is_not_used(twins):
    run = fit(TWINS + "\nmaximize { elbo }", twins, steps=20)
    with pytest.warns(pgmuda.DataWarning, match=r"log q\(b, given = a\)"):
        found = run.predict({"a": np.array([-2.0, 2.0])})
    assert found["prediction_b"][0] == found["prediction_b"][1]


@pytest.mark.parametrize("unrecorded", [0, 1000])
def test_an_outcome_is_predicted_from_the_treatment_that_was_given(unrecorded):
    rng = np.random.default_rng(1)
    x = rng.normal(size=2000)
    dose = np.where(rng.random(2000) < 0.5, "none", "full")
    y = x + 3 * (dose == "full") + 0.3 * rng.normal(size=2000)
    dose = np.where(np.arange(2000) < unrecorded, None, dose)
    text = """input x; label dose : class; label y : real[1]; latent z : real[1]
    z → x; z → dose; z, dose → y
    q { x → dose; x, dose → y; x, dose, y → z }
    maximize { elbo; log q(dose); log q(y) }"""
    run = fit(text, {"x": x, "dose": dose, "y": y})
    new = {"x": np.zeros(3), "dose": np.array(["none", "full", None])}
    assert run.predict(new)["prediction_y"] == pytest.approx([0, 3, 1.5], abs=0.25)
    # The written q(dose | x) does not read the outcome, so Bayes' rule brings that in.
    new = {"x": np.zeros(3), "y": np.array([0, 3, np.nan])}
    assert run.predict(new)["probability_dose_full"] == pytest.approx([0, 1, 0.5], abs=0.1)


@pytest.mark.parametrize("kind", ["class", "binary"])
def test_a_cause_is_predicted_from_its_effect_though_its_guide_does_not_read_that(kind):
    rng = np.random.default_rng(4)
    ill = (rng.random(4000) < 0.2).astype(int)
    test = (rng.random(4000) < np.where(ill, 0.9, 0.3)).astype(int)
    text = f"label ill : class; label test : {kind}; ill → test; ill → x; q {{ x → ill }}"
    run = fit(text, {"x": rng.normal(size=4000), "ill": ill, "test": test})
    found = run.predict({"x": np.zeros(3), "test": np.array([0, 1, np.nan])})
    assert found["probability_ill_1"] == pytest.approx([0.02 / 0.58, 0.18 / 0.42, 0.2], abs=0.05)


def test_each_set_of_three_labels_has_its_predictor():
    rng = np.random.default_rng(2)
    a, b = rng.integers(2, size=(2, 600))
    columns = {"x": rng.normal(size=600), "a": a, "b": b, "c": a ^ b}
    run = fit("label a, b, c : class; a, b → c; c → x", columns, steps=400)
    new = {"x": np.zeros(3), "b": np.array([0, 1, 1.0]), "c": np.array([1, 1, np.nan])}
    assert run.predict(new)["probability_a_1"] == pytest.approx([1, 0, 0.5], abs=0.12)


VIEWS = "label a, b, c : real[1]; latent z : real[2]; z → a, b, c via linear"


@pytest.fixture(scope="module")
def views():
    """c follows a and b does not, so a guide that predicts b can ignore a."""
    rng = np.random.default_rng(3)
    a, b = rng.normal(size=(2, 1000))
    return {"a": a, "b": b, "c": 2 * a + 0.3 * rng.normal(size=1000)}


def test_labels_behind_one_latent_are_each_predicted_from_a_third(views):
    found = fit(VIEWS, views).predict({"a": np.array([-1.0, 1.0])})
    assert found["prediction_b"] == pytest.approx([0, 0], abs=0.25)
    assert found["prediction_c"] == pytest.approx([-2, 2], abs=0.25)


def test_a_guide_that_was_trained_for_one_label_is_not_used_for_another(views):
    run = fit(VIEWS + "\nmaximize { elbo; log q(b, given = a) }", views, steps=2)
    with pytest.warns(pgmuda.DataWarning) as notes:
        run.predict({"a": np.zeros(2)})
    assert ["log q(c, given = a)" in str(note.message) for note in notes] == [True]
