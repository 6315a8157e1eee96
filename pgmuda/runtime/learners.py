"""The smooth members of a stack: a penalised linear model, and kernel ridge regression."""

import warnings
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pgmuda.runtime.fitted import Array, Fitted, call_on_array
from pgmuda.runtime.neighbours import neighbourhoods, squared_distances
from pgmuda.runtime.weighted import cut, mean_of_all, mean_over, variance_over

FOLDS = 5
ABSENT_LOGIT = -30.0
"""Of a class that none of the fitted rows has."""
INVERSE_PENALTIES = (0.003, 0.03, 0.3, 3, 30)
RIDGE_PENALTIES = tuple(np.logspace(-3, 4, 15))
BANDWIDTHS = (0.5, 2, 8, 32)
"""Times the total variance of the rows."""
KERNEL_PENALTIES = tuple(np.logspace(-4, 2, 13))
KERNEL_CENTRES = 600


class Trial(NamedTuple):
    """The rows that cross-validation uses, with a mask for each fold."""

    rows: Array
    labels: Array
    weights: Array | None
    folds: list[Array]


def deal_folds(labels: Array, by_class: bool, kin: Array | None = None) -> list[Array]:
    """Masks. Dealing the rows out in order of class spreads a rare class over them.

    Rows of the same `kin` share a fold, if there are enough groups to fill the folds.
    """
    if kin is not None and len(np.unique(kin)) >= FOLDS:
        _, first, group = np.unique(kin, return_index=True, return_inverse=True)
        return [held[group] for held in deal_folds(labels[first], by_class)]
    places = np.arange(len(labels))
    order = np.argsort(labels, kind="stable") if by_class else places
    return [np.isin(places, order[fold::FOLDS]) for fold in range(FOLDS)]


class Learner(Fitted):
    """Maps `(N, columns)` doubles to class probabilities, or with no `classes` to means.

    Labels are `(N,)` positions of classes, or `(N, outputs)` numbers. A row of weight 2
    counts as two rows.
    """

    def __init__(self, classes: int, *buffers: str) -> None:
        super().__init__(*buffers)
        self.classes = classes

    def fit(self, rows: Array, labels: Array, weights: Array | None = None) -> None:
        raise NotImplementedError

    def fit_and_validate(
        self, rows: Array, labels: Array, weights: Array | None, trial: Trial
    ) -> Array:
        """Fit to all rows, and predict each row of `trial` from a fit that lacked it."""
        held_out = self.cross_validate(trial)
        self.fit(rows, labels, weights)
        return held_out

    def cross_validate(self, trial: Trial) -> Array:
        rows, labels, weights, folds = trial
        held_out = np.empty((len(rows), self.classes or labels.shape[1]))
        for held in folds:
            self.fit(rows[~held], labels[~held], cut(weights, ~held))
            held_out[held] = call_on_array(self, rows[held])
        return held_out

    def finished(self, scores: Tensor) -> Tensor:
        return scores.softmax(-1) if self.classes else scores


class LinearLearner(Learner):
    """Logistic or ridge regression, with the penalty that predicts held-out rows best."""

    def __init__(self, classes: int) -> None:
        super().__init__(classes, "weight", "bias")
        self.inverse_penalty = 1.0

    def forward(self, rows: Tensor) -> Tensor:
        return self.finished(rows @ self.weight + self.bias)

    def fit(self, rows: Array, labels: Array, weights: Array | None = None) -> None:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression, RidgeCV

        if not self.classes:
            ridge = RidgeCV(RIDGE_PENALTIES).fit(rows, labels, weights)
            self.keep(weight=np.atleast_2d(ridge.coef_).T, bias=np.atleast_1d(ridge.intercept_))
            return
        present, weight = np.unique(labels), np.zeros((rows.shape[1], self.classes))
        bias = np.where(np.isin(np.arange(self.classes), present), 0, ABSENT_LOGIT)
        if len(present) > 1:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                warnings.filterwarnings("ignore", "The number of unique classes")
                model = LogisticRegression(C=self.inverse_penalty, max_iter=200)
                model.fit(rows, labels, weights)
            # With two classes there is one logit, which is the second class's.
            scored = present[-len(model.coef_) :]
            weight[:, scored], bias[scored] = model.coef_.T, model.intercept_
        self.keep(weight=weight, bias=bias)

    def fit_and_validate(
        self, rows: Array, labels: Array, weights: Array | None, trial: Trial
    ) -> Array:
        if not self.classes:
            return super().fit_and_validate(rows, labels, weights, trial)
        tried: list[tuple[float, float, Array]] = []
        for self.inverse_penalty in INVERSE_PENALTIES:
            held_out = self.cross_validate(trial)
            tried.append(
                (log_score(held_out, trial.labels, trial.weights), self.inverse_penalty, held_out)
            )
            if len(tried) > 1 and tried[-1][0] < tried[-2][0]:
                break
        _, self.inverse_penalty, held_out = max(tried, key=lambda one: one[0])
        self.fit(rows, labels, weights)
        return held_out


class KernelLearner(Learner):
    """Ridge regression on a Gaussian kernel, by Nyström's approximation.

    The penalty is the one with the least leave-one-out error, which has a closed form.
    Classes are fitted as indicators, and a softmax of the fit is then calibrated.
    """

    def __init__(self, classes: int) -> None:
        super().__init__(classes, "centres", "bandwidth", "weight", "bias")

    def forward(self, rows: Tensor) -> Tensor:
        squares = torch.cdist(rows, self.centres.double()).square()
        return self.finished((-squares / self.bandwidth).exp() @ self.weight + self.bias)

    def fit_and_validate(
        self, rows: Array, labels: Array, weights: Array | None, trial: Trial
    ) -> Array:
        rows, labels, weights, folds = trial
        wanted = np.eye(self.classes)[labels] if self.classes else labels
        stored = rows[neighbourhoods(rows, KERNEL_CENTRES)].mean(1).astype(np.float32)
        centres = stored.astype(float)
        to_centres, among_centres = (squared_distances(one, centres) for one in (rows, centres))
        widths = [share * max(variance_over(rows, weights).sum(), 1e-9) for share in BANDWIDTHS]
        fits = [
            kernel_ridge(
                np.exp(-to_centres / w), np.exp(-among_centres / w), wanted, folds, weights
            )
            for w in widths
        ]
        errors = [mean_of_all(np.square(held_out - wanted), weights) for *_, held_out in fits]
        best = int(np.argmin(errors))
        weight, bias, held_out = fits[best]
        if self.classes:
            gain, offset = calibration(held_out, labels, weights)
            weight, bias = gain * weight, gain * bias + offset
            held_out = softmax(gain * held_out + offset)
        self.keep(centres=stored, bandwidth=widths[best], weight=weight, bias=bias)
        return held_out


def kernel_ridge(
    kernel: Array,
    among_centres: Array,
    wanted: Array,
    folds: list[Array],
    weights: Array | None = None,
) -> tuple[Array, Array, Array]:
    """The centres' weights, the bias and the held-out predictions, at the best penalty."""
    values, vectors = np.linalg.eigh(among_centres)
    useful = values > 1e-9 * values[-1]
    basis = vectors[:, useful] / np.sqrt(values[useful])
    usual, level = mean_over(kernel, weights), mean_over(wanted, weights)
    counts = np.ones(len(kernel)) if weights is None else weights
    # Rows that are scaled by the roots of their weights make it a plain ridge regression.
    root = np.sqrt(counts)[:, None]
    features, centred = (kernel - usual) @ basis * root, (wanted - level) * root
    variances, axes = np.linalg.eigh(features.T @ features)
    features = features @ axes
    squares, products, errors = features**2, features.T @ centred, []
    for penalty in KERNEL_PENALTIES:
        inverse = 1 / (variances.clip(0) + penalty)
        leverage = squares @ inverse + counts / counts.sum()
        misses = centred - features @ (products * inverse[:, None])
        errors.append(np.square(misses / (1 - leverage)[:, None]).mean())
    gram = np.diag(variances.clip(0) + KERNEL_PENALTIES[np.argmin(errors)])
    # Leaving one row out would flatter it beside learners that lose a whole fold.
    held_out = np.empty_like(centred)
    for held in folds:
        own = features[held]
        held_out[held] = own @ np.linalg.solve(gram - own.T @ own, products - own.T @ centred[held])
    weight = basis @ (axes @ np.linalg.solve(gram, products))
    return weight, level - usual @ weight, held_out / root + level


def calibration(scores: Array, labels: Array, weights: Array | None = None) -> tuple[float, Array]:
    """The gain and the classes' offsets under which a softmax of `scores` fits best."""
    from scipy.optimize import minimize

    truth = np.eye(scores.shape[1])[labels]
    counts = np.ones(len(labels)) if weights is None else weights
    # A weak Gaussian prior keeps them finite where the classes can be separated.
    precision = np.r_[0.01, np.ones(scores.shape[1])]

    def loss(point: Array) -> tuple[float, Array]:
        chances = softmax(point[0] * scores + point[1:])
        misses = (chances - truth) * counts[:, None]
        slope = np.r_[(misses * scores).sum(), misses.sum(0)]
        logs = np.log((chances * truth).sum(1) + 1e-300)
        value = -(logs * counts).sum() + precision @ point**2 / 2
        return value, slope + precision * point

    found = minimize(loss, np.r_[3.0, np.zeros(scores.shape[1])], jac=True, method="L-BFGS-B").x
    return found[0], found[1:]


def softmax(scores: Array) -> Array:
    return normalized(np.exp(scores - scores.max(-1, keepdims=True)))


def normalized(weights: Array) -> Array:
    return weights / weights.sum(-1, keepdims=True)


def log_score(chances: Array, labels: Array, weights: Array | None = None) -> float:
    """With a floor, so that one confident mistake cannot decide."""
    return mean_of_all(np.log(chances[np.arange(len(labels)), labels] + 1e-4), weights)
