"""VDAT and M2 by hand, in the language that Pyro and NumPyro share.

Each model lists its bounds as (weight, model, guide). Each network runs once in a bound, on as
few rows as it can. Tensors are (domains, rows, ...).
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from benchmarks.speed.layers import Array, Layers


class Language(NamedTuple):
    ppl: Any
    """`pyro` or `numpyro`."""
    dist: Any
    layers: Layers
    enumeration: str = "parallel"

    def rows(self, x: Array) -> tuple[Any, Any]:
        return self.ppl.plate("domains", x.shape[0], dim=-2), self.ppl.plate(
            "rows", x.shape[1], dim=-1
        )

    def summed(self, name: str, logits: Array) -> Array:
        infer = {"enumerate": self.enumeration}
        return self.ppl.sample(name, self.dist.Categorical(logits=logits), infer=infer)

    def normal(self, raw: Array, start: float = 1.0) -> Any:
        return self.dist.Normal(*self.layers.diagonal(raw, start)).to_event(1)

    def full_normal(self, loc: Array, raw: Array) -> Any:
        loc, factor = self.layers.full(loc, raw)
        return self.dist.MultivariateNormal(loc, scale_tril=factor)

    def one_hot(self, index: Array, classes: int) -> Array:
        return self.layers.single(self.layers.nn.one_hot(index, classes))


class Bound(NamedTuple):
    model: Callable[[], None]
    guide: Callable[[], None]
    weight: float
    """Of its sum over rows."""


GUIDE_SCALE = 0.3


def vdat(lang: Language, x: Array, y: Array, d: Array) -> list[Bound]:
    ppl, dist, layers, weights = lang.ppl, lang.dist, lang.layers, lang.layers.weights
    classes = len(weights["p_y_table.raw.0"])

    def prior(name: str, index: Array) -> Any:
        loc, factor = layers.full(*(weights[f"p_{name}_table.raw.{at}"] for at in (0, 1)))
        return dist.MultivariateNormal(loc[index], scale_tril=factor[index])

    def posterior(net: str, domains: slice, one_hot: Array) -> Any:
        raw = layers.head(net, 1, layers.encoder(net, x[domains], domains, one_hot))
        return lang.full_normal(raw[..., :32], raw[..., 32:])

    def model(domains: slice, label: Array) -> None:
        outer, inner = lang.rows(x[domains])
        with outer, inner:
            z = ppl.sample("z", prior("z", d[domains]))
            label = ppl.sample("y", dist.Categorical(logits=weights["p_y_table.raw.0"]), obs=label)
            h = ppl.sample("h", prior("h", label))
            loc = layers.decoder("p_x_net", layers.join(h, z), domains)
            ppl.sample("x", dist.Normal(loc, layers.eye(1)).to_event(3), obs=x[domains])

    def guide(domains: slice, label: Array) -> None:
        outer, inner = lang.rows(x[domains])
        with outer, inner:
            ppl.sample("z", posterior("q_z_net", domains, lang.one_hot(d[domains], 2)))
            if label is None:
                features = layers.encoder("q_y_net", x[domains], domains)
                label = lang.summed("y", layers.mlp("q_y_net", features, 1, "leaky_relu"))
            ppl.sample("h", posterior("q_h_net", domains, lang.one_hot(label, classes)))

    source, target = slice(0, 1), slice(1, 2)
    parts = [(source, y[source], 0.25), (source, None, 0.25), (target, None, 0.5)]
    return [
        Bound(partial(model, domains, label), partial(guide, domains, label), weight / x.shape[1])
        for domains, label, weight in parts
    ]


def m2(lang: Language, x: Array, y: Array) -> list[Bound]:
    ppl, dist, layers = lang.ppl, lang.dist, lang.layers
    zeros = layers.xp.zeros_like(layers.weights["q_y_net.blocks.1.linear.bias"])
    one = layers.eye(1)[0]

    def model(x: Array, label: Array) -> None:
        with ppl.plate("rows", len(x), dim=-1):
            if label is not None:
                score = dist.Categorical(logits=layers.mlp("q_y_net", x)).log_prob(label)
                ppl.factor("log q(y)", 10 * score)
            label = ppl.sample("y", dist.Categorical(logits=zeros), obs=label)
            z = ppl.sample("z", dist.Normal(0 * one, one).expand([16]).to_event(1))
            loc = layers.mlp("p_x_net", layers.join(lang.one_hot(label, len(zeros)), z))
            ppl.sample("x", dist.Normal(loc, one).to_event(1), obs=x)

    def guide(x: Array, label: Array) -> None:
        with ppl.plate("rows", len(x), dim=-1):
            if label is None:
                label = lang.summed("y", layers.mlp("q_y_net", x))
            raw = layers.mlp("q_z_net", layers.join(x, lang.one_hot(label, len(zeros))))
            ppl.sample("z", lang.normal(raw, GUIDE_SCALE))

    return [
        Bound(partial(model, rows, label), partial(guide, rows, label), 1 / len(rows))
        for rows, label in [(x[0], y[0]), (x[1], None)]
    ]
