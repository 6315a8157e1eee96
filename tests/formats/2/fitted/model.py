"""Adapt, compiled by pgmuda."""

import pyro
import torch
from pyro.distributions import Distribution
from torch import Tensor, nn

# isort: split
from pgmuda import runtime as rt


class Adapt(nn.Module):
    """Model: p(y | x, d)"""

    streams = ("source", "target")

    def __init__(
        self,
        x_shape: tuple[int, ...],
        y_classes: int,
        d_classes: int,
    ) -> None:
        """The arguments are the sizes that the data settles."""
        super().__init__()
        self.x_shape = x_shape
        self.y_classes = y_classes
        self.d_classes = d_classes
        self.p_y_shift = rt.Shift(
            "shares",
            "columns",
            "drift",
            stack=rt.Stack(
                "linear",
                "kernel",
                "boosting",
                inputs=[rt.Real(*x_shape)],
                output=rt.Classes(y_classes),
                reads=("x",),
                label="y",
            ),
            domains=d_classes,
        )

    def p_y(self, x: Tensor, d: Tensor) -> Distribution:
        """p(y | x, d)"""
        logits = self.p_y_shift(x, domain=d)
        return rt.Categorical(logits=logits)

    def plates(self, shape: torch.Size, size: int | None) -> pyro.plate:
        """The plates, which scale a minibatch up to the whole data."""
        return pyro.plate(
            "rows",
            size or shape[-1],
            subsample=torch.arange(shape[-1]),
            dim=-1,
        )

    def model(
        self,
        x: Tensor | None = None,
        d: Tensor | None = None,
        y: Tensor | None = None,
        size: int | None = None,
    ) -> None:
        """The generative model.

        Tensors are (rows, ...), and `size` is the number of rows in the whole
        data. What is left out is drawn: an unknown label, or all data for the
        prior predictive.
        """
        rt.expose(self)
        rt.require(x=x)
        has_y = y is not None
        shape = rt.plate_shape([x, d, y], size)
        rows = self.plates(shape, size)
        with rows:
            if d is None:
                d = rt.any_domain(self, "d", self.d_classes, [x])
            if has_y:
                pyro.sample("y", self.p_y(x, d), obs=y)
            else:
                rt.simulate("y", self.p_y(x, d))

    def guide(
        self,
        x: Tensor | None = None,
        d: Tensor | None = None,
        y: Tensor | None = None,
        size: int | None = None,
    ) -> None:
        """The guide. It takes the same arguments as `model`."""
        rt.expose(self)

    def terms(self, batch: rt.Batch) -> dict[str, Tensor]:
        """Each part of the objective, unweighted.

        Tensors are (*branches, blocks, rows, ...), with a branch dim for each
        discrete variable that is summed out.
        """
        x = batch["x"]
        d = batch["d"]
        y = batch["y"]
        source = batch.rows("source")
        rows = batch.rows("source", "target")

        # log p(y | x, d)
        loglik_y = self.p_y(
            source.of(x, rank=len(self.x_shape)),
            source.of(d),
        ).log_prob(source.of(y))
        return {
            "elbo: loglik(y)": source.mean(loglik_y, among=rows),
        }

    def objective(self, terms: dict[str, Tensor], progress: Tensor) -> Tensor:
        """What training maximises."""
        weights = {
            # E_all[ELBO]
            "elbo: loglik(y)": 1,
        }
        return rt.weighted_sum(terms, weights)

    def elbo_labelled(self, batch: rt.Batch) -> Tensor:
        """The plain bound of each labelled row."""
        x = batch["x"]
        d = batch["d"]
        y = batch["y"]

        # log p(y | x, d)
        loglik_y = self.p_y(x, d).log_prob(y)
        return loglik_y

    def elbo_unlabelled(self, batch: rt.Batch) -> Tensor:
        """The plain bound of each unlabelled row."""
        return torch.zeros_like(batch.group_size)

    def predict(self, batch: rt.Batch, draws: rt.Draws) -> dict[str, rt.Belief]:
        """Each label, averaged over the guide."""
        x = batch["x"]
        d = batch["d"]
        return {
            "y": batch.belief(self.p_y(x, d).probs),
        }
