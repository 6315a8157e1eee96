"""Paragraphs and tables for a terminal."""

import textwrap
from collections.abc import Iterable

TEXT_WIDTH = 88
WIDEST_COLUMN = 40
"""A longer cell does not push its neighbours' columns out."""


def wrapped(prose: str) -> list[str]:
    """The lines of a paragraph under a heading."""
    return textwrap.wrap(
        prose,
        TEXT_WIDTH,
        initial_indent="  ",
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def aligned(rows: Iterable[list[str]], gap: str = " ") -> list[str]:
    """The rows of a table, with their columns padded."""
    table = list(rows)
    widths = [
        max((len(cell) for cell in column if len(cell) <= WIDEST_COLUMN), default=0)
        for column in zip(*table, strict=True)
    ]
    return [gap.join(map(str.ljust, row, widths)).rstrip() for row in table]
