import json

import numpy as np
import pytest
from scipy.stats import norm

from pgmuda.data.cells import parse_number
from pgmuda.data.codec import Codec
from pgmuda.data.load import Request, load, reload
from pgmuda.errors import DataError
from pgmuda.graph.schema import Slot, Type


def with_column(rows, name, cells):
    """The table with this column, cycling through `cells`, in place of any of its name."""
    kept = [place for place, other in enumerate(rows[0]) if other != name]
    column = [name, *(str(cells[row % len(cells)]) for row in range(len(rows) - 1))]
    return [[row[place] for place in kept] + [cell] for row, cell in zip(rows, column, strict=True)]


@pytest.mark.parametrize("labels", [["well", "ill"], [1, 2, 3, 4], [0.5, 1.25, 7, 9.75]])
@pytest.mark.parametrize("instead", [[""], ["?", "zebra", "WELL"], [3, 1], ["inf", '"2,5"', "007"]])
def test_target_labels_reach_nothing(labels, instead, visits, save, read, training_view):
    rows = with_column(visits, "outcome", labels)
    swapped = with_column(visits, "outcome", instead)
    mixed = [new if old[3] == "north" else old for old, new in zip(rows, swapped, strict=True)]
    assert training_view(read(save(mixed))) == training_view(read(save(rows)))


def test_the_test_is_the_target_and_rows_held_out(visits, save, read):
    data = read(
        save(with_column(visits, "outcome", ["a"] * 40 + ["rare"] + ["b"] * 49)), holdout=0.5
    )
    assert (len(data.train), len(data.test.rows), data.test.rows.target.sum()) == (60, 60, 30)
    held = data.test.rows.values["x"][~data.test.rows.target]
    assert not (held[:, None] == data.train.values["x"]).all(-1).any()
    assert data.codec.classes("y") == ("a", "b", "rare")
    assert data.train.values["x"][:, :2].std(0) == pytest.approx(1)


def test_asking_for_target_labels(visits, save, read):
    few, joint = read(save(visits), target_labels=4), read(save(visits), joint=True)
    assert (few.train.known["y"] & few.train.target).sum() == 4
    assert few.test.rows.target.sum() == 26
    assert joint.train.known["y"].all()


def test_a_class_only_in_the_target_counts_as_wrong(visits, save, read):
    visits[1][4], visits[4][4] = "gone", ""
    assert read(save(visits)).test.answers["y"][:2].tolist() == [2, -1]


def test_decoding_gives_the_users_units(visits, save, read):
    rows = with_column(visits, "outcome", [100.5, 300.25, 20, 7])
    path = save(rows)
    codec = Codec.from_json(json.loads(json.dumps(read(path).codec.to_json())))
    exam = reload(Request(path), codec).exam
    assert exam.answers["y"][:2, 0].tolist() == [100.5, 300.25]
    age, pressure, ward = codec.decode("x", exam.rows.values["x"])[0]
    assert [age, pressure] == pytest.approx(list(map(float, rows[1][:2]))) and ward == rows[1][2]
    mean, spread = codec.decode("y", [0.0])[0], codec.decode_spread("y", [1.0])[0]
    expected = norm(mean, spread).logpdf(codec.decode("y", [0.3])[0])
    assert norm.logpdf(0.3) + codec.log_jacobian("y") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("cells", "types", "expected"),
    [
        ([0, 1, "NA", 1], {}, (0, 1)),
        ([3, 5, 4.0, 10], {}, (3, 4, 5, 10)),
        (["01", "02"], {}, ("01", "02")),
        ([3, 5, 4, 10], {"outcome": "number"}, ()),
        ([200, 404, 500, 200], {"outcome": "class"}, (200, 404, 500)),
        (range(100, 1000, 10), {}, ()),
    ],
)
def test_class_or_number(cells, types, expected, visits, save, read):
    data = read(save(with_column(visits, "outcome", cells)), types=types)
    assert data.codec.classes("y") == expected


@pytest.mark.parametrize(
    ("column", "cells", "message"),
    [
        ("outcome", [200, 404, 500, 200], "--type outcome=class or --type outcome=number"),
        ("outcome", ["well"], "one class only"),
        ("outcome", [2.5], "doesn't vary"),
        ("outcome", [""], "no source row has a label"),
        ("outcome", ["well", "Well"], "both `well` and `Well`"),
        ("outcome", [0, 1, "None", 1], "`None` among numbers"),
        ("age", [1, 2, "inf"], "`inf` in data row 3"),
        ("age", [1, 2, 3, "<5"], "`<5` in data row 4, which is not a number"),
        ("age", [f"{n} kg" for n in range(90)], "number with a unit"),
        ("blood pressure", ['"1,234"', '"5,678"'], "--decimal"),
        ("hospital", ["north", "south", ""], "give every row a domain"),
        ("hospital", ["nort", "south"], "did you mean `nort`"),
    ],
)
def test_faults_name_their_cause(column, cells, message, visits, save, read):
    with pytest.raises(DataError, match=message):
        read(save(with_column(visits, column, cells)))


@pytest.mark.parametrize(
    ("cell", "mark", "number"),
    [
        ("1,234", ".", 1234),
        ("1,234", ",", 1.234),
        ("1.234,5 €", ",", 1234.5),
        ("-$1,200.50", ".", -1200.5),
        ("(7)", ".", -7),
        ("−1 000", ".", -1000),
        ("1,5e-3", ",", 0.0015),
        ("0,123", ".", None),
        ("20_24", ".", None),
    ],
)
def test_numbers_as_people_write_them(cell, mark, number):
    assert parse_number(cell, mark) == number


@pytest.mark.parametrize(
    ("column", "cells", "reason"),
    [
        ("visit", range(500, 590), "an id"),
        ("patientId", [17, 4000, 52], "an id"),
        ("name", [f"person {n}" for n in range(90)], "an id or free text"),
        ("unit", [7], "constant"),
        ("when", ["2024-01-31", "2024-02-01"], "dates"),
    ],
)
def test_useless_columns_are_left_out_aloud(column, cells, reason, visits, save, read):
    path = save(with_column(visits, column, cells))
    data = read(path)
    assert column not in data.codec.columns("x")
    assert f"`{column}` ({reason})" in " ".join(data.summary)
    assert column in read(path, types={column: "class"}).codec.columns("x")


def test_missing_and_unseen_values(visits, save, read):
    codec = read(save(with_column(visits, "age", [30, "", 50, "NA"])), holdout=0).codec
    new = save("WARD,Blood_Pressure,age,hospital\nskin,120,,west\nEye,120,40,SOUTH\n", "new.csv")
    fresh = reload(Request(new), codec)
    assert fresh.exam.rows.values["x"][:, 1:].tolist() == [
        [0, 0, 0, 1],
        [1, 0, pytest.approx(0, abs=0.03), 0],
    ]
    assert fresh.domains == ("east", "north", "south", "west")
    assert fresh.exam.rows.domain.tolist() == [3, 2]
    assert not fresh.exam.answers and not fresh.exam.rows.known["y"].any()
    assert "`skin`" in " ".join(fresh.summary)
    with pytest.raises(DataError, match="no column `ward`"):
        reload(Request(save("age,blood pressure\n1,2\n", "new.csv")), codec)


@pytest.fixture
def mixed():
    row = np.arange(40)
    return {
        "x": row / 7,
        "extra": np.sin(row),
        "n": row % 5,
        "sex": np.array(["f", "m"])[row % 2],
        "mix": np.c_[row + 1, 99 - row] / 100,
        "cost": 1 + row / 3,
        "sick": np.array(["no", "yes", "no", ""])[row % 4],
    }


def test_declared_types_and_several_variables(mixed):
    slots = [
        Slot("x", "input", standardize=False),
        Slot("n", "observed", Type("count")),
        Slot("s", "observed"),
        Slot("mix", "observed", Type("simplex", (2,))),
        Slot("a", "label", Type("positive")),
        Slot("b", "label", Type("binary")),
    ]
    data = load(Request(mixed, label=("cost", "sick"), bind={"s": "sex"}), slots)
    assert {name: str(kind) for name, kind in data.schema.types.items()} == {
        "x": "real[2]",
        "n": "count[1]",
        "s": "class[2]",
        "mix": "simplex[2]",
        "a": "positive[1]",
        "b": "binary[1]",
    }
    values = data.train.values
    row = np.rint(values["x"][:, 0] * 7).astype(int)
    assert values["a"][:, 0] == pytest.approx(mixed["cost"][row])
    assert np.array_equal(data.codec.decode("s", values["s"]), mixed["sex"][row])
    known = data.train.known["b"]
    assert np.array_equal(
        data.codec.decode("b", values["b"][known])[:, 0], mixed["sick"][row[known]]
    )
    assert (data.test.rows.values["a"] > 0).all() and len(data.schema.streams) == 2


@pytest.mark.parametrize(
    ("slot", "options", "message"),
    [
        (Slot("extra", "observed", Type("positive")), {}, "numbers above 0"),
        (Slot("extra", "observed", Type("unit")), {}, "between 0 and 1"),
        (Slot("cost", "label", Type("count")), {}, "whole numbers"),
        (Slot("n", "observed", Type("binary")), {}, "5 different values"),
        (Slot("mix", "observed", Type("real", (3,))), {}, r"makes it real\[2\]"),
        (Slot("w", "observed"), {}, "--bind w=COLUMN"),
        (Slot("y", "label"), {}, "use --label"),
        (Slot("y", "label"), {"label": "cost", "bind": {"x": "cost"}}, "no other use"),
        (Slot("y", "label"), {"label": "cost", "target": "a"}, "--domain"),
    ],
)
def test_data_that_does_not_fit_the_spec(slot, options, message, mixed):
    with pytest.raises(DataError, match=message):
        load(Request(mixed, **options), [Slot("x", "input"), slot])


def test_a_spec_without_label_or_domain(visits, save, read):
    data = read(save(visits), [Slot("x", "input")])
    assert data.codec.columns("x") == ("age", "blood pressure", "ward")
    assert (len(data.train), len(data.test.rows), len(data.codec.domains)) == (90, 30, 3)
