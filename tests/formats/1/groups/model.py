"""GMDI, compiled by pgmuda."""

import pyro
import pyro.distributions as dist
import torch
from pyro.distributions import Distribution
from torch import Tensor, nn

# isort: split
from pgmuda import runtime as rt


class GMDI(nn.Module):
    """Model: p(β) p(v | β) p(θ | v) p(u | θ) p(x | u) p(z | x, u, θ) p(y | z)

    Guide: q(β) q(v) q(u | x) q(θ | u, v) q(z | x, u, θ)
    """

    streams = ("source", "target")

    def __init__(
        self,
        w_classes: int,
        x_shape: tuple[int, ...],
        y_shape: tuple[int, ...],
    ) -> None:
        """The arguments are the sizes that the data settles."""
        super().__init__()
        self.w_classes = w_classes
        self.x_shape = x_shape
        self.y_shape = y_shape
        self.r_encoder = rt.Network(
            rt.MLP(32, 32),
            rt.Linear(8, init="zero"),
            inputs=[rt.Real(*x_shape), rt.Real(8), rt.Real(2)],
        )
        self.m_direct = rt.Network(rt.Linear(8), inputs=[rt.Real(*x_shape)])
        self.p_beta_concentration0 = rt.constant(1, 7)
        self.p_beta_concentration1 = rt.constant(1, 7)
        self.p_theta_table = rt.Table(
            8,
            outputs=[rt.Real(2), rt.Positive(2)],
            spread=1.0,
        )
        self.p_u_net = rt.Network(
            rt.Linear(),
            inputs=[rt.Real(2)],
            outputs=[rt.Real(8), rt.Positive(8)],
        )
        self.p_x_scale = rt.constant(0.1, *x_shape)
        self.p_x_net = rt.Network(
            rt.Linear(),
            inputs=[rt.Real(8)],
            outputs=[rt.Real(*x_shape)],
        )
        self.p_z_scale = rt.constant(0.05, 8)
        self.p_y_scale = rt.Table(outputs=[rt.Positive(*y_shape)])
        self.p_y_net = rt.Network(
            rt.Linear(),
            inputs=[rt.Real(8)],
            outputs=[rt.Real(*y_shape)],
        )
        self.q_beta_table = rt.Table(outputs=[rt.Positive(7), rt.Positive(7)])
        self.q_v_table = rt.Memberships(w_classes, outputs=[rt.Real(8)])
        self.q_u_net = rt.Network(
            rt.Linear(),
            inputs=[rt.Real(*x_shape)],
            outputs=[rt.Real(8), rt.Positive(8, start=0.3)],
        )
        self.q_theta_pool = rt.Pool(
            [rt.Real(8)],
            "transport",
            size=2,
            groups=w_classes,
            reads=("u",),
        )
        self.q_theta_noise = rt.Table(outputs=[rt.Positive(2, start=0.1)])
        self.q_z_scale = rt.constant(0.05, 8)
        self.mixture_v = rt.Mixture(
            "v",
            "θ",
            components=self.p_theta_table,
            weights=self.q_beta_table,
            gives=("concentration1", "concentration0"),
            prior=rt.WeightPrior(1, sticks=True),
            memberships=self.q_v_table,
            pool=self.q_theta_pool,
            grouped=True,
        )
        self.discriminator_w = rt.Network(
            rt.MLP(64, 64),
            inputs=[rt.Real(8)],
            outputs=[rt.Real(w_classes)],
        )

    def compute_r(self, x: Tensor, u: Tensor, theta: Tensor) -> Tensor:
        """r := encoder(x, u, θ)"""
        return self.r_encoder(x, u, theta)

    def compute_m(self, x: Tensor, r: Tensor) -> Tensor:
        """m := direct(x) + r"""
        return self.m_direct(x) + r

    def p_beta(self) -> Distribution:
        """p(β)"""
        return rt.StickBreaking(
            concentration0=self.p_beta_concentration0,
            concentration1=self.p_beta_concentration1,
        )

    def p_v(self, beta: Tensor) -> Distribution:
        """p(v | β)"""
        return rt.Categorical(probs=beta)

    def p_theta(self, v: Tensor) -> Distribution:
        """p(θ | v)"""
        loc, scale = self.p_theta_table(v)
        return dist.Normal(loc, scale).to_event(1)

    def p_u(self, theta: Tensor) -> Distribution:
        """p(u | θ)"""
        loc, scale = self.p_u_net(theta)
        return dist.Normal(loc, scale).to_event(1)

    def p_x(self, u: Tensor) -> Distribution:
        """p(x | u)"""
        loc = self.p_x_net(u)
        return dist.Normal(loc, self.p_x_scale).to_event(len(self.x_shape))

    def p_z(self, x: Tensor, u: Tensor, theta: Tensor, m: Tensor) -> Distribution:
        """p(z | x, u, θ)"""
        return dist.Normal(m, self.p_z_scale).to_event(1)

    def p_y(self, z: Tensor) -> Distribution:
        """p(y | z)"""
        loc = self.p_y_net(z)
        return dist.Normal(loc, self.p_y_scale()).to_event(len(self.y_shape))

    def q_beta(self) -> Distribution:
        """q(β)"""
        concentration1, concentration0 = self.q_beta_table()
        return rt.StickBreaking(
            concentration1=concentration1,
            concentration0=concentration0,
        )

    def q_v(self, w: Tensor) -> Distribution:
        """q(v)"""
        logits = self.q_v_table(w)
        return rt.Categorical(logits=logits)

    def q_u(self, x: Tensor) -> Distribution:
        """q(u | x)"""
        loc, scale = self.q_u_net(x)
        return dist.Normal(loc, scale).to_event(1)

    def q_theta(self, v: Tensor, w: Tensor) -> Distribution:
        """q(θ | u, v)"""
        loc, scale = rt.normal_product(
            self.p_theta(v),
            self.q_theta_pool(w),
            self.q_theta_noise(),
        )
        return dist.Normal(loc, scale).to_event(1)

    def q_z(self, x: Tensor, u: Tensor, theta: Tensor, m: Tensor) -> Distribution:
        """q(z | x, u, θ)"""
        return dist.Normal(m, self.q_z_scale).to_event(1)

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
        x: Tensor,
        w: Tensor,
        y: Tensor | None = None,
        size: int | None = None,
        groups: int | None = None,
    ) -> None:
        """The generative model.

        Tensors are (groups, rows, ...), or (groups, 1, ...) for a group's own.
        `size` is the number of rows in each whole group, and `groups` the number
        of all groups. Leave out a label that is unknown.
        """
        rt.expose(self)
        has_y = y is not None
        group, rows = self.plates(x.shape[:2], size, groups)
        beta = pyro.sample("β", self.p_beta())
        with group:
            v = pyro.sample("v", self.p_v(beta))
            theta = pyro.sample("θ", self.p_theta(v))
        with group, rows:
            u = pyro.sample("u", self.p_u(theta))
            pyro.sample("x", self.p_x(u), obs=x)
            r = self.compute_r(x, u, theta)
            m = self.compute_m(x, r)
            z = pyro.sample("z", self.p_z(x, u, theta, m))
            if has_y:
                pyro.sample("y", self.p_y(z), obs=y)
            else:
                rt.simulate("y", self.p_y(z))

    def guide(
        self,
        x: Tensor,
        w: Tensor,
        y: Tensor | None = None,
        size: int | None = None,
        groups: int | None = None,
    ) -> None:
        """The guide. It takes the same arguments as `model`."""
        rt.expose(self)
        group, rows = self.plates(x.shape[:2], size, groups)
        pyro.sample("β", self.q_beta())
        with group:
            v = pyro.sample("v", self.q_v(w), infer={"enumerate": "parallel"})
        with group, rows:
            u = pyro.sample("u", self.q_u(x))
        with group:
            theta = pyro.sample("θ", self.q_theta(v, w))
        with group, rows:
            r = self.compute_r(x, u, theta)
            m = self.compute_m(x, r)
            pyro.sample("z", self.q_z(x, u, theta, m))

    def terms(self, batch: rt.Batch) -> dict[str, Tensor]:
        """Each part of the objective, unweighted.

        Tensors are (*branches, blocks, rows, ...), with a branch dim for each
        discrete variable that is summed out.
        """
        x = batch["x"]
        w = batch["w"]
        y = batch["y"]
        source = batch.rows("source")
        rows = batch.rows("source", "target")

        q_u = self.q_u(x)
        u = q_u.rsample()
        q_v = self.q_v(w)
        v = rt.gumbel(q_v, temperature=0.5)
        q_theta = self.q_theta(v, w)
        theta = q_theta.rsample()
        r = self.compute_r(x, u, theta)
        m = self.compute_m(x, r)
        q_z = self.q_z(x, u, theta, m)
        z = q_z.rsample()
        # log p(y | z)
        loglik_y = self.p_y(source.of(z, rank=1)).log_prob(
            source.of(y, rank=len(self.y_shape)),
        )
        # log p(x | u)
        loglik_x = self.p_x(u).log_prob(x)
        q_beta = self.q_beta()
        # KL[q(β) ‖ p(β)]
        kl_beta = rt.kl(q_beta, self.p_beta())
        beta = q_beta.rsample()
        # KL[q(v) ‖ p(v | β)]
        kl_v = rt.kl(q_v, self.p_v(beta))
        # log p(u | θ)
        loglik_u = self.p_u(theta).log_prob(u)
        # H[q(u | x)]
        entropy_u = q_u.entropy()
        # KL[q(θ | u, v) ‖ p(θ | v)]
        kl_theta = rt.kl(q_theta, self.p_theta(v))
        # KL[q(z | x, u, θ) ‖ p(z | x, u, θ)]
        kl_z = rt.kl(q_z, self.p_z(x, u, theta, m))
        # log D(w | z)
        log_d_w = rt.class_score(self.discriminator_w(rt.scale_gradient(z, -0.3)), w)
        penalty_r = r.square().flatten(-1).sum(-1)
        return {
            "elbo: loglik(y)": source.mean(loglik_y, among=rows),
            "elbo: loglik(x)": rows.mean(loglik_x),
            "elbo: kl(β)": rows.mean(kl_beta / batch.total),
            "elbo: kl(v)": rows.mean(kl_v / batch.group_size),
            "elbo: loglik(u)": rows.mean(loglik_u),
            "elbo: entropy(u)": rows.mean(entropy_u),
            "elbo: kl(θ)": rows.mean(kl_theta / batch.group_size),
            "elbo: kl(z)": rows.mean(kl_z),
            "adversary(z → w)": rows.mean(log_d_w, evenly=True),
            "penalty(r)": rows.mean(penalty_r),
        }

    def objective(self, terms: dict[str, Tensor], progress: Tensor) -> Tensor:
        """What training maximises."""
        weights = {
            # E_all[ELBO(y = γ)]
            "elbo: loglik(y)": 10,
            "elbo: loglik(x)": 1,
            "elbo: kl(β)": -1,
            "elbo: kl(v)": -1,
            "elbo: loglik(u)": 1,
            "elbo: entropy(u)": 1,
            "elbo: kl(θ)": -1,
            "elbo: kl(z)": -1,
            # −λ · E_all[log D(w | z)]
            "adversary(z → w)": -0.3,
            # −ρ · E_all[‖r‖²]
            "penalty(r)": -1,
        }
        return rt.weighted_sum(terms, weights, adversarial=["adversary(z → w)"])

    def elbo_labelled(self, batch: rt.Batch) -> Tensor:
        """The plain bound of each labelled row."""
        x = batch["x"]
        w = batch["w"]
        y = batch["y"]

        q_u = self.q_u(x)
        u = q_u.rsample()
        q_v = self.q_v(w)
        every_v = rt.every_class(q_v, dim=-3)
        q_theta = self.q_theta(every_v, w)
        theta = q_theta.rsample()
        r = self.compute_r(x, u, theta)
        m = self.compute_m(x, r)
        q_z = self.q_z(x, u, theta, m)
        z = q_z.rsample()
        # log p(y | z)
        loglik_y = self.p_y(z).log_prob(y)
        v_weight = rt.class_weights(q_v, dim=-3)
        # log p(x | u)
        loglik_x = self.p_x(u).log_prob(x)
        q_beta = self.q_beta()
        # KL[q(β) ‖ p(β)]
        kl_beta = rt.kl(q_beta, self.p_beta())
        beta = q_beta.rsample()
        # KL[q(v) ‖ p(v | β)]
        kl_v = rt.kl(q_v, self.p_v(beta))
        # log p(u | θ)
        loglik_u = self.p_u(theta).log_prob(u)
        # H[q(u | x)]
        entropy_u = q_u.entropy()
        # KL[q(θ | u, v) ‖ p(θ | v)]
        kl_theta = rt.kl(q_theta, self.p_theta(every_v))
        # KL[q(z | x, u, θ) ‖ p(z | x, u, θ)]
        kl_z = rt.kl(q_z, self.p_z(x, u, theta, m))
        return (
            rt.expect(loglik_y, v_weight, dim=-3)
            + loglik_x
            - kl_beta / batch.total
            - kl_v / batch.group_size
            + rt.expect(loglik_u, v_weight, dim=-3)
            + entropy_u
            - rt.expect(kl_theta, v_weight, dim=-3) / batch.group_size
            - rt.expect(kl_z, v_weight, dim=-3)
        )

    def elbo_unlabelled(self, batch: rt.Batch) -> Tensor:
        """The plain bound of each unlabelled row."""
        x = batch["x"]
        w = batch["w"]

        q_u = self.q_u(x)
        u = q_u.rsample()
        # log p(x | u)
        loglik_x = self.p_x(u).log_prob(x)
        q_beta = self.q_beta()
        # KL[q(β) ‖ p(β)]
        kl_beta = rt.kl(q_beta, self.p_beta())
        q_v = self.q_v(w)
        beta = q_beta.rsample()
        # KL[q(v) ‖ p(v | β)]
        kl_v = rt.kl(q_v, self.p_v(beta))
        every_v = rt.every_class(q_v, dim=-3)
        q_theta = self.q_theta(every_v, w)
        theta = q_theta.rsample()
        # log p(u | θ)
        loglik_u = self.p_u(theta).log_prob(u)
        v_weight = rt.class_weights(q_v, dim=-3)
        # H[q(u | x)]
        entropy_u = q_u.entropy()
        # KL[q(θ | u, v) ‖ p(θ | v)]
        kl_theta = rt.kl(q_theta, self.p_theta(every_v))
        r = self.compute_r(x, u, theta)
        m = self.compute_m(x, r)
        q_z = self.q_z(x, u, theta, m)
        # KL[q(z | x, u, θ) ‖ p(z | x, u, θ)]
        kl_z = rt.kl(q_z, self.p_z(x, u, theta, m))
        return (
            loglik_x
            - kl_beta / batch.total
            - kl_v / batch.group_size
            + rt.expect(loglik_u, v_weight, dim=-3)
            + entropy_u
            - rt.expect(kl_theta, v_weight, dim=-3) / batch.group_size
            - rt.expect(kl_z, v_weight, dim=-3)
        )

    def predict(self, batch: rt.Batch, draws: rt.Draws) -> dict[str, rt.Belief]:
        """Each label, averaged over the guide."""
        x = batch["x"]
        w = batch["w"]

        q_u = self.q_u(x)
        u = draws(q_u)
        q_v = self.q_v(w)
        every_v = rt.every_class(q_v, dim=-4)
        q_theta = self.q_theta(every_v, w)
        theta = draws(q_theta)
        r = self.compute_r(x, u, theta)
        m = self.compute_m(x, r)
        q_z = self.q_z(x, u, theta, m)
        z = draws(q_z)
        p_y = self.p_y(z)
        v_weight = rt.class_weights(q_v, dim=-4)
        mean_y = rt.expect(
            rt.expect(p_y.mean, v_weight, dim=-4, rank=len(self.y_shape)),
            draws.weight,
            dim=-3,
            rank=len(self.y_shape),
        )
        return {
            "y": batch.belief(
                mean_y,
                rt.expect(
                    rt.expect(
                        rt.squared_error(p_y, mean_y),
                        v_weight,
                        dim=-4,
                        rank=len(self.y_shape),
                    ),
                    draws.weight,
                    dim=-3,
                    rank=len(self.y_shape),
                ),
                rank=len(self.y_shape),
            ),
        }

    def infer(self, batch: rt.Batch, draws: rt.Draws) -> dict[str, rt.Belief]:
        """Each other unknown, with the labels hidden."""
        w = batch["w"]
        x = batch["x"]

        q_beta = self.q_beta()
        q_v = self.q_v(w)
        every_v = rt.every_class(q_v, dim=-4)
        q_theta = self.q_theta(every_v, w)
        v_weight = rt.class_weights(q_v, dim=-4)
        mean_theta = rt.expect(q_theta.mean, v_weight, dim=-4, rank=1)
        q_u = self.q_u(x)
        mean_u = q_u.mean
        u = draws(q_u)
        theta = draws(q_theta)
        r = self.compute_r(x, u, theta)
        m = self.compute_m(x, r)
        q_z = self.q_z(x, u, theta, m)
        mean_z = rt.expect(
            rt.expect(q_z.mean, v_weight, dim=-4, rank=1),
            draws.weight,
            dim=-3,
            rank=1,
        )
        return {
            "β": batch.belief(q_beta.mean),
            "v": batch.belief(q_v.probs),
            "θ": batch.belief(
                mean_theta,
                rt.expect(
                    rt.squared_error(q_theta, mean_theta),
                    v_weight,
                    dim=-4,
                    rank=1,
                ),
            ),
            "u": batch.belief(mean_u, rt.squared_error(q_u, mean_u)),
            "z": batch.belief(
                mean_z,
                rt.expect(
                    rt.expect(rt.squared_error(q_z, mean_z), v_weight, dim=-4, rank=1),
                    draws.weight,
                    dim=-3,
                    rank=1,
                ),
            ),
            "m": batch.belief(
                rt.expect(
                    rt.expect(m, v_weight, dim=-4, rank=1),
                    draws.weight,
                    dim=-3,
                    rank=1,
                ),
            ),
            "r": batch.belief(
                rt.expect(
                    rt.expect(r, v_weight, dim=-4, rank=1),
                    draws.weight,
                    dim=-3,
                    rank=1,
                ),
            ),
        }
