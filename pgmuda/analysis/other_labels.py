"""Predicts each label of a row from the row's data and its other labels, never from itself."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgmuda.analysis.prediction import Estimate, estimate
from pgmuda.data.dataset import Exam
from pgmuda.data.split import is_known
from pgmuda.objective.plan import in_order
from pgmuda.objective.planner import Planner, View
from pgmuda.objective.predictors import untrained_factors
from pgmuda.objective.spec import Spec
from pgmuda.objective.terms.log_q import LogQ
from pgmuda.objective.training_plan import plan_training
from pgmuda.objective.vocabulary import ROW, Vocabulary
from pgmuda.training.trained import Trained


def estimate_given_others(
    trained: Trained, exam: Exam, domains: Sequence[str] = ()
) -> tuple[dict[str, Estimate], list[str]]:
    """The estimates, and a note for each label that could not use all that the rows have."""
    spec, found = trained.spec, estimate(trained, exam.rows, domains)
    known, values = _revealed(trained, exam)
    if len(spec.model.labels) < 2 or not known:
        return found, []
    notes, usable, passes = [], _UsablePredictors(spec), {}
    for label, own in found.items():
        others = [name for name in known if name != label]
        waiting = np.ones(len(exam.rows), dtype=bool)
        # From the most labels to the fewest, each row takes the first predictor that suits it.
        for given in (g for n in range(len(others), 0, -1) for g in combinations(others, n)):
            rows = waiting & np.all([known[name] for name in given], axis=0)
            if not rows.any():
                continue
            if not usable(label, given):
                notes.append(_unused(label, given))
                continue
            if given not in passes:
                read = {name: values[name] for name in given}
                passes[given] = estimate(trained, exam.rows, domains, given=read)
            own.mean[rows] = passes[given][label].mean[rows]
            if own.spread is not None:
                own.spread[rows] = passes[given][label].spread[rows]  # type: ignore[index]
            waiting &= ~rows
    return found, notes


class _UsablePredictors:
    """A pattern that training never met may have a guide whose weights are still random."""

    def __init__(self, spec: Spec) -> None:
        self.parts = plan_training(spec, Vocabulary(spec.model)).parts
        self.planner = Planner(Vocabulary(spec.model), spec.settings, "predict")

    def __call__(self, label: str, given: Sequence[str]) -> bool:
        planner, model = self.planner, self.planner.model
        pattern = model.pattern(planner.blind.hidden - set(given))
        steps = in_order([planner.predictive(label, View(pattern.hidden))])
        factors = [step.factor for step in steps if step.factor]
        unfit = (
            untrained
            for name in pattern.hidden & {factor.child for factor in factors}
            for untrained in untrained_factors(model, name, pattern, self._trained(name))
        )
        return (
            {factor.key for factor in factors if factor.learned} <= self._trained()
            and not any(factor.learned for factor in unfit)
            and planner.data(ROW) not in steps
        )

    def _trained(self, label: str | None = None) -> set[object]:
        """The keys of the factors that train; with `label`, not just to predict something else."""
        steps = in_order(
            part.step
            for weighted, part in self.parts
            if not isinstance(weighted.term, LogQ) or label in (None, *weighted.term.arguments)
        )
        return {step.factor.key for step in steps if step.factor}


def _revealed(
    trained: Trained, exam: Exam
) -> tuple[dict[str, NDArray[np.bool_]], dict[str, NDArray[Any]]]:
    """For each label that any row has: which rows, and its encoded values."""
    known, values = {}, {}
    for name in (name for name in trained.spec.model.labels if name in exam.answers):
        coding, answers = trained.manifest.codec.codings[name], exam.answers[name]
        is_class = coding.type.kind == "class"
        # A class that training never saw tells the model nothing.
        rows = is_known(answers) & (answers < coding.type.size if is_class else True)
        if rows.any():
            known[name], values[name] = rows, exam.rows.values[name][:].copy()
            values[name][rows] = answers[rows] if is_class else coding.scaled(answers[rows])
    return known, values


def _unused(label: str, given: Sequence[str]) -> str:
    listed = ", ".join(given)
    option = listed if len(given) == 1 else f"({listed})"
    return (
        f"this run never learned to predict `{label}` from {listed}, so it does with less; "
        f"add `200 * log q({label}, given = {option})` to `maximize`, and train again."
    )
