"""The errors that users see."""

from collections.abc import Iterable
from difflib import get_close_matches

from pgmuda.terminal import visible


class PgmudaError(Exception):
    """A mistake that the user can fix. The message gives the cause and what to do."""

    def __str__(self) -> str:
        # Messages quote users' cells and names, and a traceback prints them too.
        return visible(super().__str__())


class DataError(PgmudaError, ValueError):
    """Data that is missing, damaged, ambiguous or unfit for the spec."""


class CeilingError(DataError):
    """A spec that needs the target's labels was not given them."""


class OutputError(DataError):
    """A place that can't be written, or that holds something which would be lost."""


class TrainingError(PgmudaError):
    """A run that cannot go on, or whose result is not to be trusted."""


def suggest(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """Offer the nearest of `known`, else `otherwise`, else list them. Empty if there are none."""
    by_folded = {name.casefold(): name for name in known}
    if near := get_close_matches(word.casefold(), by_folded, n=1):
        return f"did you mean `{by_folded[near[0]]}`?"
    return otherwise or choices(by_folded.values())


def choices(known: Iterable[str]) -> str:
    """Empty if there are none."""
    if not (names := sorted(known)):
        return ""
    return f"choose from {', '.join(names[:24])}{', ...' if len(names) > 24 else ''}"
