"""`pgmuda predict`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pgmuda.cli.options import (
    AsDomain,
    Device,
    RunPath,
    Trust,
    missing_data,
    new_data_request,
    open_run,
    uses,
)
from pgmuda.cli.output import read_and_tell
from pgmuda.terminal import say

if TYPE_CHECKING:
    from pgmuda.data.load import Request


@uses(request=new_data_request)
def predict(
    folder: RunPath,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .csv, .tsv or .parquet file.")],
    request: Request,
    as_domain: AsDomain = None,
    device: Device = None,
    trust: Trust = False,
) -> None:
    """Write new data's rows with a prediction, and its probabilities or spread."""
    from pgmuda.data.write import check_table, data_files, write_predictions

    if request.data is None:
        raise missing_data("predict")
    check_table(output, data_files(request))
    run = open_run(folder, device, trust)
    check_table(output, run.trained.manifest.files)
    fresh = read_and_tell(run, request, as_domain)
    write_predictions(fresh, run.predict(fresh), output)
    say(f"Wrote {len(fresh.exam.rows):,} predictions to {output}")
