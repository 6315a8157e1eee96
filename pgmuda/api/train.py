"""From a spec and its data to a scored run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from attrs import asdict, evolve

from pgmuda.analysis.metrics import measure
from pgmuda.api.board import Board
from pgmuda.api.run import Run, load_run
from pgmuda.data.dataset import Dataset
from pgmuda.data.load import Request
from pgmuda.data.pairing import pair
from pgmuda.emit.expand import expand
from pgmuda.errors import PgmudaError, TrainingError
from pgmuda.objective.spec import Spec
from pgmuda.syntax.source import Source
from pgmuda.training import trust
from pgmuda.training.devices import choose_device
from pgmuda.training.folder import CHECKPOINT, LATEST, MANIFEST, METRICS, Folder
from pgmuda.training.loop import Log, run_loop
from pgmuda.training.manifest import Manifest
from pgmuda.training.trained import Trained, describe, stored_spec
from pgmuda.training.trainer import Trainer


class Observer:
    """Hears how a run is going. This one keeps quiet."""

    def loaded(self, spec: Spec, dataset: Dataset) -> None: ...

    def started(self, trainer: Trainer, folder: Path | None) -> None: ...

    def progressed(self, entry: Mapping[str, float]) -> None: ...

    def stopped(self) -> None: ...

    def tell(self, message: str) -> None: ...


def train(
    source: str | Path | Source, request: Request, overrides: Mapping[str, object], **how: Any
) -> Run:
    """Load the data that the spec asks for, and `train_on` it."""
    return train_on(*pair(source, request, overrides), request, **how)


def train_on(
    spec: Spec,
    dataset: Dataset,
    request: Request,
    *,
    seed: int = 0,
    device: str | None = None,
    out: Path | None = None,
    save: bool = True,
    resume: bool = False,
    tensorboard: bool = False,
    observer: Observer | None = None,
) -> Run:
    """With `save`, the run is written to `out`, or else to a new folder under `runs/`."""
    observer, where = observer or Observer(), choose_device(device)
    if resume and out is None and Folder(LATEST).has(MANIFEST):
        out = LATEST.resolve()
    resume = resume and out is not None and Folder(out).has(MANIFEST)
    if out and not resume:
        Folder.require_free(out)
    board = Board() if tensorboard else None
    observer.loaded(spec, dataset)
    trust.find_local_modules(spec)
    manifest, log = Manifest.of(dataset, request, seed), Log()
    with torch.random.fork_rng([where] if where.type == "cuda" else []):
        trainer = Trainer(spec, dataset.train, where, seed, observer.tell)
        folder = None
        if resume and out:
            folder = Folder(out)
            _require_same(folder, spec, manifest)
            _mark_latest(folder, observer)
            if folder.has(METRICS):
                observer.tell(f"{out} has already finished.")
                return evolve(load_run(out, device, trust=True), loaded=dataset)
            log = _restore(folder, trainer)
        elif save:
            folder = Folder.create(out, f"{spec.model.name} {manifest.data_title}")
            describe(folder, spec, manifest)
            _mark_latest(folder, observer)
        _run(trainer, log, folder, observer, board)
    trained = Trained(spec, trainer.module, manifest, where)
    metrics = measure(trained, dataset, log.seconds) | _protocol(request)
    run = Run(trained, metrics, log.history, folder.path if folder else None, dataset)
    if folder:
        run.write_results(folder)
        (folder.path / CHECKPOINT).unlink(missing_ok=True)
    return run


def _run(
    trainer: Trainer, log: Log, folder: Folder | None, observer: Observer, board: Board | None
) -> None:
    def progressed(entry: Mapping[str, float]) -> None:
        observer.progressed(entry)
        if board:
            board.add(entry)

    def checkpoint() -> None:
        if folder:
            folder.write_tensors(CHECKPOINT, trainer.state(), asdict(log))
            folder.write_history(log.history)

    observer.started(trainer, folder.path if folder else None)
    if board:
        board.open(folder, trainer.done)
    try:
        run_loop(trainer, log, checkpoint, progressed)
    except TrainingError as error:
        if folder is None:
            raise
        folder.write_history(log.history)
        kept = f" The last good checkpoint is in {folder.path}." * folder.has(CHECKPOINT)
        raise TrainingError(f"{error}{kept}") from error
    finally:
        observer.stopped()
        if board:
            board.close()


def _mark_latest(folder: Folder, observer: Observer) -> None:
    if not folder.mark_latest():
        observer.tell(f"{LATEST} can't be made a link to this run; use {folder.path} instead.")


def _require_same(folder: Folder, spec: Spec, manifest: Manifest) -> None:
    stored = Manifest.read(folder)
    same = {
        "data": stored.fingerprint == manifest.fingerprint,
        "seed": stored.seed == manifest.seed,
        "spec or settings": expand(stored_spec(folder, stored)) == expand(spec),
    }
    if changed := [what for what, equal in same.items() if not equal]:
        raise PgmudaError(
            f"{folder.path} was started with another {changed[0]}. "
            "Repeat its command exactly with --resume, or train into a new --out."
        )


def _restore(folder: Folder, trainer: Trainer) -> Log:
    if not folder.has(CHECKPOINT):
        return Log()
    state, notes = folder.read_tensors(CHECKPOINT)
    try:
        trainer.restore(state)
        return Log(**notes)
    except (KeyError, RuntimeError, TypeError) as error:
        raise folder.damaged(CHECKPOINT, error) from error


def _protocol(request: Request) -> dict[str, object]:
    """Says so wherever training was given target labels."""
    if request.joint:
        return {"protocol": "ceiling: trained on the target's labels"}
    if request.target_labels:
        return {"protocol": f"last step, with {request.target_labels} labelled target rows"}
    return {"protocol": "last step"}
