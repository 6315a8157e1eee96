"""`pgmuda check`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from pgmuda.cli.options import Sets, data_request, open_spec, uses
from pgmuda.errors import PgmudaError
from pgmuda.syntax.diagnostics import SpecError

if TYPE_CHECKING:
    from pgmuda.data.load import Request


@uses(request=data_request)
def check(
    specs: Annotated[list[str], typer.Argument(metavar="SPEC...")],
    request: Request | None,
    sets: Sets = None,
) -> None:
    """Report every fault in some specs."""
    failed = False
    for name in specs:
        try:
            open_spec(name, request, sets)
        except PgmudaError as error:
            typer.echo(error if isinstance(error, SpecError) else f"error: {error}", err=True)
            failed = True
        else:
            typer.echo(f"{name}: ok")
    raise typer.Exit(failed)
