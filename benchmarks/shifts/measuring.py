"""One task's figures, for the peers or for one spec and seed."""

import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pgmuda
from benchmarks.shifts.peers import peer_predictions
from benchmarks.shifts.tasks import Task
from pgmuda.graph.stacks import is_fitted

SHORT_NAMES = {"three-line": Path(__file__).parents[2] / "examples" / "model.pgm"}


def measure_peers(task: Task) -> dict[str, Any]:
    frame = _frame(task)
    found = peer_predictions(frame, task.targets, task.kind)
    return {"scores": {name: _score(task, frame, guesses) for name, guesses in found.items()}}


def measure_spec(task: Task, spec: str, seed: int) -> dict[str, Any]:
    """A spec that is fitted to columns has no score on images."""
    model = pgmuda.load(SHORT_NAMES.get(spec, spec))
    factors = [*model.spec.model.p.values(), *model.spec.model.q.values()]
    if task.image and any(is_fitted(factor.stages) for factor in factors):
        return {"scores": {}}
    frame, began = _frame(task), time.process_time()
    data = _with_images(frame, task.image) if task.image else frame
    options = {"label": "label", "domain": "domain", "types": {"label": task.kind}}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pgmuda.DataWarning)
        run = model.fit(data, target=task.targets, seed=seed, verbose=False, **options)
        seconds, metrics = time.process_time() - began, run.metrics
        scores = {spec: metrics["target"]}
        is_target = frame["domain"].isin(task.targets)
        if "shift" in metrics:
            # A source domain gets no correction, so this is the stack alone.
            rows, source = (
                frame[is_target].drop(columns="label"),
                frame["domain"][~is_target].iloc[0],
            )
            plain = run.predict(rows, as_domain=source)["prediction"].to_numpy()
            scores[f"{spec}, unadapted"] = _score(task, frame, plain)
    found = {"scores": scores, "seconds": seconds, "expected": _expected(task, metrics)}
    if task.kind == "number":
        return found | {"coverage": (metrics["scores"]["source"] or {}).get("coverage")}
    scored = (metrics, metrics["linear"], metrics["boosting"])
    errors = [one["scores"]["target"]["calibration_error"] for one in scored]
    return found | {"calibration": errors, "shares held": _shares_held(frame, metrics)}


def _frame(task: Task) -> pd.DataFrame:
    """Classes are named, so that every method gives them back in one form."""
    frame = task.frame()
    return frame.assign(label="is " + frame["label"].astype(str)) if task.kind == "class" else frame


def _with_images(frame: pd.DataFrame, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    others = {name: frame[name].to_numpy() for name in ("label", "domain")}
    return others | {"x": frame.drop(columns=list(others)).to_numpy().reshape(-1, *shape)}


def _score(task: Task, frame: pd.DataFrame, predicted: np.ndarray) -> float:
    """Accuracy or squared error, as an unweighted mean over the target domains."""
    rows = frame[frame["domain"].isin(task.targets)]
    truth = rows["label"].to_numpy()
    each = 100.0 * (predicted == truth) if task.kind == "class" else (predicted - truth) ** 2
    return float(pd.Series(each).groupby(rows["domain"].to_numpy()).mean().mean())


def _expected(task: Task, metrics: dict[str, Any]) -> list[dict[str, float]]:
    """For each target, the score that the run expected without labels, beside the true one."""
    key = "accuracy" if task.kind == "class" else "error"
    return [
        found[key] | {"true": metrics["domains"][domain]}
        for domain, found in metrics.get("shift", {}).items()
    ]


def _shares_held(frame: pd.DataFrame, metrics: dict[str, Any]) -> float | None:
    """How many of the reported ranges of class shares hold the true share."""
    held = [
        found["low"] <= (frame["label"][frame["domain"] == domain] == name).mean() <= found["high"]
        for domain, shift in metrics.get("shift", {}).items()
        for name, found in shift["shares"].items()
    ]
    return float(np.mean(held)) if held else None
