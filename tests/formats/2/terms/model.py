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

    Guide: q(z | x)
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
            rt.MLP(4, act="silu"),
            inputs=[rt.Real(2)],
            outputs=[rt.Real(*x_shape), rt.Positive(*x_shape)],
        )
        self.p_y_net = rt.Network(
            rt.Linear(),
            inputs=[rt.Real(2)],
            outputs=[rt.Real(y_classes)],
        )
        self.q_z_net = rt.Network(
            rt.MLP(4, norm="layer", dropout=0.1, act="silu"),
            inputs=[rt.Real(*x_shape)],
            outputs=[rt.Real(2), rt.Positive(2, start=0.3)],
        )
        self.discriminator_d = rt.Network(
            rt.MLP(4, act="silu"),
            inputs=[rt.Real(2)],
            outputs=[rt.Real(d_classes)],
        )
        self.imbalance_y = rt.Imbalance(y_classes, slack=1, label="y")
        self.project_z = rt.Network(rt.Linear(2), inputs=[rt.Real(2)])

    def p_z(self) -> Distribution:
        """p(z)"""
        return dist.Normal(self.p_z_loc, self.p_z_scale).to_event(1)

    def p_x(self, z: Tensor) -> Distribution:
        """p(x | z)"""
        loc, scale = self.p_x_net(z)
        return dist.Normal(loc, scale).to_event(len(self.x_shape))

    def p_y(self, z: Tensor) -> Distribution:
        """p(y | z)"""
        logits = self.p_y_net(z)
        return rt.Categorical(logits=logits)

    def q_z(self, x: Tensor) -> Distribution:
        """q(z | x)"""
        loc, scale = self.q_z_net(x)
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
        shape = rt.plate_shape([x, d, y], size)
        rows = self.plates(shape, size)
        with rows:
            z = pyro.sample("z", self.p_z())
            pyro.sample("x", self.p_x(z), obs=x)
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
        shape = rt.plate_shape([x, d, y], size)
        rows = self.plates(shape, size)
        if has_data:
            with rows:
                pyro.sample("z", self.q_z(x))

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

        q_z = self.q_z(x)
        z = q_z.rsample()
        # log p(y | z)
        loglik_y = self.p_y(source.of(z, rank=1)).log_prob(source.of(y))
        # log p(x | z)
        loglik_x = self.p_x(z).log_prob(x)
        # KL[q(z | x) ‖ p(z)]
        kl_z = rt.kl(q_z, self.p_z())
        # log D(d | z)
        log_d_d = rt.class_score(self.discriminator_d(rt.scale_gradient(z, -0.1)), d)
        # KL[E_unlabelled[p(y | z)] ‖ shares]
        balance_y = self.imbalance_y(self.p_y(target.of(z, rank=1)).probs)
        contrast_z = rt.info_nce(self.project_z(z), d, temperature=1)
        return {
            "elbo: loglik(y)": source.mean(loglik_y, among=rows),
            "elbo: loglik(x)": rows.mean(loglik_x),
            "elbo: kl(z)": rows.mean(kl_z),
            "adversary(z → d)": rows.mean(log_d_d, evenly=True),
            "balance(y)": balance_y,
            "contrastive(z)": contrast_z,
        }

    def objective(self, terms: dict[str, Tensor], progress: Tensor) -> Tensor:
        """What training maximises."""
        weights = {
            # E_all[ELBO]
            "elbo: loglik(y)": 1,
            "elbo: loglik(x)": 1,
            "elbo: kl(z)": -1,
            # −0.1 · E_batch[log D(d | z)]
            "adversary(z → d)": -0.1,
            # −0.1 · KL[E_unlabelled[p(y | z)] ‖ shares]
            "balance(y)": -0.1,
            # −0.1 · E_all[log(s(z, z_same) / (s(z, z_same) + Σ_other s(z, z_other)))]
            "contrastive(z)": -0.1,
        }
        return rt.weighted_sum(terms, weights, adversarial=["adversary(z → d)"])

    def elbo_labelled(self, batch: rt.Batch) -> Tensor:
        """The plain bound of each labelled row."""
        x = batch["x"]
        y = batch["y"]

        q_z = self.q_z(x)
        z = q_z.rsample()
        # log p(y | z)
        loglik_y = self.p_y(z).log_prob(y)
        # log p(x | z)
        loglik_x = self.p_x(z).log_prob(x)
        # KL[q(z | x) ‖ p(z)]
        kl_z = rt.kl(q_z, self.p_z())
        return loglik_y + loglik_x - kl_z

    def elbo_unlabelled(self, batch: rt.Batch) -> Tensor:
        """The plain bound of each unlabelled row."""
        x = batch["x"]

        q_z = self.q_z(x)
        z = q_z.rsample()
        # log p(x | z)
        loglik_x = self.p_x(z).log_prob(x)
        # KL[q(z | x) ‖ p(z)]
        kl_z = rt.kl(q_z, self.p_z())
        return loglik_x - kl_z

    def predict(self, batch: rt.Batch, draws: rt.Draws) -> dict[str, rt.Belief]:
        """Each label, averaged over the guide."""
        x = batch["x"]

        q_z = self.q_z(x)
        z = draws(q_z)
        return {
            "y": batch.belief(
                rt.expect(self.p_y(z).probs, draws.weight, dim=-3, rank=1),
            ),
        }

    def infer(self, batch: rt.Batch, draws: rt.Draws) -> dict[str, rt.Belief]:
        """Each other unknown, with the labels hidden."""
        x = batch["x"]

        q_z = self.q_z(x)
        mean_z = q_z.mean
        return {
            "z": batch.belief(mean_z, rt.squared_error(q_z, mean_z)),
        }
