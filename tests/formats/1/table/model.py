"""model, compiled by pgmuda."""

import pyro
import pyro.distributions as dist
import torch
from pyro.distributions import Distribution
from torch import Tensor, nn

# isort: split
from pgmuda import runtime as rt


class Model(nn.Module):
    """Model: p(y) p(h | y) p(z | d) p(x | h, z)

    Guide: q(y | d, x) q(h | x, y) q(z | x, d)
    """

    streams = ("source", "target")

    def __init__(
        self,
        y_classes: int,
        d_classes: int,
        x_shape: tuple[int, ...],
    ) -> None:
        """The arguments are the sizes that the data settles."""
        super().__init__()
        self.y_classes = y_classes
        self.d_classes = d_classes
        self.x_shape = x_shape
        self.p_y_table = rt.Table(outputs=[rt.Real(y_classes)])
        self.p_h_table = rt.Table(y_classes, outputs=[rt.Real(2), rt.Positive(2)])
        self.p_z_table = rt.Table(d_classes, outputs=[rt.Real(2), rt.Positive(2)])
        self.p_x_net = rt.Network(
            rt.MLP(4),
            inputs=[rt.Real(2), rt.Real(2)],
            outputs=[rt.Real(*x_shape), rt.Positive(*x_shape)],
        )
        self.q_y_recenter = rt.Recenter("x", *x_shape, domains=d_classes)
        self.q_y_net = rt.Network(
            rt.MLP(64, 64, skip=True),
            inputs=[rt.Real(*x_shape)],
            outputs=[rt.Real(y_classes)],
        )
        self.q_h_net = rt.Network(
            rt.Linear(),
            inputs=[rt.Real(*x_shape), rt.Classes(y_classes)],
            outputs=[rt.Real(2), rt.Positive(2, start=0.3)],
        )
        self.q_z_net = rt.Network(
            rt.Linear(),
            inputs=[rt.Real(*x_shape), rt.Classes(d_classes)],
            outputs=[rt.Real(2), rt.Positive(2, start=0.3)],
        )

    def p_y(self) -> Distribution:
        """p(y)"""
        logits = self.p_y_table()
        return rt.Categorical(logits=logits)

    def p_h(self, y: Tensor) -> Distribution:
        """p(h | y)"""
        loc, scale = self.p_h_table(y)
        return dist.Normal(loc, scale).to_event(1)

    def p_z(self, d: Tensor) -> Distribution:
        """p(z | d)"""
        loc, scale = self.p_z_table(d)
        return dist.Normal(loc, scale).to_event(1)

    def p_x(self, h: Tensor, z: Tensor) -> Distribution:
        """p(x | h, z)"""
        loc, scale = self.p_x_net(h, z)
        return dist.Normal(loc, scale).to_event(len(self.x_shape))

    def q_y(self, d: Tensor, x: Tensor) -> Distribution:
        """q(y | d, x)"""
        logits = self.q_y_net(self.q_y_recenter(x, d))
        return rt.Categorical(logits=logits)

    def q_h(self, x: Tensor, y: Tensor) -> Distribution:
        """q(h | x, y)"""
        loc, scale = self.q_h_net(x, y)
        return dist.Normal(loc, scale).to_event(1)

    def q_z(self, x: Tensor, d: Tensor) -> Distribution:
        """q(z | x, d)"""
        loc, scale = self.q_z_net(x, d)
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
        rows = self.plates(x.shape[:1], size)
        with rows:
            y = pyro.sample("y", self.p_y(), obs=y)
            h = pyro.sample("h", self.p_h(y))
            z = pyro.sample("z", self.p_z(d))
            pyro.sample("x", self.p_x(h, z), obs=x)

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
                y = pyro.sample("y", self.q_y(d, x), infer={"enumerate": "parallel"})
            pyro.sample("h", self.q_h(x, y))
            pyro.sample("z", self.q_z(x, d))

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

        q_h = self.q_h(source.of(x, rank=len(self.x_shape)), source.of(y))
        h = q_h.rsample()
        q_z = self.q_z(x, d)
        z = q_z.rsample()
        # log p(x | h, z)
        loglik_x = self.p_x(h, source.of(z, rank=1)).log_prob(
            source.of(x, rank=len(self.x_shape)),
        )
        q_y = self.q_y(d, x)
        every_y = rt.every_class(q_y, dim=-3)
        q_h_target = self.q_h(target.of(x, rank=len(self.x_shape)), every_y)
        h_target = q_h_target.rsample()
        # log p(x | h, z)
        loglik_x_target = self.p_x(h_target, target.of(z, rank=1)).log_prob(
            target.of(x, rank=len(self.x_shape)),
        )
        y_weight = rt.class_weights(q_y, dim=-3)
        # log p(y)
        loglik_y = self.p_y().log_prob(source.of(y))
        # KL[q(h | x, y) ‖ p(h | y)]
        kl_h = rt.kl(q_h, self.p_h(source.of(y)))
        # KL[q(h | x, y) ‖ p(h | y)]
        kl_h_target = rt.kl(q_h_target, self.p_h(every_y))
        # KL[q(z | x, d) ‖ p(z | d)]
        kl_z = rt.kl(q_z, self.p_z(d))
        # KL[q(y | d, x) ‖ p(y)]
        kl_y = rt.kl(q_y, self.p_y())
        # log q(y | d, x)
        log_q_y = q_y.log_prob(y)
        return {
            "elbo: loglik(x)": (
                source.mean(loglik_x, among=rows)
                + target.mean(
                    rt.expect(loglik_x_target, target.of(y_weight), dim=-3),
                    among=rows,
                )
            ),
            "elbo: loglik(y)": source.mean(loglik_y, among=rows),
            "elbo: kl(h)": (
                source.mean(kl_h, among=rows)
                + target.mean(
                    rt.expect(kl_h_target, target.of(y_weight), dim=-3),
                    among=rows,
                )
            ),
            "elbo: kl(z)": rows.mean(kl_z),
            "elbo: kl(y)": target.mean(kl_y, among=rows),
            "log q(y)": source.mean(log_q_y),
            "log q(y): prior": rt.log_prior(self.q_y_net, 7) / source.size,
        }

    def objective(self, terms: dict[str, Tensor], progress: Tensor) -> Tensor:
        """What training maximises."""
        weights = {
            # E_all[ELBO]
            "elbo: loglik(x)": 1,
            "elbo: loglik(y)": 1,
            "elbo: kl(h)": -1,
            "elbo: kl(z)": -1,
            "elbo: kl(y)": -1,
            # 200 · E_labelled[log q(y | d, x)]
            "log q(y)": 200,
            "log q(y): prior": 200,
        }
        return rt.weighted_sum(terms, weights)

    def elbo_labelled(self, batch: rt.Batch) -> Tensor:
        """The plain bound of each labelled row."""
        x = batch["x"]
        y = batch["y"]
        d = batch["d"]

        q_h = self.q_h(x, y)
        h = q_h.rsample()
        q_z = self.q_z(x, d)
        z = q_z.rsample()
        # log p(x | h, z)
        loglik_x = self.p_x(h, z).log_prob(x)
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

        q_y = self.q_y(d, x)
        every_y = rt.every_class(q_y, dim=-3)
        q_h = self.q_h(x, every_y)
        h = q_h.rsample()
        q_z = self.q_z(x, d)
        z = q_z.rsample()
        # log p(x | h, z)
        loglik_x = self.p_x(h, z).log_prob(x)
        y_weight = rt.class_weights(q_y, dim=-3)
        # KL[q(y | d, x) ‖ p(y)]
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
        d = batch["d"]
        x = batch["x"]

        q_y = self.q_y(d, x)
        return {
            "y": batch.belief(q_y.probs),
        }

    def infer(self, batch: rt.Batch, draws: rt.Draws) -> dict[str, rt.Belief]:
        """Each other unknown, with the labels hidden."""
        x = batch["x"]
        d = batch["d"]

        q_y = self.q_y(d, x)
        every_y = rt.every_class(q_y, dim=-4)
        q_h = self.q_h(x, every_y)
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
