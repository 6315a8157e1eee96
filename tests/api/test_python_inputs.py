"""The containers that data comes in, in Python."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from pgmuda import DataError, PGMClassifier, PGMRegressor
from pgmuda.api.inputs import as_request
from pgmuda.data.load import DataWarning, load, reload
from pgmuda.graph.schema import Slot, Type

SLOTS = [Slot("x", "input"), Slot("y", "label")]
QUICK = {"spec": "x → y via linear", "steps": 40, "settings": {"lr": 0.2}}
ROW = np.arange(60)
X = np.c_[np.sin(ROW), ROW % 7]
CLASSES = ROW % 3


def read(data, slots=SLOTS, **options):
    return load(as_request(data, holdout=0, **options), slots)


def same(first, second):
    ours, theirs = first.train, second.train
    return all(
        np.array_equal(getattr(ours, part)[name], getattr(theirs, part)[name])
        for part in ("values", "known")
        for name in getattr(theirs, part)
    )


@pytest.mark.parametrize("labels", [CLASSES, X[:, 0], np.array(["a", "b", "c"])[CLASSES]])
def test_masked_values_are_missing(labels):
    holes = np.c_[ROW % 5 == 0, ROW % 9 == 0]
    masked = read(np.ma.array(X, mask=holes), label=np.ma.array(labels, mask=ROW < 9))
    assert same(masked, read(np.where(holes, np.nan, X), label=[None] * 9 + list(labels[9:])))


def test_containers_of_one_table():
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": CLASSES})
    data = read(frame)
    assert same(read(frame.to_dict("records")), data)
    for matrix in (X.tolist(), sparse.csr_matrix(X), sparse.dok_array(X)):
        assert same(read(matrix, label=CLASSES), data)
    one = reload(as_request({"b": 3, "a": X[3, 0]}), data.codec).exam.rows.values["x"]
    assert np.array_equal(one, reload(as_request(frame), data.codec).exam.rows.values["x"][3:4])
    with pytest.raises(DataError, match="reduce its columns"):
        read(sparse.coo_array((10**5, 10**5)), SLOTS[:1])


def test_a_category_is_a_class():
    frame = pd.DataFrame({"c": pd.Categorical(CLASSES), "y": pd.Categorical(100 + ROW % 25 / 2)})
    assert {name: str(kind) for name, kind in read(frame).schema.types.items()} == {
        "x": "real[3]",
        "y": "class[25]",
    }
    assert read(frame, types={"c": "number"}).schema.types["x"] == Type("real", (1,))


@pytest.mark.parametrize("declared", [None, Type("class")])
def test_one_hot_columns_are_a_class(declared):
    slots, hot = [SLOTS[0], Slot("y", "label", declared)], np.eye(3)[CLASSES]
    data = read(X, slots, label=hot)
    assert same(data, read(X, label=CLASSES)) and data.codec.classes("y") == (0, 1, 2)
    for labels in (hot, CLASSES):
        assert np.array_equal(reload(as_request(X, labels), data.codec).exam.answers["y"], CLASSES)
    assert not reload(as_request(X), data.codec).exam.answers
    assert same(load(as_request(X, hot, holdout=0), slots, data.codec), data)


def test_one_hot_columns_name_their_classes_and_must_be_one_hot():
    frame = pd.get_dummies(np.array(["red", "tan", "ash"])[CLASSES]).assign(x=X[:, 0])
    slots = [SLOTS[0], Slot("c", "observed", Type("class"))]
    codec = read(frame, slots, bind={"c": ["red", "tan", "ash"]}).codec
    found = reload(as_request(frame), codec).exam.rows.values["c"]
    assert codec.decode("c", found[:3]).tolist() == ["red", "tan", "ash"]
    frame.loc[4, "red"] = True
    with pytest.raises(DataError, match="not one 1 among zeros in data row 5"):
        reload(as_request(frame), codec)


def test_minus_one_among_classes_is_asked_about():
    labels = np.where(ROW < 20, -1, CLASSES)
    with pytest.raises(DataError, match="could be a class or mean no label"):
        read(X, label=labels)
    assert read(X, label=labels, types={"label": "class"}).codec.classes("y") == (-1, 0, 1, 2)
    assert read(X, label=ROW % 2 * 2 - 1).codec.classes("y") == (-1, 1)
    hidden = read(X, label=labels, domain=ROW // 20, target=0)
    assert (hidden.test.answers["y"] == -1).all()


def test_a_column_that_the_spec_names_is_never_an_id():
    frame = pd.DataFrame({"t": 1950 + ROW, "serial": 7000 + ROW, "a": X[:, 0], "y": CLASSES})
    assert read(frame, [Slot("t", "input"), SLOTS[1]]).codec.columns("t") == ("t", "a")


def test_estimators_take_text_and_categories():
    colour = np.array(["red", "tan", "ash"])[CLASSES]
    frame = pd.DataFrame({"label": colour, "code": pd.Categorical(ROW % 2), "a": X[:, 0]})
    fitted = PGMClassifier(**QUICK).fit(frame, CLASSES)
    assert fitted.run_.dataset().schema.types["x"] == Type("real", (6,))
    for rows in (frame, frame.iloc[:, ::-1], frame.to_numpy(), frame.to_dict("records")):
        assert np.array_equal(fitted.predict(rows), CLASSES)
    assert fitted.predict({"label": "tan", "code": 1, "a": 0.0}).tolist() == [1]
    with pytest.warns(DataWarning, match="column `label` has `sky`"):
        fitted.predict(frame.assign(label="sky"))


@pytest.mark.parametrize("kind", [PGMClassifier, PGMRegressor])
def test_estimators_take_masks_and_one_domain_for_all(kind):
    holes, few = np.c_[ROW % 5 == 0, ROW < 0], {**QUICK, "steps": 3}
    labels = np.ma.array(np.where(ROW < 9, 50, CLASSES), mask=ROW < 9)
    masked = kind(**few).fit(np.ma.array(X, mask=holes), labels, sample_domain=2)
    blank = np.where(holes, np.nan, X), np.where(ROW < 9, np.nan, CLASSES), np.full(60, 2)
    assert np.array_equal(masked.predict(X, 2), kind(**few).fit(*blank).predict(X, blank[2]))
    assert masked.score(X, labels) == pytest.approx(masked.score(X[9:], CLASSES[9:]))


def test_a_classifier_takes_minus_one_as_a_class_of_a_category():
    classifier = PGMClassifier(**QUICK)
    with pytest.warns(DataWarning, match="-1 is read as no label"):
        assert classifier.fit(X, CLASSES - 1, sample_domain=1).classes_.tolist() == [0, 1]
    labels = pd.Series(CLASSES - 1, dtype="category")
    assert classifier.fit(X, labels, sample_domain=1).classes_.tolist() == [-1, 0, 1]
