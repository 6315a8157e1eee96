"""Outliers, codes for a missing value, the edges of a support, and what a run gives away."""

import json

import numpy as np
import pytest

from pgmuda.analysis.report.privacy import shared_summary
from pgmuda.data.codec import Codec
from pgmuda.data.load import Request, load, reload
from pgmuda.graph.schema import Slot, Type

X = [Slot("x", "input")]


@pytest.fixture
def heights():
    return np.random.default_rng(0).normal(170, 9, 400)


def encoded(column, codec):
    return reload(Request({"a": column}), codec).exam.rows.values["x"][:, 0]


@pytest.mark.parametrize(
    ("wild", "count"), [(1.7e6, 1), (-4e4, 3), (-999, 1), (-999, 250), (9999, 40), (-888, 90)]
)
def test_wild_cells_leave_the_others_scaled_as_without_them(wild, count, heights):
    column = np.r_[np.full(count, wild), heights[count:]]
    data = load(Request({"a": column}), X)
    found, clean = encoded(column, data.codec), heights[count:]
    assert found[count:] == pytest.approx((clean - clean.mean()) / clean.std(), abs=1e-5)
    assert abs(found[0]) < 15 and "data row 1, " in data.summary[-1] + data.summary[-2]


@pytest.mark.parametrize("seed", range(5))
def test_ordinary_columns_are_plainly_standardised(seed):
    rng = np.random.default_rng(seed)
    columns = {
        "skewed": rng.lognormal(5, 1.5, 500),
        "mostly zero": rng.exponential(900, 500) * (rng.random(500) < 0.04),
        "flag": (rng.random(500) < 0.03) * 1.0,
        "doses": rng.choice([0, 1, 2, 5, 100], 500),
        "prices": rng.choice([9, 19, 49, 999], 500),
        "balance": np.r_[-999, rng.normal(0, 2000, 499)],
        "moved": rng.normal(size=500) + 1e4 * (np.arange(500) < 20),
    }
    data = load(Request(columns | {"domain": np.arange(500) < 20}), X)
    for item, values in zip(data.codec.codings["x"].fields, columns.values(), strict=True):
        assert (item.center, item.scale) == pytest.approx((values.mean(), values.std()))
        assert not item.sentinels and not item.clip


@pytest.mark.parametrize("codes", [[99], [999], [97, 98, 99], [-666, -888, -999]])
def test_common_codes_do_not_flatten_a_rating(codes):
    ratings = np.tile([1, 2, 3, 4, 5], 60)
    column = np.r_[ratings, np.resize(codes, 60)]
    found = encoded(column, load(Request({"a": column}), X).codec)
    assert found[:300] == pytest.approx((ratings - 3) / ratings.std())


@pytest.mark.parametrize(
    "labels",
    [
        np.r_[np.zeros(60), np.linspace(980, 1020, 340)],
        np.r_[np.linspace(99, 101, 8), np.linspace(-1, 1, 392)],
        np.resize([19, 49, 999, 19], 400),
    ],
    ids=["nothing or a lot", "a rare event", "a price of 999"],
)
def test_far_labels_that_several_rows_have_are_learned_as_they_are(labels, heights):
    request = Request({"a": heights, "y": labels}, holdout=0, types={"y": "number"})
    data = load(request, [*X, Slot("y", "label")])
    learned = data.codec.decode("y", data.train.values["y"])
    assert np.sort(learned, axis=None) == pytest.approx(np.sort(labels), abs=1e-3)


def test_999_is_a_measurement_where_the_column_has_moved_to_it(heights):
    codec = load(Request({"a": heights}), X).codec
    found = encoded([940, 999, 1100, -999], codec) * heights.std() + heights.mean()
    assert found == pytest.approx([940, 999, 1100, heights.mean()])


def test_many_small_categories_are_kept_unless_they_look_like_people(heights):
    places = np.arange(280) % 40
    columns = {"state": [f"S{n}" for n in places], "who": [f"Ann{n} Roe" for n in places]}
    fields = load(Request(columns | {"a": heights[:280]}), X).codec.codings["x"].fields
    assert {item.column: len(item.categories) for item in fields} == {"state": 40, "a": 0}


def test_outliers_stay_as_they_are_in_the_datas_own_units(heights):
    heights[0] = 5e4
    data = load(Request({"a": heights}), [Slot("x", "observed", standardize=False)])
    assert data.train.values["x"].max() == 5e4


def test_a_wild_label_is_scored_as_it_is_and_a_sentinel_is_no_label(heights):
    labels = np.r_[1e6, -999, heights[2:]]
    data = load(Request({"a": heights, "y": labels}, holdout=0), [*X, Slot("y", "label")])
    assert data.train.known["y"].sum() == 399 and data.train.values["y"].max() < 15
    assert data.codec.decode("y", [0]) == pytest.approx(heights[2:].mean())
    answers = reload(Request({"a": heights, "y": labels}), data.codec).exam.answers["y"]
    assert answers[0] == 1e6 and np.isnan(answers[1])


def test_new_values_unlike_trainings_are_noted(heights):
    codec = load(Request({"a": heights, "b": ["p", "q"] * 200}), X).codec
    assert not reload(Request({"a": [140, 205], "b": "p"}), codec).notes
    fresh = reload(Request({"a": [170, 1700, -999], "b": ["p", "p", "Roe"]}), codec)
    sentinel, far, unseen = fresh.notes
    assert "`-999` in data row 3" in sentinel and "`Roe`" in unseen
    assert "`1700` in data row 2, far outside the training range" in far
    cells = fresh.exam.cells("x")
    assert (cells["a"].tolist(), cells["b"].tolist()) == ([170, 1700, -999], ["p", "p", "Roe"])


@pytest.mark.parametrize("role", ["observed", "label"])
@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("unit", [1 - 1e-9, 1e-60, 0.5]),
        ("positive", [1e-60, 2, 3]),
        ("simplex", [[1 - 1e-12, 1e-12], [1e-60, 1], [0.5, 0.5]]),
    ],
)
def test_values_at_the_edge_stay_inside_their_support(role, kind, values):
    data = load(Request({"v": np.array(values)}, holdout=0), [Slot("v", role, Type(kind))])
    found = data.train.values["v"]
    assert (found > 0).all() and (kind == "positive" or (found < 1).all())
    assert np.sort(found, axis=None) == pytest.approx(np.sort(values, axis=None), abs=1e-6)


def test_a_run_keeps_no_rare_value_and_no_folder(heights, save, tmp_path):
    rng = np.random.default_rng(1)
    columns = {
        "height": heights,
        "who": [f"Roe{n}" for n in rng.integers(0, 110, 400)],
        "ward": ["Roe's room", *["heart", "eye", "skin"] * 133],
        "remark": ["Roe is ill", *[""] * 399],
        "pay": [71234.5, *[""] * 399],
        "debt": [71234.5, *[0] * 399],
        "savings": [71234.5, *heights[1:]],
    }
    path = save([list(columns), *zip(*(map(str, c) for c in columns.values()), strict=True)])
    for types in ({}, {"pay": "number"}):
        data = load(Request(path, types=types), X)
        shared = json.dumps(data.codec.to_json()) + " ".join(shared_summary(data.summary, {}))
        assert not any(secret in shared for secret in ("Roe", "7123", str(tmp_path)))
        fields = {item.column: item for item in data.codec.codings["x"].fields}
        assert fields["ward"].categories == ("eye", "heart", "skin")
        assert (fields["debt"].center, fields["debt"].scale) == (0, 1e4)


def test_a_codec_without_the_newer_fields_encodes_as_it_did(save):
    field = {"column": "a", "center": 50.0, "scale": 10.0, "fill": 50.0}
    coding = {"role": "input", "type": {"kind": "real", "shape": [1]}, "image": False}
    codings = {"x": coding | {"fields": [field]}}
    codec = Codec.from_json({"codings": codings, "domains": ["all"], "targets": []})
    column = ["45%", "-999", "1000050"]
    assert encoded(column, codec) == pytest.approx([-0.5, -104.9, 1e5])
    assert load(Request({"a": column}), X, codec).train.values["x"].max() == 1e5
    coding["type"]["shape"], codings["x"]["fields"] = [2], [field, field | {"column": "b"}]
    codec = Codec.from_json({"codings": codings, "domains": ["all"], "targets": []})
    rows = reload(Request(save('a,b\n"60,000","1,2"\n')), codec).exam.rows
    assert rows.values["x"][0] == pytest.approx([1, -4.88])
