"""`pgmuda train`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pgmuda.cli.options import (
    Device,
    Seed,
    Sets,
    SpecName,
    Steps,
    data_request,
    missing_data,
    name_run,
    overrides,
    uses,
)
from pgmuda.errors import TrainingError
from pgmuda.terminal import say

if TYPE_CHECKING:
    from pgmuda.data.load import Request


@uses(request=data_request)
def train(
    spec: SpecName,
    request: Request | None,
    seed: Seed = 0,
    steps: Steps = None,
    sets: Sets = None,
    device: Device = None,
    out: Annotated[Path | None, typer.Option(help="Default: a new folder under runs/.")] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue the run in --out, or the latest one.")
    ] = False,
    tensorboard: Annotated[
        bool, typer.Option("--tensorboard", help="Also log the terms for TensorBoard.")
    ] = False,
    oracle: Annotated[
        bool, typer.Option("--oracle", help="Keep the best checkpoint on labelled target rows.")
    ] = False,
) -> None:
    """Train a spec, score it beside two baselines, and write the run folder."""
    if request is None:
        raise missing_data("train")
    from attrs import evolve

    from pgmuda.api.resuming import pair_to_train
    from pgmuda.training.folder import LATEST, Folder

    # Under torchrun, the first rank alone owns the run folder.
    first = os.environ.get("RANK", "0") == "0" or "WORLD_SIZE" not in os.environ
    if out and first and not resume:
        Folder.require_free(out)
    if first and resume:
        name_run(out or LATEST)
    request = evolve(request, oracle=oracle)
    paired = pair_to_train(spec, request, overrides(sets, steps), out, resume)

    # Importing torch takes seconds, so it waits until the spec and the data have been accepted.
    from pgmuda.api.progress import ProgressBar
    from pgmuda.api.train import assist, train_on
    from pgmuda.cli.tables import print_scores
    from pgmuda.training.devices import choose_device
    from pgmuda.training.ranks import joined

    bar = ProgressBar()
    try:
        with joined(choose_device(device, bar.tell)) as where:
            if not first:
                return assist(*paired, seed, where)
            run = train_on(
                *paired,
                request,
                seed=seed,
                device=str(where),
                out=out,
                resume=resume,
                tensorboard=tensorboard,
                observer=bar,
            )
    except KeyboardInterrupt:
        if bar.folder:
            bar.tell(f"Stopped. To continue, repeat the command with --out {bar.folder} --resume")
        raise typer.Exit(130) from None
    print_scores(run.metrics, run.trained.manifest.codec.targets)
    if chosen := run.metrics.get("oracle"):
        last = chosen["last_step"]["target"]
        scored = "" if last is None else f" The last step scores {last:.4g} on the target."
        say(f"The oracle chose step {chosen['step']:,}.{scored}")
    say(f"Run folder: {run.path}")
    if run.metrics["status"] == "collapsed":
        problem = "the predictor collapsed: it gives nearly every row one class."
        raise TrainingError(f"{problem} {run.metrics['cure']}")
