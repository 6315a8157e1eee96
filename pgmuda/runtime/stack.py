"""A label's predictor that mixes several learners, weighted by how they do on held-out rows.

Cross-validation gives the weights, so a learner counts for as much as it adds to the others.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pgmuda.runtime.fitted import Array, Fitted, as_array
from pgmuda.runtime.learners import (
    KernelLearner,
    Learner,
    LinearLearner,
    Trial,
    deal_folds,
    log_score,
    normalized,
    softmax,
)
from pgmuda.runtime.network import join_features
from pgmuda.runtime.spaces import Classes, Space
from pgmuda.runtime.trees import BoostedLinear, BoostedTrees
from pgmuda.runtime.weighted import cut, mean_over, quantile_over, relative, variance_over

FITTED_ROWS = 100_000
FITTED_VALUES = 20_000_000
"""A larger table is subsampled."""
VALIDATED_ROWS = 10_000
FEWEST_LABELS = 6
EVEN_PRIOR = 0.02
"""Each learner of classes starts with this share of the rows in its favour."""
LEAST_CHANCE = 1e-6
REACH = 2
"""A number departs from the linear model by at most this many times what 99% of the rows did."""


class Mix(Fitted):
    """The weighted mean of some learners, on standardised rows. `power` calibrates classes."""

    def __init__(self, learners: Sequence[Learner]) -> None:
        super().__init__("weights", "power", "spread", "reach")
        self.learners, self.classes = nn.ModuleList(learners), learners[0].classes
        self._learners = tuple(learners)
        lines = (at for at, one in enumerate(learners) if isinstance(one, LinearLearner))
        self.linear = next(lines, None)

    def forward(self, rows: Tensor) -> Tensor:
        guesses = torch.stack([learner(rows) for learner in self.learners], -1)
        mean = guesses @ self.weights
        if self.classes:
            return (self.power * (mean + LEAST_CHANCE).log()).softmax(-1)
        if self.linear is None:
            return mean
        # Beyond the fitted rows, trees and kernels go flat or wild, and the line is safer.
        line = guesses[..., self.linear]
        return line + (mean - line).clamp(-self.reach, self.reach)

    def fit(
        self, rows: Array, labels: Array, counts: Array | None = None, kin: Array | None = None
    ) -> None:
        """`counts` are the rows' weights. Rows of the same `kin` are held out together."""
        from scipy.optimize import minimize_scalar

        first = slice(VALIDATED_ROWS)
        folds = deal_folds(labels[first], bool(self.classes), cut(kin, first))
        trial = Trial(rows[first], labels[first], relative(cut(counts, first)), folds)
        held_out = [
            one.fit_and_validate(rows, labels, relative(counts), trial) for one in self._learners
        ]
        guesses, labels, counts = np.stack(held_out, -1), trial.labels, trial.weights
        if self.classes:
            weights = likeliest_weights(guesses[np.arange(len(labels)), labels], counts)
            logs = np.log(guesses @ weights + LEAST_CHANCE)
            sharpened = minimize_scalar(
                lambda power: -log_score(softmax(power * logs), labels, counts), bounds=(0.5, 1.5)
            )
            self.keep(weights=weights, power=sharpened.x)
            return
        weights = least_squares_weights(guesses - labels[..., None], counts)
        # Residuals are seldom Normal, so the scale is the one whose 95% interval holds 95%.
        widest = upper_edge(np.abs(guesses @ weights - labels), 0.95, counts, "higher")
        self.keep(weights=weights, spread=np.maximum(widest / 1.96, 1e-3))
        if self.linear is not None:
            departures = np.abs(guesses @ weights - guesses[..., self.linear])
            self.keep(reach=REACH * upper_edge(departures, 0.99, counts, "linear"))


def upper_edge(values: Array, share: float, counts: Array | None, method: Any) -> Array:
    if counts is None:
        return np.asarray(np.quantile(values, share, axis=0, method=method))
    return quantile_over(values, share, counts)


def likeliest_weights(chances: Array, counts: Array | None = None) -> Array:
    """By EM, from each learner's chance of each row's true class."""
    weights = np.ones(chances.shape[1])
    for _ in range(100):
        taken = mean_over(normalized((chances + 1e-4) * weights), counts)
        weights = normalized(taken + EVEN_PRIOR)
    return weights


def least_squares_weights(errors: Array, counts: Array | None = None) -> Array:
    """The mode on the simplex, under Normal errors of unknown scale and a Dirichlet(2) prior."""
    from scipy.optimize import minimize

    if counts is not None:
        errors = (errors.T * np.sqrt(counts / counts.mean())).T
    flat = errors.reshape(-1, errors.shape[-1])
    products = flat.T @ flat / len(flat) + 1e-12

    def loss(logits: Array) -> float:
        weights = softmax(logits)
        return len(errors) / 2 * np.log(weights @ products @ weights) - np.log(weights).sum()

    limits = [(-15, 15)] * len(products)
    return softmax(minimize(loss, np.zeros(len(products)), bounds=limits).x)


class Stack(Fitted):
    """`stack(*values)` gives a class's logits, or a Normal's location and scale.

    `reads` and `label` name its inputs and its label in a survey. It is fitted once, to the rows
    that have the label, before the first step. Until then it predicts the same for all rows.
    """

    def __init__(
        self,
        *learners: str,
        inputs: Sequence[Space],
        output: Space,
        reads: Sequence[str],
        label: str,
    ) -> None:
        super().__init__("centre", "scale", "binary")
        self.inputs, self.reads, self.label = tuple(inputs), tuple(reads), label
        self.width = output.raw_size
        self.classes = classes = self.width if isinstance(output, Classes) else 0
        self.seed = seed = torch.initial_seed() % 2**32
        makers = {
            "linear": lambda: LinearLearner(classes),
            "kernel": lambda: KernelLearner(classes),
            "boosting": lambda: BoostedTrees(classes, seed),
            "boosted_linear": lambda: BoostedLinear(seed),
        }
        self.mix = Mix([makers[name]() for name in learners])

    @property
    def is_fitted(self) -> bool:
        return len(self.mix.weights) > 0

    def forward(self, *values: Tensor) -> Any:
        rows = self.features(values)
        flat = rows.reshape(-1, rows.shape[-1])
        guesses = self.mix(flat) if self.is_fitted else flat.new_ones(len(flat), self.width)
        return self.parameters_of(guesses.view(*rows.shape[:-1], self.width))

    def features(self, values: Sequence[Tensor]) -> Tensor:
        pairs = zip(self.inputs, values, strict=True)
        encoded = [space.encode(value, torch.float64) for space, value in pairs]
        rows = join_features(encoded, [space.encoded_shape for space in self.inputs])
        return (rows - self.centre) / self.scale if len(self.centre) else rows

    def parameters_of(self, guesses: Tensor) -> Any:
        """From class probabilities or means, to what the label's family takes."""
        guesses = guesses.to(torch.get_default_dtype())
        if self.classes:
            return guesses.clamp_min(LEAST_CHANCE**2).log()
        spread = self.mix.spread.to(guesses.dtype) if self.is_fitted else torch.ones_like(guesses)
        return guesses, spread.expand_as(guesses)

    def review(self, survey: Any) -> None:
        if self.is_fitted:
            return
        labelled = self.standardise(survey.whole())
        self.mix.fit(*self.rows_and_labels(labelled), labelled.weights(), labelled.kin())

    def standardise(self, survey: Any) -> Any:
        """Settle the columns' scales, and give the labelled rows to fit to."""
        if (count := int(survey.known(self.label).sum())) < FEWEST_LABELS:
            raise ValueError(f"`stack` needs {FEWEST_LABELS} or more labelled rows, not {count}")
        every = self.sample(survey, survey.group >= 0)
        rows, counts = self.rows_of(every), every.weights()
        lowest, highest = rows.min(0), rows.max(0)
        binary = ((rows == lowest) | (rows == highest)).all(0)
        # An indicator is left at 0 and 1. Scaled up, a rare one would dominate every distance.
        scale = np.where(binary, highest - lowest, np.sqrt(variance_over(rows, counts)))
        self.keep(
            centre=mean_over(rows, counts), scale=np.where(scale > 0, scale, 1), binary=binary
        )
        return self.sample(survey, survey.known(self.label))

    def labelled_source(self, survey: Any) -> Tensor:
        """Marks the rows that targets are compared with: the sources', if enough have labels."""
        known = survey.known(self.label)
        in_source = known & ~survey.target
        return in_source if int(in_source.sum()) >= FEWEST_LABELS else known

    def rows_and_labels(self, labelled: Any) -> tuple[Array, Array]:
        labels = as_array(labelled[self.label])
        return self.rows_of(labelled), labels if self.classes else labels.astype(float)

    def sample(self, survey: Any, among: Tensor, most: int = FITTED_ROWS) -> Any:
        """A survey of the marked rows, shuffled, and cut down to what fits."""
        columns = sum(int(np.prod(space.encoded_shape)) for space in self.inputs)
        order = np.random.default_rng(self.seed).permutation(np.flatnonzero(as_array(among)))
        return survey.take(order[: min(most, max(1000, FITTED_VALUES // columns))])

    def rows_of(self, survey: Any) -> Array:
        return as_array(self.features([survey[name] for name in self.reads]))
