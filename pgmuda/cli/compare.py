"""`pgmuda compare`."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pgmuda.cli.options import (
    Device,
    Output,
    Sets,
    SpecNames,
    Steps,
    data_request,
    overrides,
    uses,
)
from pgmuda.cli.output import write
from pgmuda.errors import PgmudaError
from pgmuda.terminal import tell

if TYPE_CHECKING:
    from pgmuda.data.load import Request


class TableFormat(StrEnum):
    markdown = "markdown"
    latex = "latex"
    csv = "csv"


_BY_SUFFIX = {".tex": TableFormat.latex, ".csv": TableFormat.csv}


@uses(request=data_request)
def compare(
    specs: SpecNames,
    request: Request | None,
    seeds: Annotated[int, typer.Option(min=1, max=1000, help="Runs seeds 0 to N − 1.")] = 3,
    steps: Steps = None,
    sets: Sets = None,
    device: Device = None,
    format_: Annotated[
        TableFormat | None, typer.Option("--format", help="Default: by -o's suffix, or markdown.")
    ] = None,
    output: Output = None,
    out: Annotated[Path, typer.Option(help="Holds the run folders.")] = Path("runs/compare"),
    published: Annotated[bool, typer.Option(help="Quote the papers' scores.")] = True,
) -> None:
    """Train specs on each --data over several seeds, and print the table. Resumes when repeated.

    SPEC@NAME=VALUE gives one row a setting of its own.
    """
    if request is None:
        raise PgmudaError("compare needs --data, once for each data set")
    from attrs import evolve

    from pgmuda.analysis.comparison_formats import FORMATS
    from pgmuda.api.compare import compare as run_comparison

    every = request.data if isinstance(request.data, list) else [request.data]
    try:
        table = run_comparison(
            specs,
            [evolve(request, data=data) for data in every],
            overrides(sets, steps),
            seeds=seeds,
            device=device,
            out=out,
            published=published,
            output=output,
            tell=tell,
        )
    except KeyboardInterrupt:
        tell("Stopped. Repeat the command to continue.")
        raise typer.Exit(130) from None
    chosen = format_ or _BY_SUFFIX.get(output.suffix if output else "", TableFormat.markdown)
    write(FORMATS[chosen](table), output)
