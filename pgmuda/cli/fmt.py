"""`pgmuda fmt`."""

import os
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from pgmuda.cli.output import tell_error
from pgmuda.errors import PgmudaError
from pgmuda.files import replacing
from pgmuda.syntax.source import Source


def fmt(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH...", help="Specs, folders of specs, or - for standard input."),
    ],
    check: Annotated[
        bool, typer.Option("--check", help="Change nothing; exit 1 if a spec would change.")
    ] = False,
) -> None:
    """Lay specs out in the standard way, in place."""
    failed = False
    for path in (spec for given in paths for spec in _specs_in(given)):
        try:
            failed |= _format(path, check) and check
        except PgmudaError as error:
            tell_error(error)
            failed = True
    raise typer.Exit(failed)


def _specs_in(path: Path) -> list[Path]:
    return sorted(path.rglob("*.pgm")) if path.is_dir() else [path]


def _format(path: Path, check: bool) -> bool:
    """Whether the layout differed."""
    from pgmuda.syntax.formatter import format_spec

    piped = str(path) == "-"
    if not piped and path.suffix != ".pgm":
        raise PgmudaError(f"{path} is not a .pgm file; give the path of a spec")
    source = Source.decode("<stdin>", sys.stdin.buffer) if piped else Source.read(path)
    text = format_spec(source)
    if piped and not check:
        typer.echo(text, nl=False, color=True)
    elif text != source.text:
        if not check:
            _replace(path.resolve(), text)
        typer.echo(f"{source.name}: {'needs formatting' if check else 'formatted'}")
    return text != source.text


def _replace(path: Path, text: str) -> None:
    if not os.access(path, os.W_OK):
        raise PgmudaError(f"{path} is read-only; make it writable, or use --check")
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
        shutil.copymode(path, draft)
