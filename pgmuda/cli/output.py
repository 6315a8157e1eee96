"""Where the commands' results and messages go."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from pgmuda.errors import PgmudaError
from pgmuda.syntax.diagnostics import SpecError

if TYPE_CHECKING:
    from rich.console import Console

    from pgmuda.api.generation import Generated
    from pgmuda.api.run import Run


def tell(message: object) -> None:
    """To stderr, so that stdout holds only the result."""
    typer.echo(message, err=True)


def tell_error(error: PgmudaError) -> None:
    tell(error if isinstance(error, SpecError) else f"error: {error}")


def plain_console() -> Console:
    """For tables, in which users' text must stay text."""
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False)


def write(text: str, output: Path | None) -> None:
    if output is None:
        typer.echo(text, nl=False)
    elif output.suffix == ".pgm" and output.exists():
        raise PgmudaError(f"{output} is a spec, and would be lost. Choose another name.")
    else:
        output.write_text(text, encoding="utf-8")


def deliver(found: Generated, output: Path | None, run: Run, stem: str) -> None:
    """Without `output`, to a new file in the run's folder."""
    if output is None:
        suffix = ".csv" if found.images is None else ".png"
        names = (f"{stem}{f'-{number}' * (number > 1)}{suffix}" for number in itertools.count(1))
        output = next(path for name in names if not (path := Path(run.path or "", name)).exists())
    found.save(output)
    typer.echo(f"Wrote {output}")
