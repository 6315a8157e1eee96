"""model, compiled by pgmuda."""

import pyro
import pyro.distributions as dist
import torch
from pyro.distributions import Distribution
from torch import Tensor, nn

# isort: split
from pgmuda import runtime as rt


class Model(nn.Module):
    """Model: p(c) p(z | c) p(y | z) p(cost | z) p(s) p(x | m, s, d)

    Guide: q(y | x) q(cost | x, y) q(z | y, cost, d, x) q(s | x, z) q(c | z)
    """

    streams = ("source", "target")

    def __init__(
        self,
        y_classes: int,
        cost_shape: tuple[int, ...],
        d_classes: int,
        x_shape: tuple[int, ...],
    ) -> None:
        """The arguments are the sizes that the data settles."""
        super().__init__()
        self.y_classes = y_classes
        self.cost_shape = cost_shape
        self.d_classes = d_classes
        self.x_shape = x_shape
        self.m_mix = rt.Network(
            rt.MLP(4, norm="domain", act="silu"),
            rt.Linear(2),
            inputs=[rt.Real(2)],
            domains=d_classes,
        )
        self.p_c_table = rt.Table(outputs=[rt.Real(2)])
        self.p_z_table = rt.Table(2, outputs=[rt.Real(2), rt.Positive(2)], spread=1.0)
        self.p_y_net = rt.Network(
            rt.Linear(),
            inputs=[rt.Real(2)],
            outputs=[rt.Real(y_classes)],
        )
        self.p_cost_net = rt.Network(
            rt.MLP(3, act="tanh"),
            inputs=[rt.Real(2)],
            outputs=[rt.Real(*cost_shape), rt.Positive(*cost_shape)],
        )
        self.p_s_loc = rt.constant(0, 1)
        self.p_s_scale = rt.constant(1, 1)
        self.p_x_scale = rt.Table(outputs=[rt.Positive(*x_shape)], far=True)
        self.p_x_net = rt.Network(
            rt.MLP(4, norm="domain", act="silu"),
            inputs=[rt.Real(2), rt.Positive(1)],
            outputs=[rt.Real(*x_shape)],
            domains=d_classes,
            far=True,
        )
        self.q_y_net = rt.Network(
            rt.MLP(4, act="silu"),
            inputs=[rt.Real(*x_shape)],
            outputs=[rt.Real(y_classes)],
        )
        self.q_cost_net = rt.Network(
            rt.Linear(),
            inputs=[rt.Real(*x_shape), rt.Classes(y_classes)],
            outputs=[rt.Real(*cost_shape), rt.Positive(*cost_shape, start=0.3)],
        )
        self.q_z_net = rt.Network(
            rt.MLP(64, 64, skip=True, act="silu"),
            inputs=[
                rt.Classes(y_classes),
                rt.Real(*cost_shape),
                rt.Classes(d_classes),
                rt.Real(*x_shape),
            ],
            outputs=[rt.Real(2), rt.Positive(2, start=0.3)],
        )
        self.q_s_net = rt.Network(
            rt.Linear(),
            inputs=[rt.Real(*x_shape), rt.Real(2)],
            outputs=[rt.Real(1), rt.Positive(1, start=0.3)],
        )

    def compute_m(self, z: Tensor, d: Tensor) -> Tensor:
        """m := mix(z)"""
        return self.m_mix(z, domain=d)

    def p_c(self) -> Distribution:
        """p(c)"""
        logits = self.p_c_table()
        return rt.Categorical(logits=logits)

    def p_z(self, c: Tensor) -> Distribution:
        """p(z | c)"""
        loc, scale = self.p_z_table(c)
        return dist.Normal(loc, scale).to_event(1)

    def p_y(self, z: Tensor) -> Distribution:
        """p(y | z)"""
        logits = self.p_y_net(z)
        return rt.Categorical(logits=logits)

    def p_cost(self, z: Tensor) -> Distribution:
        """p(cost | z)"""
        loc, scale = self.p_cost_net(z)
        return dist.Normal(loc, scale).to_event(len(self.cost_shape))

    def p_s(self) -> Distribution:
        """p(s)"""
        return dist.LogNormal(self.p_s_loc, self.p_s_scale).to_event(1)

    def p_x(self, m: Tensor, s: Tensor, d: Tensor) -> Distribution:
        """p(x | m, s, d)"""
        loc = self.p_x_net(m, s, domain=d)
        return dist.Normal(loc, s + self.p_x_scale()).to_event(len(self.x_shape))

    def q_y(self, x: Tensor) -> Distribution:
        """q(y | x)"""
        logits = self.q_y_net(x)
        return rt.Categorical(logits=logits)

    def q_cost(self, x: Tensor, y: Tensor) -> Distribution:
        """q(cost | x, y)"""
        loc, scale = self.q_cost_net(x, y)
        return dist.Normal(loc, scale).to_event(len(self.cost_shape))

    def q_z(self, y: Tensor, cost: Tensor, d: Tensor, x: Tensor) -> Distribution:
        """q(z | y, cost, d, x)"""
        loc, scale = self.q_z_net(y, cost, d, x)
        return dist.Normal(loc, scale).to_event(1)

    def q_s(self, x: Tensor, z: Tensor) -> Distribution:
        """q(s | x, z)"""
        loc, scale = self.q_s_net(x, z)
        return dist.LogNormal(loc, scale).to_event(1)

    def q_c(self, z: Tensor) -> Distribution:
        """q(c | z)"""
        prior = self.p_c()
        c = rt.every_class_beyond(prior, (z, 1))
        logits = prior.log_prob(c)
        logits = logits + self.p_z(c).log_prob(z)
        return rt.Categorical(logits=logits.movedim(0, -1))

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
        cost: Tensor | None = None,
        size: int | None = None,
    ) -> None:
        """The generative model.

        Tensors are (rows, ...), and `size` is the number of rows in the whole
        data. What is left out is drawn: an unknown label, or all data for the
        prior predictive.
        """
        rt.expose(self)
        shape = rt.plate_shape([x, d, y, cost], size or 2)
        rows = self.plates(shape, size)
        with rows:
            if d is None:
                d = rt.any_domain(self, "d", self.d_classes, [x])
            c = pyro.sample("c", self.p_c())
            z = pyro.sample("z", self.p_z(c))
            pyro.sample("y", rt.Upstream(self.p_y(z).logits, plates=1), obs=y)
            pyro.sample("cost", self.p_cost(z), obs=cost)
            s = pyro.sample("s", self.p_s())
            m = self.compute_m(z, d)
            pyro.sample("x", self.p_x(m, s, d), obs=x)

    def guide(
        self,
        x: Tensor | None = None,
        d: Tensor | None = None,
        y: Tensor | None = None,
        cost: Tensor | None = None,
        size: int | None = None,
    ) -> None:
        """The guide. It takes the same arguments as `model`.

        Without data it draws only what rows share, for the posterior predictive.
        """
        rt.expose(self)
        has_data = rt.are_given(x=x)
        has_y = y is not None
        has_cost = cost is not None
        shape = rt.plate_shape([x, d, y, cost], size or 2)
        rows = self.plates(shape, size)
        if has_data:
            rt.require(d=d)
            with rows:
                if not has_y:
                    y = pyro.sample("y", self.q_y(x), infer={"enumerate": "parallel"})
                if not has_cost:
                    cost = pyro.sample("cost", self.q_cost(x, y))
                z = pyro.sample("z", self.q_z(y, cost, d, x))
                pyro.sample("s", self.q_s(x, z))
                pyro.sample("c", self.q_c(z), infer={"enumerate": "parallel"})

    def terms(self, batch: rt.Batch) -> dict[str, Tensor]:
        """Each part of the objective, unweighted.

        Tensors are (*branches, blocks, rows, ...), with a branch dim for each
        discrete variable that is summed out.
        """
        y = batch["y"]
        cost = batch["cost"]
        d = batch["d"]
        x = batch["x"]
        source = batch.rows("source")
        rows = batch.rows("source", "target")
        target = batch.rows("target")

        q_z = self.q_z(
            source.of(y),
            source.of(cost, rank=len(self.cost_shape)),
            source.of(d),
            source.of(x, rank=len(self.x_shape)),
        )
        z = q_z.rsample()
        m = self.compute_m(z, source.of(d))
        q_s = self.q_s(source.of(x, rank=len(self.x_shape)), z)
        s = q_s.rsample()
        # log p(x | m, s, d)
        loglik_x = self.p_x(m, s, source.of(d)).log_prob(
            source.of(x, rank=len(self.x_shape)),
        )
        q_y = self.q_y(x)
        every_y = rt.every_class(q_y, dim=-4)
        q_cost = self.q_cost(target.of(x, rank=len(self.x_shape)), every_y)
        cost_target = q_cost.rsample()
        q_z_target = self.q_z(
            every_y,
            cost_target,
            target.of(d),
            target.of(x, rank=len(self.x_shape)),
        )
        z_target = q_z_target.rsample()
        m_target = self.compute_m(z_target, target.of(d))
        q_s_target = self.q_s(target.of(x, rank=len(self.x_shape)), z_target)
        s_target = q_s_target.rsample()
        # log p(x | m, s, d)
        loglik_x_target = self.p_x(m_target, s_target, target.of(d)).log_prob(
            target.of(x, rank=len(self.x_shape)),
        )
        y_weight = rt.class_weights(q_y, dim=-4)
        # log p(cost | z)
        loglik_cost = self.p_cost(z).log_prob(
            source.of(cost, rank=len(self.cost_shape)),
        )
        # log p(cost | z)
        loglik_cost_target = self.p_cost(z_target).log_prob(cost_target)
        # log p(y | z)
        loglik_y = self.p_y(z).log_prob(source.of(y))
        # log p(y | z)
        loglik_y_target = self.p_y(z_target).log_prob(every_y)
        q_c = self.q_c(z)
        every_c = rt.every_class(q_c, dim=-3)
        # log p(z | c)
        loglik_z = self.p_z(every_c).log_prob(z)
        c_weight = rt.class_weights(q_c, dim=-3)
        q_c_target = self.q_c(z_target)
        every_c_ = rt.every_class(q_c_target, dim=-3)
        # log p(z | c)
        loglik_z_target = self.p_z(every_c_).log_prob(z_target)
        c_weight_target = rt.class_weights(q_c_target, dim=-3)
        # H[q(z | y, cost, d, x)]
        entropy_z = q_z.entropy()
        # H[q(z | y, cost, d, x)]
        entropy_z_target = q_z_target.entropy()
        # KL[q(s | x, z) ‖ p(s)]
        kl_s = rt.kl(q_s, self.p_s())
        # KL[q(s | x, z) ‖ p(s)]
        kl_s_target = rt.kl(q_s_target, self.p_s())
        # KL[q(c | z) ‖ p(c)]
        kl_c = rt.kl(q_c, self.p_c())
        # KL[q(c | z) ‖ p(c)]
        kl_c_target = rt.kl(q_c_target, self.p_c())
        # H[q(y | x)]
        entropy_y = q_y.entropy()
        # H[q(cost | x, y)]
        entropy_cost = q_cost.entropy()
        # log q(y | x)
        log_q_y = q_y.log_prob(y)
        q_cost_source = self.q_cost(source.of(x, rank=len(self.x_shape)), source.of(y))
        # log q(cost | x, y)
        log_q_cost = q_cost_source.log_prob(source.of(cost, rank=len(self.cost_shape)))
        return {
            "elbo: loglik(x)": (
                source.mean(loglik_x, among=rows)
                + target.mean(
                    rt.expect(loglik_x_target, target.of(y_weight), dim=-4),
                    among=rows,
                )
            ),
            "elbo: loglik(cost)": (
                source.mean(loglik_cost, among=rows)
                + target.mean(
                    rt.expect(loglik_cost_target, target.of(y_weight), dim=-4),
                    among=rows,
                )
            ),
            "elbo: loglik(y)": (
                source.mean(loglik_y, among=rows)
                + target.mean(
                    rt.expect(loglik_y_target, target.of(y_weight), dim=-4),
                    among=rows,
                )
            ),
            "elbo: loglik(z)": (
                source.mean(rt.expect(loglik_z, c_weight, dim=-3), among=rows)
                + target.mean(
                    rt.expect(
                        rt.expect(loglik_z_target, c_weight_target, dim=-3),
                        target.of(y_weight),
                        dim=-4,
                    ),
                    among=rows,
                )
            ),
            "elbo: entropy(z)": (
                source.mean(entropy_z, among=rows)
                + target.mean(
                    rt.expect(entropy_z_target, target.of(y_weight), dim=-4),
                    among=rows,
                )
            ),
            "elbo: kl(s)": (
                source.mean(kl_s, among=rows)
                + target.mean(
                    rt.expect(kl_s_target, target.of(y_weight), dim=-4),
                    among=rows,
                )
            ),
            "elbo: kl(c)": (
                source.mean(kl_c, among=rows)
                + target.mean(
                    rt.expect(kl_c_target, target.of(y_weight), dim=-4),
                    among=rows,
                )
            ),
            "elbo: entropy(y)": target.mean(entropy_y, among=rows),
            "elbo: entropy(cost)": target.mean(
                rt.expect(entropy_cost, target.of(y_weight), dim=-4),
                among=rows,
            ),
            "log q(y)": source.mean(log_q_y),
            "log q(y): prior": rt.log_prior(self.q_y_net, 7) / source.size,
            "log q(cost)": source.mean(log_q_cost),
            "log q(cost): prior": rt.log_prior(self.q_cost_net, 25) / source.size,
        }

    def objective(self, terms: dict[str, Tensor], progress: Tensor) -> Tensor:
        """What training maximises."""
        weights = {
            # E_all[ELBO]
            "elbo: loglik(x)": 1,
            "elbo: loglik(cost)": 1,
            "elbo: loglik(y)": 1,
            "elbo: loglik(z)": 1,
            "elbo: entropy(z)": 1,
            "elbo: kl(s)": -1,
            "elbo: kl(c)": -1,
            "elbo: entropy(y)": 1,
            "elbo: entropy(cost)": 1,
            # 200 · { E_labelled[log q(y | x)] − (1 / (2 · N_labelled)) · 7 · ‖W‖² }
            "log q(y)": 200,
            "log q(y): prior": 200,
            # 200 · { E_labelled[log q(cost | x, y)] − (1 / (2 · N_labelled)) · ‖W_2‖² }
            "log q(cost)": 200,
            "log q(cost): prior": 200,
        }
        return rt.weighted_sum(terms, weights)

    def elbo_labelled(self, batch: rt.Batch) -> Tensor:
        """The plain bound of each labelled row."""
        y = batch["y"]
        cost = batch["cost"]
        d = batch["d"]
        x = batch["x"]

        q_z = self.q_z(y, cost, d, x)
        z = q_z.rsample()
        m = self.compute_m(z, d)
        q_s = self.q_s(x, z)
        s = q_s.rsample()
        # log p(x | m, s, d)
        loglik_x = self.p_x(m, s, d).log_prob(x)
        # log p(cost | z)
        loglik_cost = self.p_cost(z).log_prob(cost)
        # log p(y | z)
        loglik_y = self.p_y(z).log_prob(y)
        q_c = self.q_c(z)
        every_c = rt.every_class(q_c, dim=-3)
        # log p(z | c)
        loglik_z = self.p_z(every_c).log_prob(z)
        c_weight = rt.class_weights(q_c, dim=-3)
        # H[q(z | y, cost, d, x)]
        entropy_z = q_z.entropy()
        # KL[q(s | x, z) ‖ p(s)]
        kl_s = rt.kl(q_s, self.p_s())
        # KL[q(c | z) ‖ p(c)]
        kl_c = rt.kl(q_c, self.p_c())
        return (
            loglik_x
            + loglik_cost
            + loglik_y
            + rt.expect(loglik_z, c_weight, dim=-3)
            + entropy_z
            - kl_s
            - kl_c
        )

    def elbo_without_y(self, batch: rt.Batch) -> Tensor:
        """The plain bound of each row without y."""
        x = batch["x"]
        cost = batch["cost"]
        d = batch["d"]

        q_y = self.q_y(x)
        every_y = rt.every_class(q_y, dim=-3)
        q_z = self.q_z(every_y, cost, d, x)
        z = q_z.rsample()
        m = self.compute_m(z, d)
        q_s = self.q_s(x, z)
        s = q_s.rsample()
        # log p(x | m, s, d)
        loglik_x = self.p_x(m, s, d).log_prob(x)
        y_weight = rt.class_weights(q_y, dim=-3)
        # log p(cost | z)
        loglik_cost = self.p_cost(z).log_prob(cost)
        # log p(y | z)
        loglik_y = self.p_y(z).log_prob(every_y)
        # H[q(y | x)]
        entropy_y = q_y.entropy()
        q_c = self.q_c(z)
        every_c = rt.every_class(q_c, dim=-4)
        # log p(z | c)
        loglik_z = self.p_z(every_c).log_prob(z)
        c_weight = rt.class_weights(q_c, dim=-4)
        # H[q(z | y, cost, d, x)]
        entropy_z = q_z.entropy()
        # KL[q(s | x, z) ‖ p(s)]
        kl_s = rt.kl(q_s, self.p_s())
        # KL[q(c | z) ‖ p(c)]
        kl_c = rt.kl(q_c, self.p_c())
        return (
            rt.expect(loglik_x, y_weight, dim=-3)
            + rt.expect(loglik_cost, y_weight, dim=-3)
            + rt.expect(loglik_y, y_weight, dim=-3)
            + entropy_y
            + rt.expect(rt.expect(loglik_z, c_weight, dim=-4), y_weight, dim=-3)
            + rt.expect(entropy_z, y_weight, dim=-3)
            - rt.expect(kl_s, y_weight, dim=-3)
            - rt.expect(kl_c, y_weight, dim=-3)
        )

    def elbo_without_cost(self, batch: rt.Batch) -> Tensor:
        """The plain bound of each row without cost."""
        y = batch["y"]
        x = batch["x"]
        d = batch["d"]

        q_cost = self.q_cost(x, y)
        cost = q_cost.rsample()
        q_z = self.q_z(y, cost, d, x)
        z = q_z.rsample()
        m = self.compute_m(z, d)
        q_s = self.q_s(x, z)
        s = q_s.rsample()
        # log p(x | m, s, d)
        loglik_x = self.p_x(m, s, d).log_prob(x)
        # log p(y | z)
        loglik_y = self.p_y(z).log_prob(y)
        # log p(cost | z)
        loglik_cost = self.p_cost(z).log_prob(cost)
        # H[q(cost | x, y)]
        entropy_cost = q_cost.entropy()
        q_c = self.q_c(z)
        every_c = rt.every_class(q_c, dim=-3)
        # log p(z | c)
        loglik_z = self.p_z(every_c).log_prob(z)
        c_weight = rt.class_weights(q_c, dim=-3)
        # H[q(z | y, cost, d, x)]
        entropy_z = q_z.entropy()
        # KL[q(s | x, z) ‖ p(s)]
        kl_s = rt.kl(q_s, self.p_s())
        # KL[q(c | z) ‖ p(c)]
        kl_c = rt.kl(q_c, self.p_c())
        return (
            loglik_x
            + loglik_y
            + loglik_cost
            + entropy_cost
            + rt.expect(loglik_z, c_weight, dim=-3)
            + entropy_z
            - kl_s
            - kl_c
        )

    def elbo_unlabelled(self, batch: rt.Batch) -> Tensor:
        """The plain bound of each unlabelled row."""
        x = batch["x"]
        d = batch["d"]

        q_y = self.q_y(x)
        every_y = rt.every_class(q_y, dim=-3)
        q_cost = self.q_cost(x, every_y)
        cost = q_cost.rsample()
        q_z = self.q_z(every_y, cost, d, x)
        z = q_z.rsample()
        m = self.compute_m(z, d)
        q_s = self.q_s(x, z)
        s = q_s.rsample()
        # log p(x | m, s, d)
        loglik_x = self.p_x(m, s, d).log_prob(x)
        y_weight = rt.class_weights(q_y, dim=-3)
        # log p(y | z)
        loglik_y = self.p_y(z).log_prob(every_y)
        # H[q(y | x)]
        entropy_y = q_y.entropy()
        # log p(cost | z)
        loglik_cost = self.p_cost(z).log_prob(cost)
        # H[q(cost | x, y)]
        entropy_cost = q_cost.entropy()
        q_c = self.q_c(z)
        every_c = rt.every_class(q_c, dim=-4)
        # log p(z | c)
        loglik_z = self.p_z(every_c).log_prob(z)
        c_weight = rt.class_weights(q_c, dim=-4)
        # H[q(z | y, cost, d, x)]
        entropy_z = q_z.entropy()
        # KL[q(s | x, z) ‖ p(s)]
        kl_s = rt.kl(q_s, self.p_s())
        # KL[q(c | z) ‖ p(c)]
        kl_c = rt.kl(q_c, self.p_c())
        return (
            rt.expect(loglik_x, y_weight, dim=-3)
            + rt.expect(loglik_y, y_weight, dim=-3)
            + entropy_y
            + rt.expect(loglik_cost, y_weight, dim=-3)
            + rt.expect(entropy_cost, y_weight, dim=-3)
            + rt.expect(rt.expect(loglik_z, c_weight, dim=-4), y_weight, dim=-3)
            + rt.expect(entropy_z, y_weight, dim=-3)
            - rt.expect(kl_s, y_weight, dim=-3)
            - rt.expect(kl_c, y_weight, dim=-3)
        )

    def predict(self, batch: rt.Batch, draws: rt.Draws) -> dict[str, rt.Belief]:
        """Each label, averaged over the guide."""
        x = batch["x"]

        q_y = self.q_y(x)
        every_y = rt.every_class(q_y, dim=-4)
        q_cost = self.q_cost(x, every_y)
        y_weight = rt.class_weights(q_y, dim=-4)
        mean_cost = rt.expect(q_cost.mean, y_weight, dim=-4, rank=len(self.cost_shape))
        return {
            "y": batch.belief(q_y.probs),
            "cost": batch.belief(
                mean_cost,
                rt.expect(
                    rt.squared_error(q_cost, mean_cost),
                    y_weight,
                    dim=-4,
                    rank=len(self.cost_shape),
                ),
                rank=len(self.cost_shape),
            ),
        }

    def predict_without_cost(
        self,
        batch: rt.Batch,
        draws: rt.Draws,
    ) -> dict[str, rt.Belief]:
        """The same for a row that lacks only cost."""
        x = batch["x"]
        y = batch["y"]

        q_cost = self.q_cost(x, y)
        mean_cost = q_cost.mean
        return {
            "cost": batch.belief(
                mean_cost,
                rt.squared_error(q_cost, mean_cost),
                rank=len(self.cost_shape),
            ),
        }

    def predict_without_y(
        self,
        batch: rt.Batch,
        draws: rt.Draws,
    ) -> dict[str, rt.Belief]:
        """The same for a row that lacks only y."""
        x = batch["x"]

        q_y = self.q_y(x)
        return {
            "y": batch.belief(q_y.probs),
        }

    def infer(self, batch: rt.Batch, draws: rt.Draws) -> dict[str, rt.Belief]:
        """Each other unknown, with the labels hidden."""
        x = batch["x"]
        d = batch["d"]

        q_y = self.q_y(x)
        every_y = rt.every_class(q_y, dim=-4)
        q_cost = self.q_cost(x, every_y)
        cost = draws(q_cost)
        q_z = self.q_z(every_y, cost, d, x)
        z = draws(q_z)
        q_c = self.q_c(z)
        y_weight = rt.class_weights(q_y, dim=-4)
        mean_z = rt.expect(
            rt.expect(q_z.mean, y_weight, dim=-4, rank=1),
            draws.weight,
            dim=-3,
            rank=1,
        )
        q_s = self.q_s(x, z)
        mean_s = rt.expect(
            rt.expect(q_s.mean, y_weight, dim=-4, rank=1),
            draws.weight,
            dim=-3,
            rank=1,
        )
        m = self.compute_m(z, d)
        return {
            "c": batch.belief(
                rt.expect(
                    rt.expect(q_c.probs, y_weight, dim=-4, rank=1),
                    draws.weight,
                    dim=-3,
                    rank=1,
                ),
            ),
            "z": batch.belief(
                mean_z,
                rt.expect(
                    rt.expect(rt.squared_error(q_z, mean_z), y_weight, dim=-4, rank=1),
                    draws.weight,
                    dim=-3,
                    rank=1,
                ),
            ),
            "s": batch.belief(
                mean_s,
                rt.expect(
                    rt.expect(rt.squared_error(q_s, mean_s), y_weight, dim=-4, rank=1),
                    draws.weight,
                    dim=-3,
                    rank=1,
                ),
            ),
            "m": batch.belief(
                rt.expect(
                    rt.expect(m, y_weight, dim=-4, rank=1),
                    draws.weight,
                    dim=-3,
                    rank=1,
                ),
            ),
        }
