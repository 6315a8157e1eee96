"""Fitting each variable's coding to the rows that training sees."""

from collections.abc import Sequence

import numpy as np
from attrs import evolve

from pgmuda.data.cells import NO_NUMBER
from pgmuda.data.codec import Coding, Field
from pgmuda.data.split import Mask
from pgmuda.data.tabular.binding import Binding
from pgmuda.data.tabular.kinds import (
    FEW,
    MAX_CLASSES,
    feature_is_class,
    label_is_class,
    why_useless,
)
from pgmuda.data.tabular.summary import listed
from pgmuda.data.tabular.table import Table
from pgmuda.errors import DataError
from pgmuda.graph.schema import Kind, Slot, Type

MAX_CATEGORIES = 50


def choose_kind(table: Table, slot: Slot, binding: Binding, rows: Mask) -> Kind:
    columns = binding.columns[slot.name]
    if slot.declared:
        kind = slot.declared.kind
        for column in columns:
            mixed = kind == "binary" or (kind == "real" and slot.role != "label")
            if not mixed and binding.types.get(column) == (
                "number" if kind == "class" else "class"
            ):
                raise DataError(
                    f"--type {column}={binding.types[column]} contradicts the spec, where "
                    f"`{slot.name}` is {slot.declared}; change one of them"
                )
    elif slot.role == "input" or any(map(table.is_tensor, columns)):
        kind = "real"
    elif slot.role == "label" and len(columns) > 1:
        typed = "class" in map(binding.types.get, columns)
        kind = "real" if not typed and all(table.is_numeric(c, rows) for c in columns) else "class"
    elif columns[0] in binding.types:
        kind = "class" if binding.types[columns[0]] == "class" and len(columns) == 1 else "real"
    else:
        is_class = label_is_class if slot.role == "label" else feature_is_class
        kind = "class" if len(columns) == 1 and is_class(table, columns[0], rows) else "real"
    if kind == "class" and len(columns) > 1:
        raise DataError(
            f"`{slot.name}` is a class, which takes one column, not {len(columns)} "
            f"({', '.join(columns[:4])}); give each its own variable in the spec, or declare "
            f"`{slot.name}` as binary"
        )
    return kind


def fit(table: Table, slot: Slot, kind: Kind, binding: Binding, rows: Mask) -> Coding:
    columns = binding.columns[slot.name]
    wanted = slot.declared.shape if slot.declared else None
    if any(map(table.is_tensor, columns)):
        coding = _fit_tensor(table, slot, kind, columns, rows)
    elif kind == "class":
        item = _fit_classes(table, slot, columns[0], columns[0] in binding.types, rows)
        coding = Coding(slot.role, Type(kind, (len(item.categories),)), (item,))
    else:
        if kind == "real":
            fields = _fit_reals(table, slot, binding, rows)
        elif kind == "binary":
            fields = [_fit_binary(table, column, rows) for column in columns]
        else:
            fields = [Field(column) for column in columns]
        width = len(fields) if kind == "binary" else sum(item.width for item in fields)
        coding = Coding(slot.role, Type(kind, (width,)), tuple(fields))
    if wanted and wanted != coding.shape:
        raise DataError(
            f"the spec declares `{slot.name}` as {slot.declared}, but the data makes it "
            f"{coding.type}; change the size, or leave it out"
        )
    return coding


def _fit_tensor(table: Table, slot: Slot, kind: Kind, columns: Sequence[str], rows: Mask) -> Coding:
    if len(columns) > 1:
        tensor = next(filter(table.is_tensor, columns))
        raise DataError(
            f"`{tensor}` holds an array in each row, so it must fill `{slot.name}` alone; "
            f"use --bind {slot.name}={tensor}"
        )
    cells, item = table.cells[columns[0]], Field(columns[0])
    image = cells.dtype == np.uint8 and len(cells.shape) == 4 and kind == "real"
    if kind == "class" or not (image or isinstance(cells, np.ndarray)):
        raise DataError(f"`{columns[0]}` can't fill `{slot.name}` as {kind}; declare it as real")
    if kind == "real" and slot.standardize and not image:
        item = _standardized(item, cells[rows][np.isfinite(cells[rows])])
    return Coding(slot.role, Type(kind, cells.shape[1:]), (item,), image)


def _fit_classes(table: Table, slot: Slot, column: str, exact: bool, rows: Mask) -> Field:
    classes = list(table.categories(column, rows, exact))
    words = [value for value in classes if str(value).lower() in NO_NUMBER]
    if words and len(classes) > len(words) and not exact and table.is_numeric(column, rows):
        raise DataError(
            f"column `{column}` has `{words[0]}` among numbers; blank those cells, "
            f"or make it a class with --type {column}=class"
        )
    size = slot.declared.shape[0] if slot.declared and slot.declared.shape else 0
    fractions = [value for value in classes if isinstance(value, float) and value % 1]
    if len(fractions) > FEW and not (exact or size):
        raise DataError(
            f"the spec makes `{slot.name}` a class, but `{column}` holds {len(classes):,} numbers "
            f"such as {fractions[0]:g}; give it a family for numbers, or use --type {column}=class"
        )
    if len(classes) < size and set(classes) <= set(range(size)):
        classes = list(range(size))
    if slot.role == "label" and len(classes) < 2:
        raise DataError(
            f"the label `{column}` has one class only, `{classes[0]}`, among the training rows; "
            "add rows of another class, or check --label and --target"
        )
    if len(classes) > max(size, MAX_CLASSES):
        raise DataError(
            f"column `{column}` would make {len(classes):,} classes, and the limit is "
            f"{MAX_CLASSES:,}; merge some, or declare `{slot.name}` as class[{len(classes)}]"
        )
    return Field(column, tuple(classes))


def _fit_binary(table: Table, column: str, rows: Mask) -> Field:
    values = list(table.categories(column, rows & table.present(column), exact=False))
    if len(values) < 2 and set(values) <= {0, 1}:
        values = [0, 1]
    if len(values) != 2:
        raise DataError(
            f"column `{column}` has {len(values):,} different values, but a binary variable has "
            "two; correct it, or change the type in the spec"
        )
    return Field(column, tuple(values))


def _fit_reals(table: Table, slot: Slot, binding: Binding, rows: Mask) -> list[Field]:
    sized = bool(slot.declared and slot.declared.shape)
    fields, useless = [], {}
    for column in binding.columns[slot.name]:
        told = binding.types.get(column)
        if column in binding.optional and not told:
            reason = why_useless(table, column, rows)
            if reason and not (sized and reason == "constant"):
                useless[column] = reason
                continue
        if slot.role == "label":
            fields.append(_fit_amount(table, slot, column, rows))
        elif told == "class" or (not told and feature_is_class(table, column, rows)):
            fields.append(_fit_categories(table, column, told == "class", rows))
        else:
            known = table.known_numbers(column, rows)
            item = _standardized(
                Field(column, flag=not sized and len(known) < int(rows.sum())), known
            )
            item = evolve(item, fill=item.center)
            fields.append(item if slot.standardize else evolve(item, center=0.0, scale=1.0))
    left_out = listed(f"`{column}` ({reason})" for column, reason in useless.items())
    if not fields:
        raise DataError(
            f"no column is left for `{slot.name}` without {left_out}; "
            "keep one with --type COLUMN=number or --type COLUMN=class"
        )
    if useless:
        table.note(f"left out: {left_out}. --type COLUMN=number or =class keeps one.")
    return fields


def _fit_amount(table: Table, slot: Slot, column: str, rows: Mask) -> Field:
    known = table.known_numbers(column, rows)
    if len(np.unique(known)) < 2:
        raise DataError(
            f"the label `{column}` doesn't vary among the training rows, so there is nothing to "
            "learn; check --label and --target"
        )
    return _standardized(Field(column), known) if slot.standardize else Field(column)


def _fit_categories(table: Table, column: str, exact: bool, rows: Mask) -> Field:
    counts = table.categories(column, rows, exact)
    if len(counts) > MAX_CATEGORIES:
        table.note(
            f"`{column}` keeps the {MAX_CATEGORIES} commonest of {len(counts):,} categories."
        )
    kept = set(sorted(counts, key=lambda value: -counts[value])[:MAX_CATEGORIES])
    return Field(column, tuple(value for value in counts if value in kept), fill=0.0)


def _standardized(item: Field, values: np.ndarray) -> Field:
    if not len(values):
        return item
    if values.min() == values.max():
        return evolve(item, center=float(values.min()))
    with np.errstate(over="ignore", invalid="ignore"):
        center, scale = float(values.mean(dtype=np.float64)), float(values.std(dtype=np.float64))
    if not 0 < scale < np.inf:
        raise DataError(f"column `{item.column}` has numbers too large or small to use; rescale it")
    return evolve(item, center=center, scale=scale)
