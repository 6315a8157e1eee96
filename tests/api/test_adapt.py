"""`adapt` finds the shift that was planted, and leaves the others alone."""

import pickle

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from sklearn.datasets import load_breast_cancer

import pgmuda
from pgmuda.analysis.shift_lines import shift_lines

ROWS = 400
DOMAIN = np.repeat(["source", "target"], ROWS)
IS_TARGET = DOMAIN == "target"


def fit(x, y, spec="adapt", site=DOMAIN, **options):
    columns = {f"c{at}": column for at, column in enumerate(x.T)} | {"y": y, "site": site}
    model = pgmuda.parse(spec) if "→" in spec else pgmuda.load(spec)
    return model.fit(columns, label="y", domain="site", target="target", verbose=False, **options)


def two_classes(share=0.5, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.random(2 * ROWS) < np.where(IS_TARGET, share, 0.5)
    return rng.normal(size=(2 * ROWS, 4)) + np.outer(y, [2.5, 1, 0, 0]), np.where(y, "ill", "well")


def correlated(seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(2 * ROWS, 1)) + 0.5 * rng.normal(size=(2 * ROWS, 4)), rng


@pytest.fixture(scope="module")
def miscalibrated():
    x, y = two_classes()
    x[IS_TARGET, 0] = 1.5 * x[IS_TARGET, 0] + 9
    return fit(x, y), x, y


def test_new_shares_are_found_and_blamed_on_no_column():
    run = fit(*two_classes(share=0.9))
    found = run.metrics["shift"]["target"]
    assert found["instruments"] == found["drift"] == 0
    assert found["shares"]["ill"]["low"] < 0.9 < found["shares"]["ill"]["high"]
    assert found["shares"]["ill"]["share"] == pytest.approx(0.9, abs=0.05)
    # The Bayes rates are 95.4% with the new shares, and 91.1% with the source's.
    assert run.metrics["target"] > 93.5


def test_a_miscalibrated_column_is_named_and_put_back(miscalibrated):
    metrics = miscalibrated[0].metrics
    (moved,) = metrics["shift"]["target"]["moved"]
    assert moved["column"] == "c0" and moved["by"] == pytest.approx(9.6 / 1.6, rel=0.1)
    assert moved["taken_out"] == pytest.approx(moved["by"], rel=0.1)
    assert metrics["target"] > 87 and metrics["baselines"]["linear"] < 60


@pytest.mark.filterwarnings("ignore::pgmuda.DataWarning")
def test_a_new_domain_is_adapted_from_its_rows_and_changes_nothing(miscalibrated):
    run, x, y = miscalibrated
    before = {key: value.clone() for key, value in run.module.state_dict().items()}
    new = x[~IS_TARGET] - [8, 0, 0, 0]
    new[0] = 500

    def predicted(rows):
        columns = {f"c{at}": column for at, column in enumerate(rows.T)}
        return run.predict(columns | {"site": ["new"] * len(rows)})["prediction"]

    assert (predicted(new) == y[~IS_TARGET]).mean() > 0.87
    # A few rows say nothing of their domain, so they are read as they are.
    assert set(predicted(new[1:6])) == {"well"}
    assert all(value.equal(before[key]) for key, value in run.module.state_dict().items())


def test_a_run_is_stored_without_its_rows_and_opens_the_same(miscalibrated, tmp_path):
    run, x, _ = miscalibrated
    new = {f"c{at}": column for at, column in enumerate(x.T)} | {"site": DOMAIN}
    expected = run.predict(new)["probability_ill"]
    for again in (pgmuda.load_run(run.save(tmp_path / "run")), pickle.loads(pickle.dumps(run))):
        assert again.predict(new)["probability_ill"] == pytest.approx(expected)
    stack = run.module.p_y_shift.stack
    rows = (run.dataset().train.values["x"] - stack.centre.numpy()) / stack.scale.numpy()
    tables = [
        t for t in load_file(tmp_path / "run/weights.safetensors").values() if t.shape[1:] == (4,)
    ]
    assert min(np.abs(rows[:, None] - table).max(-1).min() for table in tables) > 1e-4


@pytest.mark.parametrize("count", [10, 100])
def test_labelled_target_rows_do_not_hide_a_miscalibrated_column(miscalibrated, count):
    run, x, y = miscalibrated
    metrics = fit(x, y, target_labels=count).metrics
    ours, without = (one["shift"]["target"]["moved"][0] for one in (metrics, run.metrics))
    assert ours == pytest.approx(without)
    assert metrics["target"] > 86


def test_skipping_the_readings_that_do_not_count_changes_no_prediction(miscalibrated):
    shift = pickle.loads(pickle.dumps(miscalibrated[0])).module.p_y_shift
    x, domain = torch.linspace(-2, 2, 40).view(10, 4), torch.arange(10) % 2
    for chance in (0, 0.3, 1):
        shift.known.columns[1] = chance
        torch.testing.assert_close(shift.eval()(x, domain=domain), shift.train()(x, domain=domain))


def test_the_target_s_labels_change_no_prediction(miscalibrated):
    run, x, y = miscalibrated
    blind = fit(x, np.where(IS_TARGET, y[::-1], y))
    assert blind.metrics["shift"] == run.metrics["shift"]
    weights = blind.module.state_dict()
    assert all(value.equal(weights[key]) for key, value in run.module.state_dict().items())


@pytest.mark.parametrize("seed", [0, 1])
def test_new_shares_are_not_taken_for_offsets_where_a_few_columns_moved_too(seed):
    """All columns of this table rise with the class, so one offset of all could mimic it."""
    x, y = load_breast_cancer(return_X_y=True)
    rng = np.random.default_rng(seed)
    is_target = rng.random(len(y)) < np.where(y == 1, 0.75, 0.08)
    x[np.ix_(is_target, range(3, 30, 5))] += 2.5 * x.std(0)[3::5] * rng.choice([-1, 1], 6)
    metrics = fit(x, y, site=np.where(is_target, "target", "source")).metrics
    assert metrics["shift"]["target"]["instruments"] == 1
    assert metrics["target"] > 94


def test_classes_that_drift_are_followed():
    rng = np.random.default_rng(1)
    y = np.arange(2 * ROWS) % 4
    means = rng.normal(size=(4, 12))
    drifted = means + 1.3 * rng.normal(size=(4, 12)) + 3 * rng.normal(size=12)
    x = np.where(IS_TARGET[:, None], drifted[y], means[y]) + 0.6 * rng.normal(size=(2 * ROWS, 12))
    run = fit(x, y)
    plain = fit(x, y, "domain d; x, d → y via shift(shares, columns) | stack(linear)", steps=1)
    assert run.metrics["shift"]["target"]["drift"] > 0.5
    assert run.metrics["target"] > 98 > plain.metrics["target"] + 2


def test_a_population_that_moved_along_the_trends_is_left_where_it_is():
    x, rng = correlated()
    x[IS_TARGET] += 3
    run = fit(x, x.sum(1) + rng.normal(size=2 * ROWS))
    assert run.metrics["shift"]["target"]["instruments"] == 0
    assert run.metrics["target"] < 1.25


def test_a_number_is_predicted_through_an_offset_with_honest_intervals():
    x, rng = correlated()
    y = x[:, 0] ** 2 + 3 * x[:, 1] + 0.5 * rng.standard_t(5, size=2 * ROWS)
    x[IS_TARGET, 1] += 6
    metrics = fit(x, y).metrics
    assert metrics["target"] < 0.8 and metrics["baselines"]["linear"] > 100
    assert 88 < metrics["scores"]["target"]["coverage"] < 98


def test_a_stack_can_be_the_predictor_of_a_model_that_learns():
    spec = "y → h; d → z; h, z → x; q { x → y via stack(linear, boosting) }"
    run = fit(*two_classes(), spec, steps=120)
    assert run.metrics["target"] > 87
    assert run.history[-1]["objective"] > run.history[0]["objective"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x → y via mlp(4) | stack(linear)", "whole network"),
        ("x, d → y via shift(shares)", "whole network"),
        ("z → x via stack(linear)", "fitted to a label"),
        ("z → x; z → y via stack(linear)", "only data"),
        ("x → y via shift(shares) | stack(linear)", "needs the domain"),
        ("x → y via stack(linear, linear)", "twice"),
        ("label y : class[2]; x → y via stack(power_law)", "a number"),
        ("x → y ~ Normal(scale = 1) via stack(linear)", "all the parameters"),
        ("x, d → y via shift(drift) | stack(linear)", "add `columns`"),
        ("net f = stack(linear); g := f(x); g → y", "label's factor"),
    ],
)
def test_a_misplaced_stack_is_refused(text, message):
    with pytest.raises(pgmuda.SpecError, match=message):
        pgmuda.parse(text)


def test_with_no_shift_the_expected_score_is_the_true_one():
    x, rng = correlated()
    signal, noise = x[:, 0] - x[:, 1], rng.logistic(size=2 * ROWS)
    run = fit(x, (2 * signal + noise > 0).astype(int))
    expected = run.metrics["shift"]["target"]["accuracy"]
    assert expected["estimate"] == pytest.approx(run.metrics["target"], abs=4)
    assert expected["low"] < run.metrics["target"] < expected["high"]

    run = fit(x, 1000 * signal + 100 * noise)
    expected = run.metrics["shift"]["target"]["error"]
    assert expected["estimate"] == pytest.approx(100**2 * np.pi**2 / 3, rel=0.3)
    assert f"expect a squared error of about {round(expected['estimate'], -3):,.0f} (" in "".join(
        shift_lines(run.metrics)
    )


def test_more_error_is_expected_beyond_the_source():
    x, rng = correlated()
    noise, expected = 0.3 * rng.normal(size=2 * ROWS), []
    for rows in (x, x + 3 * IS_TARGET[:, None]):
        expected.append(fit(rows, rows[:, 0] ** 2 + noise).metrics["shift"]["target"]["error"])
    assert expected[1]["estimate"] > 2 * expected[0]["estimate"]
    assert expected[1]["high"] > 5 * expected[0]["high"]


def test_copies_of_rows_do_not_flatter_the_trees():
    x, rng = correlated()
    y, thrice = x[:, 0] + rng.normal(size=2 * ROWS), np.arange(2 * ROWS)
    thrice[~IS_TARGET] //= 4
    metrics = fit(x[thrice], y[thrice]).metrics
    assert metrics["target"] < 1.1 * metrics["baselines"]["linear"]
    assert metrics["scores"]["target"]["coverage"] > 85


def test_each_output_gets_the_learners_that_suit_it():
    x = np.random.default_rng(0).uniform(1, 5, size=(2 * ROWS, 3))
    y = np.column_stack([x[:, 0] ** 3 * x[:, 1], 1000 * x[:, 2] - 500 * x[:, 0]])
    assert fit(x, y).metrics["target"] < 1


def test_without_the_test_a_small_offset_is_taken_out_of_a_number():
    x, rng = correlated()
    y = x[:, 0] + 0.1 * rng.normal(size=2 * ROWS)
    x[IS_TARGET, 0] += 1
    untested = pgmuda.load("adapt", c="none").fit(x, label=y, domain=DOMAIN, target="target")
    assert untested.metrics["target"] < 0.1 < fit(x, y).metrics["target"]


def test_a_column_that_is_constant_in_the_source_moves_by_a_sane_amount():
    x, _ = correlated()
    x[:, 1] = np.where(IS_TARGET, 2023 + x[:, 1], 2019)
    (moved,) = fit(x, x[:, 0] > 0).metrics["shift"]["target"]["moved"]
    assert 1 < moved["by"] < 3
