"""`pgmuda check`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from pgmuda.cli.options import Sets, SpecNames, data_request, open_spec, uses
from pgmuda.cli.output import tell_error
from pgmuda.errors import PgmudaError
from pgmuda.terminal import say, tell

if TYPE_CHECKING:
    from pgmuda.data.load import Request


@uses(request=data_request)
def check(
    specs: SpecNames,
    request: Request | None,
    sets: Sets = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on a warning too.")] = False,
) -> None:
    """Report every fault in some specs, and warn of what is probably wrong."""
    from pgmuda.objective.imports import import_notes
    from pgmuda.objective.variants import check_variants
    from pgmuda.objective.warnings import find_warnings

    failed = False
    for name in specs:
        try:
            spec = open_spec(name, request, sets)
            if request is None:
                check_variants(spec)
            warnings = find_warnings(spec)
        except PgmudaError as error:
            tell_error(error)
            failed = True
            continue
        for message in (*warnings, *import_notes(spec, any_data=request is None)):
            tell(message)
        if strict and warnings:
            failed = True
        else:
            say(f"{name}: ok")
    raise typer.Exit(failed)
