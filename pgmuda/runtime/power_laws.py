"""Members of a stack that are linear in logarithms.

Sizes, prices and counts often follow such laws, which then hold far beyond the fitted rows.
"""

import numpy as np
import torch
from torch import Tensor

from pgmuda.runtime.fitted import Array, Fitted, as_array, call_on_array
from pgmuda.runtime.learners import Learner, LinearLearner
from pgmuda.runtime.weighted import mean_over

ROUNDING = 1e-5
"""A standardised value this near to the data's 0 is that 0."""


class Logarithm(Fitted):
    """The standardised logarithm of each column that is never negative. Others stay as they are.

    Beyond the values that it has seen it goes on along its tangent, down to the data's 0.
    """

    def __init__(self) -> None:
        super().__init__("logged", "origin", "least", "most", "centre", "scale")

    def fit(self, rows: Array, zeros: Array) -> None:
        """`zeros` is where the data's own 0 lies in each column, and NaN where it has none."""
        logged = (rows.min(0) > zeros - ROUNDING) & (rows.max(0) > zeros + ROUNDING)
        origin = np.where(logged, zeros, rows.min(0) - 1)
        for column in np.flatnonzero(rows.min(0) < origin + ROUNDING):
            # The lower quartile of the other values is added to a column that holds 0.
            amounts = rows[:, column] - origin[column]
            origin[column] -= np.quantile(amounts[amounts > ROUNDING], 0.25) + ROUNDING
        logs = np.log(rows - origin)
        # The ends are rounded outwards, so that no row's own value is stored.
        least, most = np.exp(np.floor(4 * logs.min(0)) / 4), np.exp(np.ceil(4 * logs.max(0)) / 4)
        self.keep(logged=logged, origin=origin, least=least, most=most)
        self.keep(centre=logs.mean(0), scale=logs.std(0) + 1e-9)

    def forward(self, rows: Tensor) -> Tensor:
        amounts = (rows - self.origin).clamp_min(0)
        inside = amounts.clamp(self.least, self.most)
        logs = inside.log() + (amounts - inside) / inside
        return torch.where(self.logged, (logs - self.centre) / self.scale, rows)

    def inverse(self, values: Tensor, factor: Tensor | float = 1.0) -> Tensor:
        """`factor` multiplies the amounts. Above those that were seen, they grow linearly."""
        logs = values * self.scale + self.centre
        inside = torch.minimum(logs, self.most.log())
        amounts = inside.exp() * (1 + logs - inside)
        return torch.where(self.logged, factor * amounts + self.origin, values)


class LogLinear(Learner):
    """Ridge regression on the columns' logarithms. With `of_label` it predicts the label's too."""

    def __init__(self, of_label: bool) -> None:
        super().__init__(0, "smearing")
        self.of_label = of_label
        self.columns, self.label, self.linear = Logarithm(), Logarithm(), LinearLearner(0)

    def prepare(self, rows: Array, zeros: Array, labels: Array, label_zeros: Array) -> None:
        self.columns.fit(rows, zeros)
        self.label.fit(labels, label_zeros if self.of_label else label_zeros * np.nan)

    def forward(self, rows: Tensor) -> Tensor:
        return self.label.inverse(self.linear(self.columns(rows)), self.smearing)

    def fit(self, rows: Array, labels: Array, weights: Array | None = None) -> None:
        logs = call_on_array(self.columns, rows)
        self.linear.fit(logs, call_on_array(self.label, labels), weights)
        # The exponential of a mean logarithm is below the mean, by a factor that the rows give.
        fitted = torch.tensor(call_on_array(self.linear, logs), device=self.smearing.device)
        origin = as_array(self.label.origin)
        amounts = as_array(self.label.inverse(fitted)) - origin
        self.keep(smearing=mean_over(labels - origin, weights) / mean_over(amounts, weights))
