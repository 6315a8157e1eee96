"""`pgmuda tune`."""

from __future__ import annotations

from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pgmuda.cli.options import (
    Device,
    Sets,
    SpecName,
    Steps,
    data_request,
    missing_data,
    overrides,
    pairs,
    uses,
)
from pgmuda.errors import PgmudaError
from pgmuda.terminal import say, tell

if TYPE_CHECKING:
    from pgmuda.data.load import Request

_RANGES = "LOW..HIGH, with :log or :int after it, or A,B,C."
_METHODS = {
    "source": "on held-out source rows",
    "weighted": "on held-out source rows, weighted by their likeness to the target",
    "reverse": "on held-out source rows, after adapting to the target and back",
}


@uses(request=data_request)
def tune(
    spec: SpecName,
    request: Request | None,
    search: Annotated[list[str] | None, typer.Option(metavar="NAME=RANGE", help=_RANGES)] = None,
    trials: Annotated[int, typer.Option(min=1, help="In all, over every process.")] = 20,
    score: Annotated[
        Literal["source", "weighted", "reverse"] | None,
        typer.Option(help="Default: reverse, or source where there is no target."),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="Averaged in each trial.")] = 1,
    steps: Steps = None,
    sets: Sets = None,
    device: Device = None,
    storage: Annotated[
        str | None, typer.Option(metavar="FILE|URL", help="Keeps the trials, and shares them.")
    ] = None,
) -> None:
    """Search constants and settings without target labels, and print the best as --set flags."""
    if request is None:
        raise missing_data("tune")
    if find_spec("optuna") is None:
        raise PgmudaError("tune needs Optuna; run `pip install optuna`")
    from pgmuda.api.tune import tune as run_search

    try:
        found = run_search(
            spec,
            request,
            pairs(search, "--search"),
            overrides(sets, steps),
            trials=trials,
            method=score,
            seeds=seeds,
            storage=storage,
            device=device,
            tell=tell,
        )
    except KeyboardInterrupt:
        tell("Stopped. Repeat the command to continue." if storage else "Stopped.")
        raise typer.Exit(130) from None
    best, metric = found.trials[0], found.metric.replace("_", " ")
    tell(
        f"Best of {len(found.trials)}: trial {best.number}, with {metric} {best.score:.4g} "
        f"{_METHODS[found.method]}. This is not the target's score."
    )
    if found.running:
        tell(
            f"{found.running} started elsewhere have not reported. Repeat the command to see them."
        )
    say(best.flags)
