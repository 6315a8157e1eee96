"""The plain baseline: a source-only ridge or logistic regression on standardised columns."""

import math
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgmuda.analysis.prediction import Estimate
from pgmuda.data.dataset import Rows
from pgmuda.graph.model import Model

MOST_VALUES = 10_000_000
"""Larger sources are subsampled to this many input values."""


def plain_inputs(model: Model) -> Sequence[str]:
    return model.with_role("input") or model.with_role("observed")


def features(
    model: Model, rows: Rows, index: NDArray[Any], names: Sequence[str] = ()
) -> NDArray[Any]:
    """Some rows' inputs, or else `names`, as one matrix, with classes one-hot."""
    columns = []
    for name in names or plain_inputs(model):
        type_, values = model.variables[name].type, rows.values[name][index]
        if type_.kind == "class" and type_.shape:
            values = np.eye(type_.shape[0])[values]
        columns.append(values.reshape(len(index), -1).astype(np.float32))
    return np.hstack(columns)


def fit_standardized(estimator: Any, inputs: NDArray[Any], outputs: NDArray[Any]) -> Any:
    """A scikit-learn estimator behind a scaler. One that stops short of converging will do."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return make_pipeline(StandardScaler(), estimator).fit(inputs, outputs)


def linear_baseline(model: Model, label: str, train: Rows, test: Rows) -> Estimate | None:
    from sklearn.linear_model import LogisticRegression, Ridge

    rows = np.flatnonzero(train.known[label] & ~train.target)
    if not plain_inputs(model) or not len(rows):
        return None

    # The model reads the covariates too. Those that only describe a domain are left out.
    names = [*plain_inputs(model)]
    others = [name for name in model.with_role("observed") if name not in names]
    names += [n for n in others if train.uneven_domains(n).size]
    matrix = partial(features, model, names=names)
    most = max(1000, MOST_VALUES // matrix(train, rows[:1]).size)
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:most])
    known, type_ = train.values[label][rows], model.variables[label].type
    is_class = type_.kind == "class"
    if is_class and len(np.unique(known)) < 2:
        return None
    outputs = known if is_class else known.reshape(len(rows), -1)
    fit = fit_standardized(
        LogisticRegression() if is_class else Ridge(), matrix(train, rows), outputs
    )
    chunks = np.array_split(np.arange(len(test)), math.ceil(len(test) / most))
    apply = fit.predict_proba if is_class else fit.predict
    found = np.concatenate([apply(matrix(test, chunk)) for chunk in chunks])
    assert type_.shape is not None
    if not is_class:
        return Estimate(found.reshape(len(test), *type_.shape), None)
    chances = np.zeros((len(test), *type_.shape))
    chances[:, fit.classes_] = found
    return Estimate(chances, None)
