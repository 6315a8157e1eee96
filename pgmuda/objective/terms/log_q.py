"""`log q(y)`: how well an observed variable is predicted when the labels are hidden.

This is the classification term of Kingma et al. (2014), Semi-supervised Learning with Deep
Generative Models.
"""

from pgmuda.graph import options as o
from pgmuda.graph.schema import Stream
from pgmuda.objective.notation import Notation
from pgmuda.objective.plan import Part, Step
from pgmuda.objective.planner import Planner
from pgmuda.objective.terms.augment import perturbed, read_augment
from pgmuda.objective.terms.base import Term
from pgmuda.objective.weights import ONE
from pgmuda.syntax.diagnostics import fault


class LogQ(Term):
    signature = o.Signature({"augment": read_augment, "prior": o.number(0)}, o.variable, 1, 1)

    def check(self) -> None:
        variable, span = self.model.variables[self.arguments[0]], self.call.arguments[0].span
        if not variable.from_data:
            message = f"`{variable.name}` is never observed, so there is nothing to score"
            raise fault(message, span, "name a label")
        if variable.role != "label" and variable.name not in self.model.q:
            fix = f"add one, as in `q {{ z → {variable.name} }}`"
            raise fault(f"`{variable.name}` has no factor in `q`", span, fix)
        if self.rows == "all" and variable.role == "label":
            self.rows = "labelled"

    @property
    def streams(self) -> list[Stream]:
        name = self.arguments[0]
        return [s for s in super().streams if name in s.labels or name not in self.model.labels]

    def formula(self, notation: Notation) -> str:
        factor = self.model.predictor(self.arguments[0])
        return self.over_rows(notation, notation.log(notation.factor(factor)))

    def score(self, planner: Planner) -> Step:
        """The log-probability of each row's true value."""
        name = self.arguments[0]
        predictive = planner.predictive(name, perturbed(planner, self.options.get("augment")))
        note = planner.notation.log(planner.notation.factor(self.model.predictor(name)))
        code, truth = "{0}.log_prob({1})", planner.data(name)
        return planner.step(code, predictive, truth, name=f"log_q_{name}", note=note)

    def plan(self, planner: Planner, weight: str) -> list[Part]:
        parts = self.part(planner.mean_of(self.streams, lambda _: self.score(planner)))
        factor, words = self.model.predictor(self.arguments[0]), planner.vocabulary
        if self.options.get("prior") and factor.stages:
            network = f"{words.method(factor)}_net"
            code = f"rt.log_prior(self.{network}, {self.options['prior']}) / {{rows}}.size"
            step = planner.step(code, rows=frozenset(self.streams))
            parts.append(Part(f"{self.title}: prior", step, ONE))
        return parts
