"""`pgmuda sample`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from pgmuda.cli.options import GeneratedPath, Seed, listed, open_run, pairs, uses
from pgmuda.cli.output import check_beside, deliver

if TYPE_CHECKING:
    from pgmuda.api.run import Run


@uses(run=open_run)
def sample(
    run: Run,
    output: GeneratedPath = None,
    fix: Annotated[
        list[str] | None, typer.Option(metavar="VAR=VALUE", help="Hold a variable fixed.")
    ] = None,
    each: Annotated[
        list[str] | None, typer.Option(metavar="VAR,...", help="Go through a variable's classes.")
    ] = None,
    count: Annotated[
        int, typer.Option("--count", "-n", min=1, help="Draws for each combination of --each.")
    ] = 16,
    mean: Annotated[bool, typer.Option("--mean", help="Leave out the inputs' own noise.")] = False,
    seed: Seed = 0,
) -> None:
    """Draw new rows from the model, with any variables fixed."""
    check_beside(run, None, output)
    found = run.sample(count, pairs(fix, "--fix"), listed(each), mean=mean, seed=seed)
    deliver(found, output, run, "samples")
