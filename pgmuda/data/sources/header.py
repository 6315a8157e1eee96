"""Finding the row of column names among the first rows of a sheet."""

from collections.abc import Sequence
from typing import Any

from pgmuda.data.cells import parse_number
from pgmuda.errors import DataError

HEAD_ROWS = 200


def find_header(rows: Sequence[Sequence[Any]], title: str) -> tuple[int, tuple[str, ...]]:
    """The first row that is as full as the data, and a note if text above it is passed over."""
    filled = [[bool(str(cell).strip()) for cell in row] for row in rows[:HEAD_ROWS]]
    counts = sorted(sum(row) for row in filled if any(row))
    if not counts:
        raise DataError(f"{title} is empty")
    full = counts[(len(counts) * 9) // 10]
    # An index column, as pandas and R write it, has no name.
    header = next(
        i for i, row in enumerate(filled) if sum(row) + (sum(row) > 1 and not row[0]) >= full
    )
    numbers = [parse_number(str(cell).strip(), ".") for cell in rows[header]]
    if None not in numbers and numbers != list(range(len(numbers))):
        raise DataError(
            f"row {header + 1} of {title} holds numbers where the column names should be; "
            "add a first row that names every column"
        )
    note = f"Note: the column names are in row {header + 1}; the rows above it are skipped."
    return header, (note,) if any(map(any, filled[:header])) else ()
