"""The default predictor of a label does no harm where there is nothing to adapt to."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import pgmuda
from pgmuda.syntax.diagnostics import SpecError
from pgmuda.training.format1 import as_format_1_derived

SPEC = """
latent h, z : real[2]; domain d
y → h; d → z; h, z → x via linear
q { x, y → h via linear; x, d → z via linear }
"""
TARGET = np.arange(900) >= 600


def fit(x, y, spec=SPEC, steps=200, **options):
    data = {"x": x, "y": y, "d": np.where(TARGET, "t", "s")}
    return pgmuda.parse(spec).fit(data, target="t", steps=steps, verbose=False, **options)


def predict(run, x, domain="t"):
    return run.predict({"x": x, "d": domain})


@pytest.fixture(scope="module")
def narrow():
    """A target that is narrower than the source and lies at its edge, under one linear truth."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(900, 6))
    x[TARGET] = 0.6 * x[TARGET] + [2, 0, 0, 0, 0, 0]
    y = x @ [10, 1, 0, 0, -1, 0] + rng.normal(size=900)
    return x, y, fit(x, y)


def test_a_moved_population_is_predicted_as_well_as_by_least_squares(narrow):
    x, y, run = narrow
    line = LinearRegression().fit(x[~TARGET], y[~TARGET]).predict(x[TARGET])
    assert run.metrics["target"] < 1.2 * np.square(line - y[TARGET]).mean()


def test_an_unseen_domain_is_predicted_alike_whole_and_row_by_row(narrow):
    x, _, run = narrow
    whole = predict(run, x[TARGET], "new")["prediction"]
    alone = [predict(run, row[None], "new")["prediction"][0] for row in x[TARGET][:3]]
    np.testing.assert_allclose(alone, whole[:3], rtol=1e-4)


def test_intervals_cover_new_rows_where_the_line_overfits():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(900, 300))
    y = x @ rng.normal(size=300) / 10 + rng.normal(size=900)
    found = predict(fit(x, y, steps=100), x[TARGET])
    assert 0.9 < (np.abs(found["prediction"] - y[TARGET]) < 1.96 * found["spread"]).mean() < 0.99


@pytest.fixture(scope="module")
def one_class():
    rng = np.random.default_rng(0)
    y = (rng.random(900) < 0.5) | TARGET
    return rng.normal(size=(900, 8)) + y[:, None], y


def test_a_target_of_one_class_is_predicted_as_well_as_by_logistic_regression(one_class):
    x, y = one_class
    line = LogisticRegression().fit(x[~TARGET], y[~TARGET]).score(x[TARGET], y[TARGET])
    assert fit(x, y).metrics["target"] > 100 * line - 3


def test_other_terms_still_move_the_predictor(one_class):
    spec = SPEC + "maximize { ...; -500 * balance(y, target, to = uniform) }"
    assert fit(*one_class, spec).metrics["target"] < fit(*one_class).metrics["target"] - 5


def test_the_hidden_layers_learn_what_a_line_cannot():
    x = np.random.default_rng(0).normal(size=(900, 3))
    assert fit(x, x[:, 0] * x[:, 1] > 0, steps=400).metrics["target"] > 85


@pytest.mark.parametrize("factors", ["x → y via mlp(4)", "x → z; z → y"])
def test_only_a_predictor_that_can_be_linear_is_held_to_a_line(factors):
    with pytest.raises(SpecError, match="cannot be a linear model"):
        pgmuda.parse(f"input x; label y\n{factors}\nmaximize {{ log q(y, linear = 1) }}").expand()


@pytest.mark.parametrize(
    ("columns", "more", "expected"),
    [(200, "", "exact"), (201, "", "sample"), (201, "train { estimator = exact }", "exact")],
)
def test_a_costly_sum_is_sampled_by_default_and_the_expanded_spec_says_so(columns, more, expected):
    model = pgmuda.parse(f"input x : real[{columns}]; label y : class[10]{SPEC}{more}")
    assert pgmuda.parse(model.expand()).spec.settings.estimator_of("y") == expected
    assert model.spec.settings.estimator_of("y") == expected
    assert as_format_1_derived(model.spec).settings.estimator_of("y") == "exact"


def test_beyond_the_labelled_rows_a_number_follows_the_line():
    x = np.random.default_rng(0).normal(size=(900, 2)) + 7 * TARGET[:, None] * [1, 0]
    y = x[:, 1] + 2 * np.abs(x[:, 0]).clip(max=3)
    line = LinearRegression().fit(x[~TARGET], y[~TARGET]).predict(x[TARGET])
    run = fit(x, y, steps=400)
    assert run.metrics["source"] < 0.2
    # At the source's edge the labels lie over 4 above the line.
    assert np.abs(predict(run, x[TARGET])["prediction"] - line).mean() < 2


@pytest.mark.cuda
@pytest.mark.parametrize("is_class", [True, False])
def test_its_steps_can_be_captured_on_a_card(one_class, is_class):
    x, y = one_class
    spec = SPEC + "train { capture = true }"
    run = fit(x, y if is_class else x.sum(1) + y, spec, steps=12, device="cuda")
    assert np.isfinite(predict(run, x[TARGET], "new")["prediction"].astype(float)).all()
