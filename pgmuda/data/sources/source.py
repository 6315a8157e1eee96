"""What every kind of input offers."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from attrs import field, frozen

from pgmuda.data.cells import Cells, fold
from pgmuda.data.origin import Origin
from pgmuda.errors import DataError, suggest

DOMAIN, LABEL = "domain", "label"
"""The columns that folder and file names become."""


@frozen
class Query:
    names: Sequence[str]
    as_text: Collection[str] = ()
    """Columns to keep as they are spelled, even if they hold numbers."""
    decimal: str | None = None
    image_shape: tuple[int, ...] | None = None
    labels: Collection[str] = ()
    """Columns that a file may lack, and that have no say in how the others are read."""

    def is_feature(self, name: str) -> bool:
        """Whether this column's spelling tells of the file's decimal mark."""
        return name not in self.labels and name not in self.as_text


@frozen(eq=False)
class Source:
    title: str
    names: tuple[str, ...]
    read: Callable[[Query], dict[str, Cells | Any]]
    origin: Origin
    sample: Mapping[str, Sequence[str]] = field(factory=dict)
    """The first cells of a text file's columns."""
    groups: Mapping[str, tuple[str, ...]] = field(factory=dict)
    """The columns of each array that has more than one axis."""
    file_prefix: str | None = None
    """What the files' names share, where they name the domains."""
    notes: tuple[str, ...] = ()

    def find(self, name: str) -> tuple[str, ...]:
        """The columns that `name` stands for, whatever its case and spacing. Empty if none."""
        if name in self.groups:
            return self.groups[name]
        if name in self.names:
            return (name,)
        near = [known for known in (*self.groups, *self.names) if fold(known) == fold(name)]
        return self.find(near[0]) if len(set(near)) == 1 else ()

    def require(self, names: Iterable[str], purpose: str) -> tuple[str, ...]:
        columns: list[str] = []
        for name in names:
            if not (found := self.find(name)):
                raise DataError(f"{self.title} has no column `{name}` {purpose}; {self.hint(name)}")
            columns += found
        return tuple(columns)

    def hint(self, name: str) -> str:
        grouped = {column for group in self.groups.values() for column in group}
        return suggest(name, [*self.groups, *(set(self.names) - grouped)])


def tidy_names(cells: Iterable[Any], title: str) -> tuple[str, ...]:
    """Column names without padding. A column that has none is called by its place."""
    names: dict[str, None] = {}
    for place, cell in enumerate(cells, 1):
        name = " ".join(str(cell).split()) or f"unnamed {place}"
        if name in names:
            raise DataError(f"{title} has two columns named `{name}`; rename one")
        names[name] = None
    return tuple(names)
