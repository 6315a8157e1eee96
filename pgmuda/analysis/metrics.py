"""`metrics.json`: a trained model's scores beside the baseline's, its bound and its signs."""

import math
from collections.abc import Sequence
from typing import Any

from pgmuda.analysis.baseline import linear_baseline
from pgmuda.analysis.clusters import clusters_in_use
from pgmuda.analysis.evidence import plain_bound
from pgmuda.analysis.other_labels import estimate_given_others
from pgmuda.analysis.prediction import estimate, point
from pgmuda.analysis.scores import metric_of, score
from pgmuda.analysis.signs import FEWEST_JUDGED_STEPS, signs
from pgmuda.data.dataset import Dataset, Exam
from pgmuda.data.origin import Fresh
from pgmuda.data.split import is_known
from pgmuda.errors import DataError, TrainingError
from pgmuda.training.trained import Trained


def measure(trained: Trained, dataset: Dataset, seconds: float) -> dict[str, Any]:
    """The top-level scores are the first label's; with several, `labels` has each one's."""
    model, exam, steps = trained.spec.model, dataset.test, trained.spec.settings.steps
    found = estimate(trained, exam.rows) if len(exam.rows) else {}
    by_label = {}
    for label, own in found.items():
        kind = model.variables[label].type.kind
        baseline = linear_baseline(model, label, dataset.train, exam.rows)
        ours, theirs = (
            score(exam, label, kind, point(trained, label, one), dataset.codec.domains)
            if one
            else {}
            for one in (own, baseline)
        )
        by_label[label] = ours | {
            "baselines": {"linear": theirs.get("target")},
            "linear": theirs,
            "signs": signs(dataset, label, own, baseline),
        }
    _add_scores_given_others(by_label, trained, exam, dataset.codec.domains)
    elbo, error = plain_bound(trained, dataset.train)
    if not math.isfinite(elbo):
        raise TrainingError("the trained model's bound is not finite. Try a lower learning rate.")
    collapsed = any(scores["signs"].get("collapsed") for scores in by_label.values())
    first = model.variables[model.labels[0]].type.kind if model.labels else None
    return {
        "status": "collapsed" if collapsed and steps >= FEWEST_JUDGED_STEPS else "finished",
        "metric": metric_of(first) if first else None,
        "target": None,
        "source": None,
        "domains": {},
        "baselines": {"linear": None},
        **_flattened(by_label),
        **({"clusters": used} if (used := clusters_in_use(trained, dataset.train)) else {}),
        "elbo": elbo,
        "elbo_error": error if math.isfinite(error) else None,
        "steps": steps,
        "seconds": seconds,
        "seed": trained.manifest.seed,
        "device": str(trained.device),
    }


def measure_fresh(trained: Trained, fresh: Fresh) -> dict[str, Any]:
    """The scores alone, on the labelled rows of new data."""
    model, exam = trained.spec.model, fresh.exam
    if not any(is_known(answers).any() for answers in exam.answers.values()):
        columns = [c for label in model.labels for c in trained.manifest.codec.columns(label)]
        raise DataError(
            f"this data has no labels in {', '.join(columns)} to score against; name another "
            "column with --label, or use `pgmuda predict`"
            if columns
            else "this model has no label to score"
        )
    by_label = {}
    for label, own in estimate(trained, exam.rows, fresh.domains).items():
        kind = model.variables[label].type.kind
        by_label[label] = score(exam, label, kind, point(trained, label, own), fresh.domains)
    _add_scores_given_others(by_label, trained, exam, fresh.domains)
    return _flattened(by_label)


def _add_scores_given_others(
    by_label: dict[str, dict[str, Any]], trained: Trained, exam: Exam, domains: Sequence[str]
) -> None:
    """The main scores hide every label, as a target does. These are of what `predict` gives."""
    if len(by_label) > 1:
        for label, own in estimate_given_others(trained, exam, domains)[0].items():
            kind, predicted = (
                trained.spec.model.variables[label].type.kind,
                point(trained, label, own),
            )
            by_label[label]["given_other_labels"] = score(exam, label, kind, predicted, domains)


def _flattened(by_label: dict[str, dict[str, Any]]) -> dict[str, Any]:
    return next(iter(by_label.values()), {}) | ({"labels": by_label} if len(by_label) > 1 else {})
