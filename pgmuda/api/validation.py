"""Scores a spec from its training rows alone, so that no target label can reach the score.

`weighted` is Sugiyama et al. (2007), Covariate Shift Adaptation by Importance Weighted Cross
Validation. `reverse` is Zhong et al. (2010), Cross Validation Framework to Choose amongst Models
and Datasets for Transfer Learning.
"""

from typing import Any, Literal

import numpy as np
from attrs import evolve, frozen
from numpy.typing import NDArray

from pgmuda.analysis.importance import importance_weights
from pgmuda.analysis.prediction import estimate, point
from pgmuda.analysis.scores import row_scores
from pgmuda.api.train import train_on
from pgmuda.data.dataset import Column, Dataset, Exam, Rows
from pgmuda.data.request import Request
from pgmuda.data.split import MAX_HELD_OUT, draw
from pgmuda.data.tabular.holdout import choose_held
from pgmuda.errors import DataError, TrainingError
from pgmuda.objective.spec import Spec
from pgmuda.training.trained import Trained

Method = Literal["source", "weighted", "reverse"]

HELD_SHARE = 0.2
WATCHED_ROWS = 2000
"""This many target rows, without labels, show whether a predictor has collapsed."""


def validate(
    spec: Spec, dataset: Dataset, method: Method, seed: int = 0, device: str | None = None
) -> float:
    """The first label's score on held-out source rows. A collapse raises `TrainingError`."""
    label = spec.model.labels[0]
    kind = spec.model.variables[label].type.kind
    kept, held = hold_out(dataset.train, label)
    truth = held.values[label][:]
    answers = truth if kind in ("class", "binary") else dataset.codec.decode(label, truth)
    trained = _fit(spec, dataset, kept, seed, device)
    if method == "reverse":
        trained = _fit(spec, dataset, reversed_rows(trained, kept), seed, device)
    predicted = point(trained, label, estimate(trained, _unlabelled(held))[label])
    weights = importance_weights(spec.model, kept, held) if method == "weighted" else None
    if held.weight is not None:
        weights = held.weight if weights is None else weights * held.weight
    return float(np.average(row_scores(answers, predicted, kind), weights=weights))


def hold_out(rows: Rows, label: str) -> tuple[Rows, Rows]:
    """The rest, and a fixed share of each source domain's rows that have `label`.

    Where the test rows were held out by group or by time, so are these.
    """
    available = rows.known[label] & ~rows.target
    share = min(HELD_SHARE, MAX_HELD_OUT / max(1, int(available.sum())))
    held = np.zeros_like(available)
    if rows.units:
        values = rows.values[label][:]
        strata = [rows.domain, values] if values.dtype.kind == "i" else [rows.domain]
        held = choose_held(available, int(share * available.sum()), strata, rows.units)
    else:
        for domain in np.unique(rows.domain[available]):
            own = available & (rows.domain == domain)
            held |= draw(own, int(share * own.sum()), seed=3)
    if not held.any():
        raise DataError(
            f"no source domain has {1 / HELD_SHARE:.0f} labelled rows, so none can be held out "
            "to score a trial; label more rows"
        )
    return _some(rows, ~held), _some(rows, held & available)


def reversed_rows(trained: Trained, rows: Rows) -> Rows:
    """The targets as sources, labelled by `trained`, and the sources as unlabelled targets."""
    blind = _unlabelled(rows)
    values: dict[str, Any] = dict(blind.values)
    for label, found in estimate(trained, blind).items():
        guess = _likeliest(trained.spec.model.variables[label].type.kind, found.mean)
        values[label] = blind.values[label][:].copy()
        values[label][rows.target] = guess[rows.target]
    # The guessed labels have the class weights in them already.
    known = dict.fromkeys(rows.known, rows.target)
    return Rows(values, known, rows.domain, ~rows.target, rows.weight, zeros=rows.zeros)


@frozen(eq=False)
class _OnDisk:
    """Some rows of a column that is too large to read at once."""

    column: Column
    index: NDArray[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.index), *self.column.shape[1:])

    def __getitem__(self, rows: Any, /) -> NDArray[Any]:
        return self.column[self.index[rows]]


def _some(rows: Rows, chosen: NDArray[np.bool_]) -> Rows:
    index = np.flatnonzero(chosen)
    in_memory = {name: c for name, c in rows.values.items() if isinstance(c, np.ndarray)}
    taken = evolve(rows, values=in_memory).take(index)
    on_disk = {name: _OnDisk(c, index) for name, c in rows.values.items() if name not in in_memory}
    return evolve(taken, values={**taken.values, **on_disk})


def _likeliest(kind: str, mean: NDArray[Any]) -> NDArray[Any]:
    if kind == "class":
        return mean.argmax(-1)
    return mean.round() if kind in ("binary", "count") else mean


def _unlabelled(rows: Rows) -> Rows:
    """Every row gets the first one's label as its placeholder, which lies within the support."""
    first = np.zeros(len(rows), np.int64)
    placeholders = {label: rows.values[label][first] for label in rows.known}
    known = dict.fromkeys(rows.known, np.zeros(len(rows), bool))
    return Rows({**rows.values, **placeholders}, known, rows.domain, rows.target)


def _fit(spec: Spec, dataset: Dataset, rows: Rows, seed: int, device: str | None) -> Trained:
    schema = evolve(dataset.schema, streams=tuple(rows.streams()))
    watched = draw(rows.target if rows.target.any() else ~rows.target, WATCHED_ROWS, seed=0)
    exam = Exam(_unlabelled(_some(rows, watched)), {})
    own = Dataset(rows, exam, dataset.codec, schema)
    run = train_on(
        spec.with_schema(schema), own, Request(None), seed=seed, device=device, save=False
    )
    if run.metrics["status"] == "collapsed":
        raise TrainingError("the predictor collapsed: it gives nearly every row one class")
    return run.trained
