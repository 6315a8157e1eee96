"""Adapt, compiled by pgmuda."""

import pyro
import torch
from pyro.distributions import Distribution
from torch import Tensor, nn

# isort: split
from pgmuda import runtime as rt


class Adapt(nn.Module):
    """Model: p(y | x, c, a, b, π, δ)"""

    streams = ("source", "target")

    def __init__(
        self,
        d_classes: int,
        x_shape: tuple[int, ...],
        y_classes: int,
    ) -> None:
        """The arguments are the sizes that the data settles."""
        super().__init__()
        self.d_classes = d_classes
        self.x_shape = x_shape
        self.y_classes = y_classes
        self.p_y_shift = rt.Shift(
            "moved",
            "offsets",
            "gains",
            "shares",
            "drift",
            prior=20,
            stack=rt.Stack(
                "linear",
                "kernel",
                "boosting",
                "forest",
                inputs=[rt.Real(*x_shape)],
                output=rt.Classes(y_classes),
                reads=("x",),
                label="y",
            ),
            domains=d_classes,
        )

    def compute_c(self, d: Tensor) -> Tensor:
        """c := moved(x), as fitted to each domain."""
        return self.p_y_shift.estimate("moved", d)

    def compute_a(self, d: Tensor) -> Tensor:
        """a := offsets(x, c), as fitted to each domain."""
        return self.p_y_shift.estimate("offsets", d)

    def compute_b(self, d: Tensor) -> Tensor:
        """b := gains(x, c), as fitted to each domain."""
        return self.p_y_shift.estimate("gains", d)

    def compute_pi(self, d: Tensor) -> Tensor:
        """π := shares(x, a, b, prior = 20), as fitted to each domain."""
        return self.p_y_shift.estimate("shares", d)

    def compute_delta(self, d: Tensor) -> Tensor:
        """δ := drift(x, c, a, b), as fitted to each domain."""
        return self.p_y_shift.estimate("drift", d)

    def p_y(
        self,
        x: Tensor,
        c: Tensor,
        a: Tensor,
        b: Tensor,
        pi: Tensor,
        delta: Tensor,
        d: Tensor,
    ) -> Distribution:
        """p(y | x, c, a, b, π, δ)"""
        logits = self.p_y_shift(
            x,
            domain=d,
            moved=c,
            offsets=a,
            gains=b,
            shares=pi,
            drift=delta,
        )
        return rt.Categorical(logits=logits)

    def fit_stacks(
        self,
        x: Tensor,
        y: Tensor,
        d: Tensor,
        has_y: Tensor | None = None,
    ) -> None:
        """Fit each stack, which `SVI` cannot. Call it once, before `SVI`.

        Tensors are (rows, ...), with the rows of all domains. Where some lack a
        label, mark those that have it. A domain without any label is a target.
        """
        rt.fit_stacks([self.p_y_shift], {"x": x, "y": y, "d": d}, {"y": has_y}, d)

    def plates(
        self,
        shape: torch.Size,
        size: int | None,
        groups: int | None,
    ) -> tuple[pyro.plate, pyro.plate]:
        """The plates, which scale a minibatch up to the whole data."""
        return (
            pyro.plate(
                "domains",
                groups or shape[-2],
                subsample=torch.arange(shape[-2]),
                dim=-2,
            ),
            pyro.plate(
                "rows",
                size or shape[-1],
                subsample=torch.arange(shape[-1]),
                dim=-1,
            ),
        )

    def model(
        self,
        x: Tensor | None = None,
        d: Tensor | None = None,
        y: Tensor | None = None,
        size: int | None = None,
        groups: int | None = None,
    ) -> None:
        """The generative model.

        Tensors are (groups, rows, ...), or (groups, 1, ...) for a group's own.
        `size` is the number of rows in each whole group, and `groups` the number
        of all groups. What is left out is drawn: an unknown label, or all data
        for the prior predictive.
        """
        rt.expose(self)
        rt.require(x=x)
        has_y = y is not None
        d = rt.group_index(self, d, self.d_classes, [x, y])
        shape = rt.plate_shape([x, y], size, len(d))
        group, rows = self.plates(shape, size, groups)
        with group, rows:
            c = self.compute_c(d)
            a = self.compute_a(d)
            b = self.compute_b(d)
            pi = self.compute_pi(d)
            delta = self.compute_delta(d)
            if has_y:
                pyro.sample("y", self.p_y(x, c, a, b, pi, delta, d), obs=y)
            else:
                rt.simulate("y", self.p_y(x, c, a, b, pi, delta, d))

    def guide(
        self,
        x: Tensor | None = None,
        d: Tensor | None = None,
        y: Tensor | None = None,
        size: int | None = None,
        groups: int | None = None,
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

        c = self.compute_c(source.of(d))
        a = self.compute_a(source.of(d))
        b = self.compute_b(source.of(d))
        pi = self.compute_pi(source.of(d))
        delta = self.compute_delta(source.of(d))
        # log p(y | x, c, a, b, π, δ)
        loglik_y = self.p_y(
            source.of(x, rank=len(self.x_shape)),
            c,
            a,
            b,
            pi,
            delta,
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

        c = self.compute_c(d)
        a = self.compute_a(d)
        b = self.compute_b(d)
        pi = self.compute_pi(d)
        delta = self.compute_delta(d)
        # log p(y | x, c, a, b, π, δ)
        loglik_y = self.p_y(x, c, a, b, pi, delta, d).log_prob(y)
        return loglik_y

    def elbo_unlabelled(self, batch: rt.Batch) -> Tensor:
        """The plain bound of each unlabelled row."""
        return torch.zeros_like(batch.group_size)

    def predict(self, batch: rt.Batch, draws: rt.Draws) -> dict[str, rt.Belief]:
        """Each label, averaged over the guide."""
        x = batch["x"]
        d = batch["d"]

        c = self.compute_c(d)
        a = self.compute_a(d)
        b = self.compute_b(d)
        pi = self.compute_pi(d)
        delta = self.compute_delta(d)
        return {
            "y": batch.belief(self.p_y(x, c, a, b, pi, delta, d).probs),
        }

    def infer(self, batch: rt.Batch, draws: rt.Draws) -> dict[str, rt.Belief]:
        """Each other unknown, with the labels hidden."""
        d = batch["d"]

        c = self.compute_c(d)
        a = self.compute_a(d)
        b = self.compute_b(d)
        pi = self.compute_pi(d)
        delta = self.compute_delta(d)
        return {
            "c": batch.belief(c),
            "a": batch.belief(a),
            "b": batch.belief(b),
            "π": batch.belief(pi, rank=2),
            "δ": batch.belief(delta),
        }
