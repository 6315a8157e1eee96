"""Reading weights, and holding source rows out by group or by time."""

import numpy as np
import pandas as pd
import pytest

import pgmuda
from pgmuda import DataError
from pgmuda.api.inputs import as_request
from pgmuda.api.validation import hold_out
from pgmuda.data.load import load
from pgmuda.training.manifest import digest_of

SLOTS = pgmuda.parse("x, d → y").slots
ROWS = 300


def visits(seed=0, **more):
    """`row` is a feature that tells which rows went where."""
    rng = np.random.default_rng(seed)
    columns = {
        "row": np.arange(ROWS) + 0.5,
        "y": rng.choice(["ill", "well"], ROWS, p=[0.2, 0.8]),
        "site": np.resize(["a", "b", "t"], ROWS),
    }
    return pd.DataFrame(columns | more)


def read(data, **options):
    return load(as_request(data, "y", "site", target="t", **options), SLOTS)


def places(dataset, rows):
    return dataset.codec.decode("x", rows.values["x"])[~rows.target, 0].astype(int)


def sides(dataset):
    return places(dataset, dataset.train), places(dataset, dataset.test.rows)


def test_weights_stay_with_their_rows_and_are_no_feature():
    weights = np.arange(ROWS) % 7
    dataset = read(visits(w=weights), weight="w")
    trained, held = sides(dataset)
    assert dataset.codec.columns("x") == ("row",)
    assert (dataset.train.weight[~dataset.train.target] == weights[trained]).all()
    assert (dataset.test.weight[~dataset.test.rows.target] == weights[held]).all()
    assert dataset.train.weight.min() == dataset.test.weight.min() == 1


def test_weights_of_one_are_no_weights():
    plain = digest_of(read(visits()).train)
    assert digest_of(read(visits(), weight=np.ones(ROWS), class_weight={"ill": 1}).train) == plain
    assert digest_of(read(visits(), weight=np.full(ROWS, 2)).train) != plain
    assert digest_of(read(visits(), class_weight={"ill": 2}).train) != plain


def test_balanced_classes_weigh_the_same_whatever_the_target_s_labels_are():
    data = visits(w=np.arange(ROWS) % 3 + np.arange(ROWS) / ROWS + 1)
    rows = read(data, weight="w", class_weight="balanced").train
    known, weights = rows.known["y"], rows.training_weight()
    half = rows.weight[known].sum() / 2
    assert np.bincount(rows.values["y"][known], weights[known]) == pytest.approx([half, half])
    assert (weights[~known] == rows.weight[~known]).all()
    data.loc[data.site == "t", "y"] = "ill"
    assert (
        read(data, weight="w", class_weight="balanced").train.training_weight() == weights
    ).all()


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("-1", "`-1.*data row 5, but a weight is a number from 0"),
        ("", "nothing in data row 5, but every row needs a weight"),
        ("heavy", "`heavy` in data row 5, but a weight is a number"),
        ("inf", "data row 5"),
        ("1e40", "data row 5, but a weight is a number"),
    ],
)
def test_a_bad_weight_is_named(tmp_path, cell, message):
    visits(w=["2"] * 4 + [cell] + ["1.5"] * (ROWS - 5)).to_csv(tmp_path / "v.csv", index=False)
    with pytest.raises(DataError, match=message):
        read(tmp_path / "v.csv", weight="w")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight": np.zeros(ROWS)}, "all weights in `sample_weight` are zero"),
        ({"weight": np.resize([1, 1, 0], ROWS)}, "all weights in the domain t are zero"),
        ({"weight": "y"}, "can have no other use"),
        ({"weight": "row", "bind": {"x": "row"}}, "can have no other use"),
        ({"class_weight": {"il": 2}}, "no class of the training rows"),
        ({"class_weight": {"ill": 0}}, "number above 0"),
        ({"class_weight": {"ill": "much"}}, "number above 0"),
        ({"class_weight": "even"}, "class weights are `balanced`"),
        ({"class_weight": "balanced", "types": {"y": "number"}}, "not a number"),
        ({"holdout_group": "site"}, "name them with --target"),
        ({"holdout_group": "row", "holdout_time": "row"}, "drop one"),
        ({"holdout_group": np.zeros(ROWS)}, "no group can be held out"),
        ({"holdout_group": np.resize([1, np.nan], ROWS)}, "every source row needs a group"),
        ({"holdout_time": np.zeros(ROWS)}, "the same time"),
        ({"holdout_time": np.resize([1, 2, 3], ROWS)}, "all of a source domain's"),
        ({"holdout_time": np.resize(["03/04/2024", "04/03/2024"], ROWS)}, "start with the year"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(DataError, match=message):
        read(visits(), **options)


def test_class_weights_need_classes():
    with pytest.raises(DataError, match="one label that is a class"):
        read(visits().assign(y=np.linspace(0, 1, ROWS)), class_weight="balanced")


@pytest.mark.parametrize("seed", range(5))
def test_a_group_is_never_on_both_sides(seed):
    rng = np.random.default_rng(seed)
    patient = rng.integers(60, size=ROWS)
    data = visits(seed, patient=[f"P{one}" for one in patient])
    data.loc[rng.random(ROWS) < 0.2, "y"] = None
    dataset = read(data, holdout_group="patient", holdout=0.25)
    trained, held = sides(dataset)
    assert not set(patient[trained]) & set(patient[held])
    assert len(held) == pytest.approx(0.25 * data.y[data.site != "t"].count(), abs=4)
    kept, tried = (places(dataset, rows) for rows in hold_out(dataset.train, "y"))
    assert len(tried)
    assert not set(patient[kept]) & set(patient[tried])


@pytest.mark.parametrize(
    "written",
    [
        lambda days: days,
        lambda days: 1_700_000_000_000 + days,
        lambda days: np.datetime64("2023-11-20") + days,
        lambda days: pd.Timestamp("2024-03-30", tz="Europe/Paris") + pd.to_timedelta(days, "h"),
        lambda days: [f"{2020 + day // 12}/{day % 12 + 1}" for day in days],
    ],
)
@pytest.mark.parametrize("form", ["frame", "csv"])
def test_the_latest_rows_are_held_out(tmp_path, written, form):
    days = np.random.default_rng(1).integers(100, size=ROWS)
    data = visits(day=written(days))
    data.to_csv(tmp_path / "v.csv", index=False)
    dataset = read(data if form == "frame" else tmp_path / "v.csv", holdout_time="day")
    trained, held = sides(dataset)
    assert days[trained].max() < days[held].min()
    assert len(held) == pytest.approx(20, abs=3)
    assert dataset.codec.columns("x") == ("row",)
    kept, tried = (places(dataset, rows) for rows in hold_out(dataset.train, "y"))
    assert days[kept].max() < days[tried].min()
