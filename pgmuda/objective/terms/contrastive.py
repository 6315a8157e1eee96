"""`contrastive(u)`: rows of one domain should be more alike than rows of different ones.

InfoNCE (van den Oord et al. 2018), as Xu et al. (2023) use it in Domain-Indexing Variational Bayes.
"""

from pgmuda.graph import options as o
from pgmuda.graph.networks import check_shapes
from pgmuda.objective.notation import Notation
from pgmuda.objective.plan import Part
from pgmuda.objective.planner import Planner
from pgmuda.objective.terms.base import Term
from pgmuda.objective.terms.sides import (
    feature,
    features,
    require_domain,
    unbatched_network,
    written_via,
)


class Contrastive(Term):
    def takes(self) -> o.Signature:
        options = {"temperature": o.number(1e-3), "via": unbatched_network(self.model)}
        return o.Signature(options, feature, 1, 1)

    def check(self) -> None:
        self.name: str = self.arguments[0]
        self.domain = require_domain(self.model, self.call)
        self.temperature = self.options.get("temperature", 1)
        self.network, self.stages = written_via(self.call), self.options.get("via", ())
        check_shapes(self.stages, [self.model.variables[self.name]], None, self.call)

    def formula(self, notation: Notation) -> str:
        own = notation.symbol(self.name)
        alike, rival = (
            notation.call("s", own, notation.subscript(own, notation.word(word)))
            for word in ("same", "other")
        )
        rivals = notation.product([notation.over("Σ", notation.word("other")), rival])
        return self.over_rows(notation, notation.log_fraction(alike, f"({alike} + {rivals})"))

    def remark(self, notation: Notation) -> str:
        return (
            f"{notation.inline('s')} is the exponential of two rows' cosine similarity over "
            f"{self.temperature:g}; it compares a row with one of the same domain, and with "
            "those of all others."
        )

    def plan(self, planner: Planner, weight: str) -> list[Part]:
        words, value = planner.vocabulary, features(planner, self.name)
        if self.stages:
            network = words.network(self.stages, [words.space(self.name)], [])
            value = planner.call(words.module(f"project_{self.name}", network), value, rank="1")
        elif value.rank != "1":
            value = planner.step(f"{{0}}.flatten(-{value.rank})", value, rank="1")
        inputs = [planner.on(step, self.streams) for step in (value, planner.data(self.domain))]
        code = f"rt.info_nce({{0}}, {{1}}, temperature={self.temperature:g})"
        return self.part(planner.step(code, *inputs, per_row=False, name=f"contrast_{self.name}"))
