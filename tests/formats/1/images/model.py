"""VDAT, compiled by pgmuda."""

import pyro
import pyro.distributions as dist
import torch
from pyro.distributions import Distribution
from torch import Tensor, nn

# isort: split
from pgmuda import runtime as rt


class VDAT(nn.Module):
    """Model: p(y) p(h | y) p(z | d) p(x | h, z)

    Guide: q(y | x) q(h | x, y) q(z | x, d)
    """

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
        self.p_y_table = rt.Table(outputs=[rt.Real(y_classes)])
        self.p_h_table = rt.Table(y_classes, outputs=[rt.Real(2), rt.Cholesky(2)])
        self.p_z_table = rt.Table(d_classes, outputs=[rt.Real(2), rt.Cholesky(2)])
        self.p_x_scale = rt.constant(1, *x_shape)
        self.p_x_net = rt.Network(
            rt.Deconv(8, 4, 2, 1, norm="domain", out="sigmoid"),
            inputs=[rt.Real(2), rt.Real(2)],
            outputs=[rt.Real(*x_shape)],
            domains=d_classes,
        )
        self.q_y_net = rt.Network(
            rt.Conv(1, 2, 4, 8, norm="domain"),
            rt.MLP(16, 8, act="leaky_relu"),
            inputs=[rt.Real(*x_shape)],
            outputs=[rt.Real(y_classes)],
            domains=d_classes,
        )
        self.q_h_net = rt.Network(
            rt.Conv(1, 2, 4, 8, norm="domain"),
            inputs=[rt.Real(*x_shape), rt.Classes(y_classes)],
            outputs=[rt.Real(2), rt.Cholesky(2)],
            domains=d_classes,
        )
        self.q_z_net = rt.Network(
            rt.Conv(1, 2, 4, 8, norm="domain"),
            inputs=[rt.Real(*x_shape), rt.Classes(d_classes)],
            outputs=[rt.Real(2), rt.Cholesky(2)],
            domains=d_classes,
        )

    def p_y(self) -> Distribution:
        """p(y)"""
        logits = self.p_y_table()
        return rt.Categorical(logits=logits)

    def p_h(self, y: Tensor) -> Distribution:
        """p(h | y)"""
        loc, scale_tril = self.p_h_table(y)
        return rt.FullNormal(loc, scale_tril)

    def p_z(self, d: Tensor) -> Distribution:
        """p(z | d)"""
        loc, scale_tril = self.p_z_table(d)
        return rt.FullNormal(loc, scale_tril)

    def p_x(self, h: Tensor, z: Tensor, d: Tensor) -> Distribution:
        """p(x | h, z)"""
        loc = self.p_x_net(h, z, domain=d)
        return dist.Normal(loc, self.p_x_scale).to_event(len(self.x_shape))

    def q_y(self, x: Tensor, d: Tensor) -> Distribution:
        """q(y | x)"""
        logits = self.q_y_net(x, domain=d)
        return rt.Categorical(logits=logits)

    def q_h(self, x: Tensor, y: Tensor, d: Tensor) -> Distribution:
        """q(h | x, y)"""
        loc, scale_tril = self.q_h_net(x, y, domain=d)
        return rt.FullNormal(loc, scale_tril)

    def q_z(self, x: Tensor, d: Tensor) -> Distribution:
        """q(z | x, d)"""
        loc, scale_tril = self.q_z_net(x, d, domain=d)
        return rt.FullNormal(loc, scale_tril)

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
        rows = self.plates(x.shape[:1], size)
        with rows:
            y = pyro.sample("y", self.p_y(), obs=y)
            h = pyro.sample("h", self.p_h(y))
            z = pyro.sample("z", self.p_z(d))
            pyro.sample("x", self.p_x(h, z, d), obs=x)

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
        with rows:
            if not has_y:
                y = pyro.sample("y", self.q_y(x, d), infer={"enumerate": "parallel"})
            pyro.sample("h", self.q_h(x, y, d))
            pyro.sample("z", self.q_z(x, d))

    def terms(self, batch: rt.Batch) -> dict[str, Tensor]:
        """Each part of the objective, unweighted.

        Tensors are (*branches, blocks, rows, ...), with a branch dim for each
        discrete variable that is summed out.
        """
        x = batch["x"]
        d = batch["d"]
        y = batch["y"]
        source = batch.rows("source")
        target = batch.rows("target")

        q_y = self.q_y(x, d)
        every_y = rt.every_class(q_y, dim=-3)
        q_h = self.q_h(x, every_y, d)
        h = q_h.rsample()
        q_z = self.q_z(x, d)
        z = q_z.rsample()
        # log p(x | h, z)
        loglik_x = self.p_x(h, z, d).log_prob(x)
        # log p(y)
        loglik_y = self.p_y().log_prob(source.of(y))
        # KL[q(h | x, y) ‖ p(h | y)]
        kl_h = rt.kl(q_h, self.p_h(every_y))
        # KL[q(z | x, d) ‖ p(z | d)]
        kl_z = rt.kl(q_z, self.p_z(d))
        mean_kl_z = source.mean(kl_z)
        y_weight = rt.class_weights(q_y, dim=-3)
        expected_loglik_x = rt.expect(loglik_x, y_weight, dim=-3)
        # KL[q(y | x) ‖ p(y)]
        kl_y = rt.kl(q_y, self.p_y())
        expected_kl_h = rt.expect(kl_h, y_weight, dim=-3)
        return {
            "elbo(source): loglik(x)": source.mean(
                rt.pick(source.of(loglik_x), source.of(y), dim=-3),
            ),
            "elbo(source): loglik(y)": source.mean(loglik_y),
            "elbo(source): kl(h)": source.mean(
                rt.pick(source.of(kl_h), source.of(y), dim=-3),
            ),
            "elbo(source): kl(z)": mean_kl_z,
            "elbo(source, hide = y): loglik(x)": source.mean(expected_loglik_x),
            "elbo(source, hide = y): kl(y)": source.mean(kl_y),
            "elbo(source, hide = y): kl(h)": source.mean(expected_kl_h),
            "elbo(source, hide = y): kl(z)": mean_kl_z,
            "elbo(target): loglik(x)": target.mean(expected_loglik_x),
            "elbo(target): kl(y)": target.mean(kl_y),
            "elbo(target): kl(h)": target.mean(expected_kl_h),
            "elbo(target): kl(z)": target.mean(kl_z),
        }

    def prior_terms(self, batch: rt.Batch) -> dict[str, Tensor]:
        """Only the parts that depend on the priors' parameters."""
        y = batch["y"]
        x = batch["x"]
        d = batch["d"]
        source = batch.rows("source")
        target = batch.rows("target")

        # log p(y)
        loglik_y = self.p_y().log_prob(source.of(y))
        q_y = self.q_y(x, d)
        every_y = rt.every_class(q_y, dim=-3)
        q_h = self.q_h(x, every_y, d)
        # KL[q(h | x, y) ‖ p(h | y)]
        kl_h = rt.kl(q_h, self.p_h(every_y))
        q_z = self.q_z(x, d)
        # KL[q(z | x, d) ‖ p(z | d)]
        kl_z = rt.kl(q_z, self.p_z(d))
        mean_kl_z = source.mean(kl_z)
        # KL[q(y | x) ‖ p(y)]
        kl_y = rt.kl(q_y, self.p_y())
        y_weight = rt.class_weights(q_y, dim=-3)
        expected_kl_h = rt.expect(kl_h, y_weight, dim=-3)
        return {
            "elbo(source): loglik(y)": source.mean(loglik_y),
            "elbo(source): kl(h)": source.mean(
                rt.pick(source.of(kl_h), source.of(y), dim=-3),
            ),
            "elbo(source): kl(z)": mean_kl_z,
            "elbo(source, hide = y): kl(y)": source.mean(kl_y),
            "elbo(source, hide = y): kl(h)": source.mean(expected_kl_h),
            "elbo(source, hide = y): kl(z)": mean_kl_z,
            "elbo(target): kl(y)": target.mean(kl_y),
            "elbo(target): kl(h)": target.mean(expected_kl_h),
            "elbo(target): kl(z)": target.mean(kl_z),
        }

    def objective(self, terms: dict[str, Tensor], progress: Tensor) -> Tensor:
        """What training maximises."""
        weights = {
            # γs / 2 · E_source[ELBO(x, y, d)]
            "elbo(source): loglik(x)": 0.25,
            "elbo(source): loglik(y)": 0.25,
            "elbo(source): kl(h)": -0.25,
            "elbo(source): kl(z)": -0.25,
            # γs / 2 · E_source[ELBO(x, d)]
            "elbo(source, hide = y): loglik(x)": 0.25,
            "elbo(source, hide = y): kl(y)": -0.25,
            "elbo(source, hide = y): kl(h)": -0.25,
            "elbo(source, hide = y): kl(z)": -0.25,
            # γt · E_target[ELBO(x, d)]
            "elbo(target): loglik(x)": 0.5,
            "elbo(target): kl(y)": -0.5,
            "elbo(target): kl(h)": -0.5,
            "elbo(target): kl(z)": -0.5,
        }
        return rt.weighted_sum(terms, weights)

    def priors(self) -> list[nn.Module]:
        """The modules that the `priors` phase trains."""
        return [self.p_y_table, self.p_h_table, self.p_z_table]

    def elbo_labelled(self, batch: rt.Batch) -> Tensor:
        """The plain bound of each labelled row."""
        x = batch["x"]
        y = batch["y"]
        d = batch["d"]

        q_h = self.q_h(x, y, d)
        h = q_h.rsample()
        q_z = self.q_z(x, d)
        z = q_z.rsample()
        # log p(x | h, z)
        loglik_x = self.p_x(h, z, d).log_prob(x)
        # log p(y)
        loglik_y = self.p_y().log_prob(y)
        # KL[q(h | x, y) ‖ p(h | y)]
        kl_h = rt.kl(q_h, self.p_h(y))
        # KL[q(z | x, d) ‖ p(z | d)]
        kl_z = rt.kl(q_z, self.p_z(d))
        return loglik_x + loglik_y - kl_h - kl_z

    def elbo_unlabelled(self, batch: rt.Batch) -> Tensor:
        """The plain bound of each unlabelled row."""
        x = batch["x"]
        d = batch["d"]

        q_y = self.q_y(x, d)
        every_y = rt.every_class(q_y, dim=-3)
        q_h = self.q_h(x, every_y, d)
        h = q_h.rsample()
        q_z = self.q_z(x, d)
        z = q_z.rsample()
        # log p(x | h, z)
        loglik_x = self.p_x(h, z, d).log_prob(x)
        y_weight = rt.class_weights(q_y, dim=-3)
        # KL[q(y | x) ‖ p(y)]
        kl_y = rt.kl(q_y, self.p_y())
        # KL[q(h | x, y) ‖ p(h | y)]
        kl_h = rt.kl(q_h, self.p_h(every_y))
        # KL[q(z | x, d) ‖ p(z | d)]
        kl_z = rt.kl(q_z, self.p_z(d))
        return (
            rt.expect(loglik_x, y_weight, dim=-3)
            - kl_y
            - rt.expect(kl_h, y_weight, dim=-3)
            - kl_z
        )

    def predict(self, batch: rt.Batch, draws: rt.Draws) -> dict[str, rt.Belief]:
        """Each label, averaged over the guide."""
        x = batch["x"]
        d = batch["d"]

        q_y = self.q_y(x, d)
        return {
            "y": batch.belief(q_y.probs),
        }

    def infer(self, batch: rt.Batch, draws: rt.Draws) -> dict[str, rt.Belief]:
        """Each other unknown, with the labels hidden."""
        x = batch["x"]
        d = batch["d"]

        q_y = self.q_y(x, d)
        every_y = rt.every_class(q_y, dim=-4)
        q_h = self.q_h(x, every_y, d)
        y_weight = rt.class_weights(q_y, dim=-4)
        mean_h = rt.expect(q_h.mean, y_weight, dim=-4, rank=1)
        q_z = self.q_z(x, d)
        mean_z = q_z.mean
        return {
            "h": batch.belief(
                mean_h,
                rt.expect(rt.squared_error(q_h, mean_h), y_weight, dim=-4, rank=1),
            ),
            "z": batch.belief(mean_z, rt.squared_error(q_z, mean_z)),
        }
