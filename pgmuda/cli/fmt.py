"""`pgmuda fmt`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from pgmuda.cli.output import tell_error
from pgmuda.errors import PgmudaError
from pgmuda.files import replacing
from pgmuda.outputs import is_run_file
from pgmuda.syntax.source import Source
from pgmuda.terminal import say, visible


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
    if not path.is_dir():
        return [path]
    return sorted(spec for spec in path.rglob("*.pgm") if not is_run_file(spec))


def _format(path: Path, check: bool) -> bool:
    """Whether the layout differed."""
    from pgmuda.syntax.formatter import format_spec

    piped = str(path) == "-"
    if not piped and path.suffix != ".pgm":
        raise PgmudaError(f"{path} is not a .pgm file; give the path of a spec")
    source = Source.decode("<stdin>", sys.stdin.buffer) if piped else Source.read(path)
    text = format_spec(source)
    if piped and not check:
        # An editor takes this for the file's new text, so only a terminal gets codes spelled out.
        sys.stdout.write(visible(text) if sys.stdout.isatty() else text)
    elif text != source.text:
        if not check:
            _replace(path.resolve(), text)
        say(f"{source.name}: {'needs formatting' if check else 'formatted'}")
    return text != source.text


def _replace(path: Path, text: str) -> None:
    if is_run_file(path):
        raise PgmudaError(f"{path} is one of a run's own files; format a copy of it")
    if not os.access(path, os.W_OK):
        raise PgmudaError(f"{path} is read-only; make it writable, or use --check")
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
