"""model, compiled by pgmuda."""

import pyro
import pyro.distributions as dist
import torch
from pyro.distributions import Distribution
from torch import Tensor, nn

# isort: split
from pgmuda import runtime as rt


class Model(nn.Module):
    """Model: p(z) p(x | z) p(y | z)

    Guide: q(z | x) q(z | x, y)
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
            rt.MLP(4, norm="domain"),
            inputs=[rt.Real(2)],
            outputs=[rt.Real(*x_shape), rt.Positive(*x_shape)],
            domains=d_classes,
        )
        self.p_y_net = rt.Network(
            rt.Linear(),
            inputs=[rt.Real(2)],
            outputs=[rt.Real(y_classes)],
        )
        self.q_z_given_x_net = rt.Network(
            rt.MLP(64, 64, skip=True),
            inputs=[rt.Real(*x_shape)],
            outputs=[rt.Real(2), rt.Positive(2, start=0.3)],
        )
        self.q_z_given_x_y_net = rt.Network(
            rt.MLP(64, 64, skip=True),
            inputs=[rt.Real(*x_shape), rt.Classes(y_classes)],
            outputs=[rt.Real(2), rt.Positive(2, start=0.3)],
        )

    def p_z(self) -> Distribution:
        """p(z)"""
        return dist.Normal(self.p_z_loc, self.p_z_scale).to_event(1)

    def p_x(self, z: Tensor, d: Tensor) -> Distribution:
        """p(x | z)"""
        loc, scale = self.p_x_net(z, domain=d)
        return dist.Normal(loc, scale).to_event(len(self.x_shape))

    def p_y(self, z: Tensor) -> Distribution:
        """p(y | z)"""
        logits = self.p_y_net(z)
        return rt.Categorical(logits=logits)

    def q_z_given_x(self, x: Tensor) -> Distribution:
        """q(z | x)"""
        loc, scale = self.q_z_given_x_net(x)
        return dist.Normal(loc, scale).to_event(1)

    def q_z_given_x_y(self, x: Tensor, y: Tensor) -> Distribution:
        """q(z | x, y)"""
        loc, scale = self.q_z_given_x_y_net(x, y)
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
        x: Tensor,
        d: Tensor,
        y: Tensor | None = None,
        size: int | None = None,
    ) -> None:
        """The generative model.

        Tensors are (rows, ...), and `size` is the number of rows in the whole
        data. Leave out a label that is unknown.
        """
        rt.expose(self)
        has_y = y is not None
        rows = self.plates(x.shape[:1], size)
        with rows:
            z = pyro.sample("z", self.p_z())
            pyro.sample("x", self.p_x(z, d), obs=x)
            if has_y:
                pyro.sample("y", self.p_y(z), obs=y)
            else:
                rt.simulate("y", self.p_y(z))

    def guide(
        self,
        x: Tensor,
        d: Tensor,
        y: Tensor | None = None,
        size: int | None = None,
    ) -> None:
        """The guide. It takes the same arguments as `model`."""
        rt.expose(self)
        has_y = y is not None
        rows = self.plates(x.shape[:1], size)
        if has_y:
            with rows:
                pyro.sample("z", self.q_z_given_x_y(x, y))
        elif not has_y:
            with rows:
                pyro.sample("z", self.q_z_given_x(x))

    def terms(self, batch: rt.Batch) -> dict[str, Tensor]:
        """Each part of the objective, unweighted.

        Tensors are (*branches, blocks, rows, ...), with a branch dim for each
        discrete variable that is summed out.
        """
        x = batch["x"]
        y = batch["y"]
        d = batch["d"]
        source = batch.rows("source")
        rows = batch.rows("source", "target")
        target = batch.rows("target")

        q_z = self.q_z_given_x_y(source.of(x, rank=len(self.x_shape)), source.of(y))
        z = q_z.rsample()
        # log p(y | z)
        loglik_y = self.p_y(z).log_prob(source.of(y))
        # log p(x | z)
        loglik_x = self.p_x(z, source.of(d)).log_prob(
            source.of(x, rank=len(self.x_shape)),
        )
        q_z_ = self.q_z_given_x(x)
        z_ = q_z_.rsample()
        # log p(x | z)
        loglik_x_target = self.p_x(target.of(z_, rank=1), target.of(d)).log_prob(
            target.of(x, rank=len(self.x_shape)),
        )
        # KL[q(z | x, y) ‖ p(z)]
        kl_z = rt.kl(q_z, self.p_z())
        # KL[q(z | x) ‖ p(z)]
        kl_z_ = rt.kl(q_z_, self.p_z())
        # log p(y | z)
        log_q_y = self.p_y(source.of(z_, rank=1)).log_prob(source.of(y))
        return {
            "elbo: loglik(y)": source.mean(loglik_y, among=rows),
            "elbo: loglik(x)": (
                source.mean(loglik_x, among=rows)
                + target.mean(loglik_x_target, among=rows)
            ),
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
            "elbo: loglik(y)": 1,
            "elbo: loglik(x)": 1,
            "elbo: kl(z)": -1,
            # 200 · E_labelled[log p(y | z)]
            "log q(y)": 200,
            "log q(y): prior": 200,
        }
        return rt.weighted_sum(terms, weights)

    def elbo_labelled(self, batch: rt.Batch) -> Tensor:
        """The plain bound of each labelled row."""
        x = batch["x"]
        y = batch["y"]
        d = batch["d"]

        q_z = self.q_z_given_x_y(x, y)
        z = q_z.rsample()
        # log p(y | z)
        loglik_y = self.p_y(z).log_prob(y)
        # log p(x | z)
        loglik_x = self.p_x(z, d).log_prob(x)
        # KL[q(z | x, y) ‖ p(z)]
        kl_z = rt.kl(q_z, self.p_z())
        return loglik_y + loglik_x - kl_z

    def elbo_unlabelled(self, batch: rt.Batch) -> Tensor:
        """The plain bound of each unlabelled row."""
        x = batch["x"]
        d = batch["d"]

        q_z = self.q_z_given_x(x)
        z = q_z.rsample()
        # log p(x | z)
        loglik_x = self.p_x(z, d).log_prob(x)
        # KL[q(z | x) ‖ p(z)]
        kl_z = rt.kl(q_z, self.p_z())
        return loglik_x - kl_z

    def predict(self, batch: rt.Batch, draws: rt.Draws) -> dict[str, rt.Belief]:
        """Each label, averaged over the guide."""
        x = batch["x"]

        q_z = self.q_z_given_x(x)
        z = draws(q_z)
        return {
            "y": batch.belief(
                rt.expect(self.p_y(z).probs, draws.weight, dim=-3, rank=1),
            ),
        }

    def infer(self, batch: rt.Batch, draws: rt.Draws) -> dict[str, rt.Belief]:
        """Each other unknown, with the labels hidden."""
        x = batch["x"]

        q_z = self.q_z_given_x(x)
        mean_z = q_z.mean
        return {
            "z": batch.belief(mean_z, rt.squared_error(q_z, mean_z)),
        }
