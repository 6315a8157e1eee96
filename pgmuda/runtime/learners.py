"""The smooth members of a stack: a penalised linear model, and kernel ridge regression."""

import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pgmuda.runtime.fitted import Array, Fitted, call_on_array
from pgmuda.runtime.neighbours import neighbourhoods, squared_distances

FOLDS = 5
ABSENT_LOGIT = -30.0
"""Of a class that none of the fitted rows has."""
INVERSE_PENALTIES = (0.003, 0.03, 0.3, 3, 30)
RIDGE_PENALTIES = tuple(np.logspace(-3, 4, 15))
BANDWIDTHS = (0.5, 2, 8, 32)
"""Times the total variance of the rows."""
KERNEL_PENALTIES = tuple(np.logspace(-4, 2, 13))
KERNEL_CENTRES = 600


class Learner(Fitted):
    """Maps `(N, columns)` doubles to class probabilities, or with no `classes` to means.

    Labels are `(N,)` positions of classes, or `(N, outputs)` numbers.
    """

    def __init__(self, classes: int, *buffers: str) -> None:
        super().__init__(*buffers)
        self.classes = classes

    def fit(self, rows: Array, labels: Array) -> None:
        raise NotImplementedError

    def fit_and_validate(self, rows: Array, labels: Array, trial: int) -> Array:
        """Fit to all rows, and predict each of the first `trial` from a fit that lacked it."""
        held_out = self.cross_validate(rows[:trial], labels[:trial], self.fit)
        self.fit(rows, labels)
        return held_out

    def cross_validate(
        self, rows: Array, labels: Array, fit: Callable[[Array, Array], None]
    ) -> Array:
        held_out = np.empty((len(rows), self.classes or labels.shape[1]))
        for held in self.folds(labels):
            fit(rows[~held], labels[~held])
            held_out[held] = call_on_array(self, rows[held])
        return held_out

    def folds(self, labels: Array) -> list[Array]:
        """Masks. Dealing the rows out in order of class spreads a rare class over them."""
        places = np.arange(len(labels))
        order = np.argsort(labels, kind="stable") if self.classes else places
        return [np.isin(places, order[fold::FOLDS]) for fold in range(FOLDS)]

    def finished(self, scores: Tensor) -> Tensor:
        return scores.softmax(-1) if self.classes else scores


class LinearLearner(Learner):
    """Logistic or ridge regression, with the penalty that predicts held-out rows best."""

    def __init__(self, classes: int) -> None:
        super().__init__(classes, "weight", "bias")
        self.inverse_penalty = 1.0

    def forward(self, rows: Tensor) -> Tensor:
        return self.finished(rows @ self.weight + self.bias)

    def fit(self, rows: Array, labels: Array) -> None:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression, RidgeCV

        if not self.classes:
            ridge = RidgeCV(RIDGE_PENALTIES).fit(rows, labels)
            self.keep(weight=np.atleast_2d(ridge.coef_).T, bias=np.atleast_1d(ridge.intercept_))
            return
        present, weight = np.unique(labels), np.zeros((rows.shape[1], self.classes))
        bias = np.where(np.isin(np.arange(self.classes), present), 0, ABSENT_LOGIT)
        if len(present) > 1:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                warnings.filterwarnings("ignore", "The number of unique classes")
                model = LogisticRegression(C=self.inverse_penalty, max_iter=200).fit(rows, labels)
            # With two classes there is one logit, which is the second class's.
            scored = present[-len(model.coef_) :]
            weight[:, scored], bias[scored] = model.coef_.T, model.intercept_
        self.keep(weight=weight, bias=bias)

    def fit_and_validate(self, rows: Array, labels: Array, trial: int) -> Array:
        if not self.classes:
            return super().fit_and_validate(rows, labels, trial)
        tried: list[tuple[float, float, Array]] = []
        for self.inverse_penalty in INVERSE_PENALTIES:
            held_out = self.cross_validate(rows[:trial], labels[:trial], self.fit)
            tried.append((log_score(held_out, labels[:trial]), self.inverse_penalty, held_out))
            if len(tried) > 1 and tried[-1][0] < tried[-2][0]:
                break
        _, self.inverse_penalty, held_out = max(tried, key=lambda one: one[0])
        self.fit(rows, labels)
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

    def fit_and_validate(self, rows: Array, labels: Array, trial: int) -> Array:
        rows, labels = rows[:trial], labels[:trial]
        wanted = np.eye(self.classes)[labels] if self.classes else labels
        stored = rows[neighbourhoods(rows, KERNEL_CENTRES)].mean(1).astype(np.float32)
        centres, folds = stored.astype(float), self.folds(labels)
        to_centres, among_centres = (squared_distances(one, centres) for one in (rows, centres))
        widths = [share * max(rows.var(0).sum(), 1e-9) for share in BANDWIDTHS]
        fits = [
            kernel_ridge(np.exp(-to_centres / w), np.exp(-among_centres / w), wanted, folds)
            for w in widths
        ]
        best = int(np.argmin([np.square(held_out - wanted).mean() for *_, held_out in fits]))
        weight, bias, held_out = fits[best]
        if self.classes:
            gain, offset = calibration(held_out, labels)
            weight, bias = gain * weight, gain * bias + offset
            held_out = softmax(gain * held_out + offset)
        self.keep(centres=stored, bandwidth=widths[best], weight=weight, bias=bias)
        return held_out


def kernel_ridge(
    kernel: Array, among_centres: Array, wanted: Array, folds: list[Array]
) -> tuple[Array, Array, Array]:
    """The centres' weights, the bias and the held-out predictions, at the best penalty."""
    values, vectors = np.linalg.eigh(among_centres)
    useful = values > 1e-9 * values[-1]
    basis = vectors[:, useful] / np.sqrt(values[useful])
    features, centred = (kernel - kernel.mean(0)) @ basis, wanted - wanted.mean(0)
    variances, axes = np.linalg.eigh(features.T @ features)
    features = features @ axes
    squares, products, errors = features**2, features.T @ centred, []
    for penalty in KERNEL_PENALTIES:
        inverse = 1 / (variances.clip(0) + penalty)
        leverage = squares @ inverse + 1 / len(kernel)
        misses = centred - features @ (products * inverse[:, None])
        errors.append(np.square(misses / (1 - leverage)[:, None]).mean())
    gram = np.diag(variances.clip(0) + KERNEL_PENALTIES[np.argmin(errors)])
    # Leaving one row out would flatter it beside learners that lose a whole fold.
    held_out = np.empty_like(centred)
    for held in folds:
        own = features[held]
        held_out[held] = own @ np.linalg.solve(gram - own.T @ own, products - own.T @ centred[held])
    weight = basis @ (axes @ np.linalg.solve(gram, products))
    return weight, wanted.mean(0) - kernel.mean(0) @ weight, held_out + wanted.mean(0)


def calibration(scores: Array, labels: Array) -> tuple[float, Array]:
    """The gain and the classes' offsets under which a softmax of `scores` fits best."""
    from scipy.optimize import minimize

    truth = np.eye(scores.shape[1])[labels]
    # A weak Gaussian prior keeps them finite where the classes can be separated.
    precision = np.r_[0.01, np.ones(scores.shape[1])]

    def loss(point: Array) -> tuple[float, Array]:
        chances = softmax(point[0] * scores + point[1:])
        slope = np.r_[((chances - truth) * scores).sum(), (chances - truth).sum(0)]
        value = -np.log((chances * truth).sum(1) + 1e-300).sum() + precision @ point**2 / 2
        return value, slope + precision * point

    found = minimize(loss, np.r_[3.0, np.zeros(scores.shape[1])], jac=True, method="L-BFGS-B").x
    return found[0], found[1:]


def softmax(scores: Array) -> Array:
    return normalized(np.exp(scores - scores.max(-1, keepdims=True)))


def normalized(weights: Array) -> Array:
    return weights / weights.sum(-1, keepdims=True)


def log_score(chances: Array, labels: Array) -> float:
    """With a floor, so that one confident mistake cannot decide."""
    return float(np.log(chances[np.arange(len(labels)), labels] + 1e-4).mean())
