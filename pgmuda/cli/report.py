"""`pgmuda report`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pgmuda.cli.options import new_data_request, open_run, uses
from pgmuda.cli.output import check_beside
from pgmuda.terminal import say, tell

if TYPE_CHECKING:
    from pgmuda.api.run import Run
    from pgmuda.data.load import Request


@uses(request=new_data_request, run=open_run)
def report(
    run: Run,
    request: Request,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: report.html in RUN.")
    ] = None,
) -> None:
    """Write one HTML file with a run's model, scores, curves, errors and latents."""
    check_beside(run, request, output)
    data = None if request.data is None else request
    path = run.report(output, data, data_dir=request.data_dir, tell=tell)
    say(f"Wrote {path}")
