"""What the user asks to have read."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from attrs import field, frozen

from pgmuda.errors import DataError


def _names(names: str | int | Iterable[Any]) -> tuple[str, ...]:
    several = isinstance(names, Iterable) and not isinstance(names, str)
    return tuple(map(str, names if several else [names]))  # type: ignore[arg-type]


def _bindings(bind: Mapping[str, str | Iterable[str]]) -> Mapping[str, tuple[str, ...]]:
    return {variable: _names(columns) for variable, columns in bind.items()}


@frozen(eq=False)
class Request:
    data: Any
    """A named set, a path, a list of paths, a data frame, a list of dicts, or arrays by name."""
    label: tuple[str, ...] = field(default=(), converter=_names)
    domain: str | None = None
    target: tuple[str, ...] = field(default=(), converter=_names)
    ignore: tuple[str, ...] = field(default=(), converter=_names)
    bind: Mapping[str, tuple[str, ...]] = field(factory=dict, converter=_bindings)
    """The columns of a spec's variable."""
    types: Mapping[str, str] = field(factory=dict)
    """"class" or "number", by column."""
    decimal: str | None = None
    data_dir: Path | None = None
    """Where to look for the named sets' files. $PGMUDA_DATA by default."""
    target_labels: int = 0
    """Reveal this many target rows' labels, and keep those rows out of the score."""
    joint: bool = False
    """Reveal the labels of all target training rows: a ceiling, not adaptation."""
    holdout: float = 0.1
    """The share of a user's labelled source rows to score instead of training on."""
    oracle: bool = False
    """Set labelled target rows aside as `Dataset.validation`."""
    encoding: str | None = None
    """Of text files, by Python's name for it, such as "cp1250"."""

    def __attrs_post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise DataError(f"the decimal mark must be `.` or `,`, not `{self.decimal}`")
        try:
            b" ".decode(self.encoding or "utf-8", "ignore")
        except (LookupError, UnicodeError):
            raise DataError(
                f"`{self.encoding}` is not a text encoding; use a name such as cp1250 or shift_jis"
            ) from None
        if not 0 <= self.holdout < 1:
            raise DataError(f"the holdout share must be from 0 to below 1, not {self.holdout}")
        if self.target_labels < 0:
            raise DataError(f"the number of target labels can't be {self.target_labels}")
        if self.joint and self.target_labels:
            raise DataError("--joint reveals every target label; drop it or --target-labels")
        for column, kind in self.types.items():
            if kind not in ("class", "number"):
                raise DataError(
                    f"`{kind}` is not a column type; use --type {column}=class or {column}=number"
                )
