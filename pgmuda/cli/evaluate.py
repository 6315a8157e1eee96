"""`pgmuda evaluate`."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Annotated

import typer

from pgmuda.cli.options import AsDomain, new_data_request, open_run, uses
from pgmuda.cli.output import read_and_tell
from pgmuda.errors import PgmudaError
from pgmuda.terminal import say, tell

if TYPE_CHECKING:
    from pgmuda.api.run import Run
    from pgmuda.data.load import Request


@uses(request=new_data_request, run=open_run)
def evaluate(
    run: Run,
    request: Request,
    as_domain: AsDomain = None,
    weight: Annotated[
        str | None,
        typer.Option(
            metavar="COL", help="The rows' weights. Default: the run's, if --data has it."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
) -> None:
    """Score a run on labelled data, or again on its own test rows."""
    from attrs import evolve

    from pgmuda.cli.tables import print_scores

    manifest = run.trained.manifest
    if request.data is None:
        for flag, value in (("--as-domain", as_domain), ("--weight", weight)):
            if value is not None:
                raise PgmudaError(f"{flag} describes --data, so give it too")
        metrics, targets = run.evaluate(data_dir=request.data_dir), manifest.codec.targets
    else:
        fresh = read_and_tell(run, evolve(request, weight=weight), as_domain)
        if any(path.resolve() in manifest.files for path in fresh.origin.files):
            tell(
                "The run was trained on this file, so its source scores are training scores. "
                "Leave --data out to score the held-out rows."
            )
        metrics, targets = run.evaluate(fresh), fresh.targets
    if as_json:
        say(json.dumps(metrics, indent=2, ensure_ascii=False))
    else:
        print_scores(metrics, targets)
