"""Columns read as numbers or as categories."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import evolve, field, frozen
from numpy.typing import NDArray

from pgmuda.data.cells import MISSING, Text, as_text, decimal_mark, fold, parse_number
from pgmuda.data.codec import Label
from pgmuda.data.sources.source import Query, Source
from pgmuda.data.split import Mask
from pgmuda.errors import DataError

BLANK, UNSEEN = -1, -2
_PADDED = re.compile(r"0\d+")


@frozen(eq=False)
class Table:
    """Methods that take `rows` judge a column by those rows alone."""

    cells: Mapping[str, Any]
    notes: list[str] = field(factory=list)
    warnings: list[str] = field(factory=list)
    """The notes about cells that a trained model is likely to get wrong."""

    def __len__(self) -> int:
        return len(next(iter(self.cells.values())))

    def note(self, text: str) -> None:
        if f"Note: {text}" not in self.notes:
            self.notes.append(f"Note: {text}")

    def warn(self, text: str) -> None:
        self.note(text)
        self.warnings.append(text)

    def is_tensor(self, column: str) -> bool:
        return len(getattr(self.cells[column], "shape", ())) > 1

    def text(self, column: str) -> Text:
        if self.is_tensor(column):
            raise DataError(f"`{column}` holds an array in each row, where one value is needed")
        return as_text(self.cells[column])

    def cell(self, column: str, rows: Mask) -> str:
        """The first of these cells, for a message."""
        row, cells = int(rows.argmax()), self.cells[column]
        value = cells.spread(cells.levels, "")[row] if isinstance(cells, Text) else cells[row]
        shown = "nothing" if str(value) in ("", "nan") else f"`{str(value)[:40]}`"
        return f"column `{column}` has {shown} in data row {row + 1:,}"

    def present(self, column: str) -> Mask:
        """Where a label is given."""
        if not isinstance(cells := self.cells[column], Text):
            return np.asarray(~np.isnan(cells))
        return cells.spread([str(level).lower() not in MISSING for level in cells.levels], False)

    def is_numeric(self, column: str, rows: Mask) -> bool:
        """Whether most of it is numbers, other than codes such as `007`."""
        if not isinstance(cells := self.cells[column], Text):
            return True
        either = [b if a is None else a for a, b in zip(*cells.readings.values(), strict=True)]
        words = cells.spread([number is None for number in either], False)[rows]
        numbers = cells.spread([np.nan if n is None else n for n in either], np.nan)[rows]
        found = cells.counts(rows)
        codes = any(_PADDED.fullmatch(str(level)) for level in found)
        flags = any(isinstance(level, bool) for level in found)
        return not codes and not flags and np.isfinite(numbers).sum() >= words.sum()

    def numbers(self, column: str, rows: Mask) -> NDArray[Any]:
        """Every row as a number. Outside `rows`, what can't be read is missing."""
        cells = self.cells[column]
        if isinstance(cells, Text):
            reading = cells.readings[self._mark(column, cells, rows)]
            if (words := rows & cells.spread([n is None for n in reading], False)).any():
                raise DataError(
                    f"{self.cell(column, words)}, which is not a number. Correct or blank it, "
                    f"or use --type {column}=class, --ignore {column} or --decimal"
                )
            cells = cells.spread([np.nan if n is None else n for n in reading], np.nan)
        if (infinite := np.isinf(cells)).any():
            if (infinite & rows).any():
                raise DataError(f"{self.cell(column, infinite & rows)}; correct or blank it")
            return np.where(infinite, np.nan, cells)
        return np.asarray(cells)

    def known_numbers(self, column: str, rows: Mask) -> NDArray[Any]:
        """Those of `rows` that are not missing."""
        numbers = self.numbers(column, rows)[rows]
        return numbers[~np.isnan(numbers)]

    def _mark(self, column: str, cells: Text, rows: Mask) -> str:
        mark = cells.decimal or decimal_mark(cells.counts(rows))
        if mark == ",":
            self.note("commas are read as decimal marks.")
        if mark is None:
            pairs = zip(cells.levels, *cells.readings.values(), strict=True)
            commas = ["," in str(level) and dot != comma for level, dot, comma in pairs]
            if (doubtful := rows & cells.spread(commas, False)).any():
                raise DataError(
                    f"{self.cell(column, doubtful)}, whose comma may mark decimals or thousands; "
                    "use --decimal , for decimals or --decimal . for thousands"
                )
        return mark or "."

    def categories(self, column: str, rows: Mask, exact: bool) -> dict[Label, int]:
        """The sorted values of these rows, with their counts.

        Unless `exact`, values that differ only in case or spacing are taken for a slip.
        """
        cells = self.text(column)
        found = cells.counts(rows)
        kinds = {type(level) for level in found}
        if kinds <= {int, float} or kinds == {bool}:
            return dict(sorted(found.items()))
        numbers = [_as_number(level, cells) for level in found]
        # `1` and `1.0` are one value, but `1.1` and `1.10` may be two versions.
        fractions = [number for number in numbers if isinstance(number, float)]
        spelled = cells.typed or None in numbers or len(set(fractions)) < len(fractions)
        counts: dict[Any, int] = {}
        for (level, count), number in zip(found.items(), numbers, strict=True):
            key = str(level) if spelled else number
            counts[key] = counts.get(key, 0) + count
        spellings: dict[str, Label] = {}
        for key in counts if spelled and not exact else ():
            if (twin := spellings.setdefault(fold(key), key)) != key:
                raise DataError(
                    f"column `{column}` has both `{twin}` and `{key}`; spell them alike, "
                    f"or keep them apart with --type {column}=class"
                )
        return {key: counts[key] for key in sorted(counts, key=natural if spelled else None)}

    def positions(self, column: str, categories: Sequence[Label]) -> NDArray[np.int64]:
        """Each row's place among `categories`, or BLANK or UNSEEN."""
        cells = self.text(column)
        return cells.spread(match(cells.levels, categories, cells), BLANK)


def match(values: Iterable[Label], categories: Sequence[Label], cells: Text) -> list[int]:
    """Match as spelled, then as a number, then in any case."""
    places: dict[Any, int] = {fold(c): i for i, c in enumerate(categories)}
    places |= {n: i for i, c in enumerate(categories) if (n := _as_number(c, cells)) is not None}
    exact = {str(category): place for place, category in enumerate(categories)}
    return [
        exact.get(
            str(value),
            places.get(_as_number(value, cells), places.get(fold(value), UNSEEN)),
        )
        for value in values
    ]


def _as_number(level: Label, cells: Text) -> int | float | None:
    if not isinstance(level, str):
        return level
    if _PADDED.fullmatch(level) or not re.fullmatch(r"[+-]?[\d.,]+([eE][+-]?\d+)?", level):
        return None
    if level.isdecimal():
        return int(level)
    number = parse_number(level, cells.decimal or ".")
    return int(number) if number is not None and number.is_integer() else number


def natural(text: str) -> tuple[list[str], str]:
    """A sort key that puts `site2` before `site10`."""
    return [p.zfill(20) if p.isdecimal() else p for p in re.split(r"(\d+)", text.casefold())], text


def read_table(source: Source, query: Query) -> Table:
    sample = {
        cell
        for name in query.names
        if query.is_feature(name)
        for cell in source.sample.get(name, ())
    }
    decimal = query.decimal or decimal_mark(sample)
    table = Table(source.read(evolve(query, decimal=decimal)))
    if not len(table):
        raise DataError(f"{source.title} has no rows")
    table.notes.extend(source.notes)
    if decimal == ",":
        table.note("commas are read as decimal marks.")
    return table
