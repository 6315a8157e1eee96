"""Applying a fitted coding to a table."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgmuda.data.codec import Codec, Coding, Field
from pgmuda.data.dataset import Column
from pgmuda.data.split import Encoded, Index, Mask
from pgmuda.data.tabular.table import BLANK, UNSEEN, Table
from pgmuda.errors import DataError

_LARGEST = 1e18  # its square still fits float32
_SUPPORTS: dict[str, tuple[Callable[[NDArray[Any]], NDArray[np.bool_]], str]] = {
    "positive": (lambda x: x <= 0, "numbers above 0"),
    "unit": (lambda x: (x <= 0) | (x >= 1), "numbers between 0 and 1"),
    "count": (lambda x: (x < 0) | (x % 1 > 0), "whole numbers from 0"),
    "binary": (lambda x: (x < 0) | (x > 1) | (x % 1 > 0), "0 and 1"),
    "simplex": (lambda x: x <= 0, "shares above 0"),
    "sticks": (lambda x: x <= 0, "shares above 0"),
}


def encode(table: Table, codec: Codec, visible: Mask) -> Encoded:
    """A fault in a label is an error on the `visible` rows, and elsewhere leaves it unscored."""
    labels = {name: coding for name, coding in codec.codings.items() if coding.role == "label"}
    features = {
        name: _feature(table, coding)
        for name, coding in codec.codings.items()
        if name not in labels
    }
    return Encoded(
        codec,
        lambda rows: {name: take(rows) for name, take in features.items()},
        {
            name: _answers(table, coding, visible)
            for name, coding in labels.items()
            if all(item.column in table.cells for item in coding.fields)
        },
    )


def _answers(table: Table, coding: Coding, visible: Mask) -> NDArray[Any]:
    given = np.all([table.present(item.column) for item in coding.fields], axis=0)
    first = coding.fields[0]
    if coding.type.kind == "class":
        places = np.where(given, table.positions(first.column, first.categories), BLANK)
        if (unseen := places == UNSEEN).any():
            table.note(
                f"{table.cell(first.column, unseen)}, a class that training never sees; "
                f"{unseen.sum():,} such rows count as wrong."
            )
        return np.where(unseen, len(first.categories), places)
    answers = np.column_stack(_numbers(table, coding, visible & given)).astype(np.float64)
    if (unread := given & np.isnan(answers).any(axis=1)).any():
        table.note(f"{unread.sum():,} labels aren't {coding.type.kind} values, and count as blank.")
    answers[unread | ~given] = np.nan
    return answers


def _numbers(table: Table, coding: Coding, rows: Mask) -> list[NDArray[Any]]:
    """The columns of a variable that has one number in each, checked on `rows`."""
    columns = []
    for item in coding.fields:
        if item.categories:
            places = table.positions(item.column, item.categories)
            outside = (places == UNSEEN) & table.present(item.column)
            values, allowed = np.where(places < 0, np.nan, places), f"{item.categories}"
        else:
            values = table.numbers(item.column, rows)
            test, allowed = _SUPPORTS.get(coding.type.kind, (np.isinf, ""))
            outside = test(values)
        if (outside & rows).any():
            raise DataError(
                f"{table.cell(item.column, outside & rows)}, but a {coding.type.kind} variable "
                f"takes {allowed}; correct it, or change the type in the spec"
            )
        columns.append(values)
    if coding.type.kind in ("simplex", "sticks"):
        total = np.sum(columns, axis=0)
        if (off := rows & (np.abs(total - 1) > 0.01)).any():
            raise DataError(
                f"the shares in {', '.join(item.column for item in coding.fields)} sum to "
                f"{total[off][0]:g} in data row {off.argmax() + 1:,}; make them sum to 1"
            )
        return [values / np.where(total > 0, total, np.nan) for values in columns]
    return columns


def _feature(table: Table, coding: Coding) -> Callable[[Index], Column]:
    """Check a variable's columns, and give what encodes any of its rows."""
    everything = np.ones(len(table), dtype=bool)
    if coding.is_tensor or any(table.is_tensor(item.column) for item in coding.fields):
        return _tensor(table, coding)
    if coding.type.kind == "real":
        parts = [_real(table, item, everything) for item in coding.fields]
    else:
        columns = _numbers(table, coding, everything)
        for item, values in zip(coding.fields, columns, strict=True):
            if (missing := np.isnan(values)).any():
                raise DataError(
                    f"{table.cell(item.column, missing)}, but a {coding.type.kind} variable "
                    "needs a value in every row; fill it in, or remove the row"
                )
        if coding.type.kind == "class":
            return lambda rows: columns[0][rows].astype(np.int64)
        parts = [values[:, None].__getitem__ for values in columns]

    def take(rows: Index) -> NDArray[np.float32]:
        encoded, start = np.empty((len(rows), *coding.shape), dtype=np.float32), 0
        for part in parts:
            block = part(rows)
            encoded[:, start : start + block.shape[1]] = block
            start += block.shape[1]
        return encoded

    return take


def _real(table: Table, item: Field, everything: Mask) -> Callable[[Index], NDArray[Any]]:
    if item.categories:
        places = table.positions(item.column, item.categories)
        if (unseen := places == UNSEEN).any():
            table.warn(
                f"{table.cell(item.column, unseen)}, which is not one of its categories; "
                f"{unseen.sum():,} such cells count as blank."
            )
        return lambda rows: places[rows, None] == np.arange(len(item.categories))
    values = table.numbers(item.column, everything)
    if (huge := np.abs(values - np.float64(item.center)) / _LARGEST > item.scale).any():
        raise DataError(f"{table.cell(item.column, huge)}, which is too large; correct or blank it")
    if (missing := np.isnan(values)).any():
        if item.fill is None:
            raise DataError(f"{table.cell(item.column, missing)}; fill it in, or remove the row")
        table.note("missing numbers are filled with their column's training mean.")

    def take(rows: Index) -> NDArray[Any]:
        chosen = values[rows].astype(np.float64)
        gaps = np.isnan(chosen)
        chosen[gaps] = item.fill
        scaled = (chosen - item.center) / item.scale
        return np.column_stack([scaled, gaps]) if item.flag else scaled[:, None]

    return take


def _tensor(table: Table, coding: Coding) -> Callable[[Index], Column]:
    item = coding.fields[0]
    cells = table.cells[item.column]
    shape = getattr(cells, "shape", (0,))[1:]
    if shape != coding.shape or (coding.image and cells.dtype != np.uint8):
        raise DataError(
            f"the rows of `{item.column}` must be as in training: "
            f"{'uint8 images' if coding.image else 'arrays'} of shape {list(coding.shape)}"
        )
    if coding.image:
        return cells.__getitem__ if isinstance(cells, np.ndarray) else cells.subset
    test, allowed = _SUPPORTS.get(coding.type.kind, (np.isinf, "finite numbers"))
    if not np.isfinite(cells).all() or test(cells).any():
        raise DataError(f"`{item.column}` must hold only {allowed}; correct the array")
    return lambda rows: ((cells[rows] - item.center) / item.scale).astype(np.float32)
