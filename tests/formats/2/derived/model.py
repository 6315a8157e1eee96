"""model, compiled by pgmuda."""

import pyro
import pyro.distributions as dist
import torch
from pyro.distributions import Distribution
from torch import Tensor, nn

# isort: split
from pgmuda import runtime as rt


class Model(nn.Module):
    """Model: p(z) p(x | z, d) p(y | z)

    Guide: q(z | d, x) q(z | d, x, y)
    """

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
        self.p_z_loc = rt.constant(0, 2)
        self.p_z_scale = rt.constant(1, 2)
        self.p_x_net = rt.Network(
            rt.MLP(4, norm="domain", act="silu"),
            inputs=[rt.Real(2)],
            outputs=[rt.Real(*x_shape), rt.Positive(*x_shape)],
            domains=d_classes,
        )
        self.p_y_net = rt.Network(
            rt.Linear(),
            inputs=[rt.Real(2)],
            outputs=[rt.Real(y_classes)],
        )
        self.q_z_given_d_x_net = rt.Network(
            rt.MLP(64, 64, skip=True, act="silu"),
            inputs=[rt.Classes(d_classes), rt.Real(*x_shape)],
            outputs=[rt.Real(2), rt.Positive(2, start=0.3)],
        )
        self.q_z_given_d_x_y_net = rt.Network(
            rt.MLP(64, 64, skip=True, act="silu"),
            inputs=[rt.Classes(d_classes), rt.Real(*x_shape), rt.Classes(y_classes)],
            outputs=[rt.Real(2), rt.Positive(2, start=0.3)],
        )

    def p_z(self) -> Distribution:
        """p(z)"""
        return dist.Normal(self.p_z_loc, self.p_z_scale).to_event(1)

    def p_x(self, z: Tensor, d: Tensor) -> Distribution:
        """p(x | z, d)"""
        loc, scale = self.p_x_net(z, domain=d)
        return dist.Normal(loc, scale).to_event(len(self.x_shape))

    def p_y(self, z: Tensor) -> Distribution:
        """p(y | z)"""
        logits = self.p_y_net(z)
        return rt.Categorical(logits=logits)

    def q_z_given_d_x(self, d: Tensor, x: Tensor) -> Distribution:
        """q(z | d, x)"""
        loc, scale = self.q_z_given_d_x_net(d, x)
        return dist.Normal(loc, scale).to_event(1)

    def q_z_given_d_x_y(self, d: Tensor, x: Tensor, y: Tensor) -> Distribution:
        """q(z | d, x, y)"""
        loc, scale = self.q_z_given_d_x_y_net(d, x, y)
        return dist.Normal(loc, scale).to_event(1)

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
        has_y = y is not None
        shape = rt.plate_shape([x, d, y], size or 2)
        rows = self.plates(shape, size)
        with rows:
            if d is None:
                d = rt.any_domain(self, "d", self.d_classes, [x])
            z = pyro.sample("z", self.p_z())
            pyro.sample("x", self.p_x(z, d), obs=x)
            if has_y:
                pyro.sample("y", self.p_y(z), obs=y)
            else:
                rt.simulate("y", self.p_y(z))

    def guide(
        self,
        x: Tensor | None = None,
        d: Tensor | None = None,
        y: Tensor | None = None,
        size: int | None = None,
    ) -> None:
        """The guide. It takes the same arguments as `model`.

        Without data it draws only what rows share, for the posterior predictive.
        """
        rt.expose(self)
        has_data = rt.are_given(x=x)
        has_y = y is not None
        shape = rt.plate_shape([x, d, y], size or 2)
        rows = self.plates(shape, size)
        if has_data:
            rt.require(d=d)
        if has_y and has_data:
            with rows:
                pyro.sample("z", self.q_z_given_d_x_y(d, x, y))
        elif not has_y and has_data:
            with rows:
                pyro.sample("z", self.q_z_given_d_x(d, x))

    def terms(self, batch: rt.Batch) -> dict[str, Tensor]:
        """Each part of the objective, unweighted.

        Tensors are (*branches, blocks, rows, ...), with a branch dim for each
        discrete variable that is summed out.
        """
        d = batch["d"]
        x = batch["x"]
        y = batch["y"]
        source = batch.rows("source")
        rows = batch.rows("source", "target")
        target = batch.rows("target")

        q_z = self.q_z_given_d_x_y(
            source.of(d),
            source.of(x, rank=len(self.x_shape)),
            source.of(y),
        )
        z = q_z.rsample()
        # log p(x | z, d)
        loglik_x = self.p_x(z, source.of(d)).log_prob(
            source.of(x, rank=len(self.x_shape)),
        )
        q_z_ = self.q_z_given_d_x(d, x)
        z_ = q_z_.rsample()
        # log p(x | z, d)
        loglik_x_target = self.p_x(target.of(z_, rank=1), target.of(d)).log_prob(
            target.of(x, rank=len(self.x_shape)),
        )
        # log p(y | z)
        loglik_y = self.p_y(z).log_prob(source.of(y))
        # KL[q(z | d, x, y) ‖ p(z)]
        kl_z = rt.kl(q_z, self.p_z())
        # KL[q(z | d, x) ‖ p(z)]
        kl_z_ = rt.kl(q_z_, self.p_z())
        # log p(y | z)
        log_q_y = self.p_y(source.of(z_, rank=1)).log_prob(source.of(y))
        return {
            "elbo: loglik(x)": (
                source.mean(loglik_x, among=rows)
                + target.mean(loglik_x_target, among=rows)
            ),
            "elbo: loglik(y)": source.mean(loglik_y, among=rows),
            "elbo: kl(z)": (
                source.mean(kl_z, among=rows) + target.mean(kl_z_, among=rows)
            ),
            "log q(y)": source.mean(log_q_y),
            "log q(y): prior": rt.log_prior(self.p_y_net, 7) / source.size,
        }

    def objective(self, terms: dict[str, Tensor], progress: Tensor) -> Tensor:
        """What training maximises."""
        weights = {
            # E_all[ELBO]
            "elbo: loglik(x)": 1,
            "elbo: loglik(y)": 1,
            "elbo: kl(z)": -1,
            # 200 · { E_labelled[log p(y | z)] − (1 / (2 · N_labelled)) · ‖W‖² }
            "log q(y)": 200,
            "log q(y): prior": 200,
        }
        return rt.weighted_sum(terms, weights)

    def elbo_labelled(self, batch: rt.Batch) -> Tensor:
        """The plain bound of each labelled row."""
        d = batch["d"]
        x = batch["x"]
        y = batch["y"]

        q_z = self.q_z_given_d_x_y(d, x, y)
        z = q_z.rsample()
        # log p(x | z, d)
        loglik_x = self.p_x(z, d).log_prob(x)
        # log p(y | z)
        loglik_y = self.p_y(z).log_prob(y)
        # KL[q(z | d, x, y) ‖ p(z)]
        kl_z = rt.kl(q_z, self.p_z())
        return loglik_x + loglik_y - kl_z

    def elbo_unlabelled(self, batch: rt.Batch) -> Tensor:
        """The plain bound of each unlabelled row."""
        d = batch["d"]
        x = batch["x"]

        q_z = self.q_z_given_d_x(d, x)
        z = q_z.rsample()
        # log p(x | z, d)
        loglik_x = self.p_x(z, d).log_prob(x)
        # KL[q(z | d, x) ‖ p(z)]
        kl_z = rt.kl(q_z, self.p_z())
        return loglik_x - kl_z

    def predict(self, batch: rt.Batch, draws: rt.Draws) -> dict[str, rt.Belief]:
        """Each label, averaged over the guide."""
        d = batch["d"]
        x = batch["x"]

        q_z = self.q_z_given_d_x(d, x)
        z = draws(q_z)
        return {
            "y": batch.belief(
                rt.expect(self.p_y(z).probs, draws.weight, dim=-3, rank=1),
            ),
        }

    def infer(self, batch: rt.Batch, draws: rt.Draws) -> dict[str, rt.Belief]:
        """Each other unknown, with the labels hidden."""
        d = batch["d"]
        x = batch["x"]

        q_z = self.q_z_given_d_x(d, x)
        mean_z = q_z.mean
        return {
            "z": batch.belief(mean_z, rt.squared_error(q_z, mean_z)),
        }
