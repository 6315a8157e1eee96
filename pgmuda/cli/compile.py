"""`pgmuda compile`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from pgmuda.cli.options import Output, Sets, SpecName, data_request, open_spec, uses
from pgmuda.cli.output import write

if TYPE_CHECKING:
    from pgmuda.data.load import Request


@uses(request=data_request)
def compile_(
    spec: SpecName,
    request: Request | None,
    output: Output = None,
    standalone: Annotated[
        bool, typer.Option("--standalone", help="Need only torch and Pyro, not pgmuda.")
    ] = False,
    sets: Sets = None,
) -> None:
    """Write the Pyro module that training runs."""
    from pgmuda.emit.pyro.module import emit_module

    write(emit_module(open_spec(spec, request, sets), standalone), output)
