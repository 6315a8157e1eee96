"""Recognising other libraries' containers without importing those libraries."""

from collections.abc import Mapping, Sequence
from typing import Any


class Frame(dict[Any, Any]):
    """The least that counts as a data frame: columns by name."""

    @property
    def columns(self) -> list[Any]:
        return list(self)


def is_frame(data: Any) -> bool:
    return hasattr(data, "columns")


def is_category(column: Any) -> bool:
    return getattr(getattr(column, "dtype", None), "name", None) == "category"


def is_sparse(data: Any) -> bool:
    return hasattr(data, "toarray")


def is_records(data: Any) -> bool:
    """Whether it is a list of dicts, one for each row."""
    rows = data if isinstance(data, list | tuple) else ()
    return bool(rows) and all(isinstance(row, Mapping) for row in rows)


def from_records(records: Sequence[Mapping[Any, Any]]) -> Frame:
    """A key that a row lacks is a missing value."""
    names = dict.fromkeys(name for row in records for name in row)
    return Frame({name: [row.get(name) for row in records] for name in names})
