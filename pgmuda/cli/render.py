"""`pgmuda render`."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pgmuda.cli.options import Sets, SpecName, data_request, files_read, open_spec, uses
from pgmuda.outputs import check_output

if TYPE_CHECKING:
    from pgmuda.data.load import Request


class Show(StrEnum):
    p = "p"
    q = "q"
    both = "both"


def _flag(name: str, text: str) -> typer.models.OptionInfo:
    return typer.Option(name, help=text)


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Scanning the imported modules for garbage, now and at exit, is a quarter of a render."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@uses(request=data_request)
def render(
    name: SpecName,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A .svg, .pdf, .png, .tex (TikZ) or .dot file.")
    ],
    request: Request | None,
    show: Annotated[Show, typer.Option(help="The model, the guide, or both.")] = Show.both,
    overlay: Annotated[bool, _flag("--overlay", "Draw both in one panel.")] = False,
    constants: Annotated[bool, _flag("--constants", "Add the factors' constants.")] = False,
    parameters: Annotated[bool, _flag("--parameters", "Add what each factor learns.")] = False,
    adversary: Annotated[bool, _flag("--adversary", "Add the discriminators.")] = False,
    standalone: Annotated[bool, _flag("--standalone", "Make TikZ a whole document.")] = False,
    sets: Sets = None,
) -> None:
    """Draw a spec's plate diagram."""
    with _without_collecting():
        from pgmuda.diagram.render import render as draw

        spec = open_spec(name, request, sets)
        check_output(output, files_read(spec, request))
        draw(
            spec,
            output,
            show.value,
            overlay=overlay,
            constants=constants,
            parameters=parameters,
            adversary=adversary,
            standalone=standalone,
        )
