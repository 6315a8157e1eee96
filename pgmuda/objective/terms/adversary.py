"""`adversary(z → w)`: the log-likelihood of a discriminator that reads `z` and guesses `w`.

The discriminator always maximises it. The model gets its gradient times the term's weight, so a
negative weight is the gradient reversal of Ganin et al. (2016).
"""

from pgmuda.graph import options as o
from pgmuda.graph.model import Stage
from pgmuda.graph.networks import check_shapes, read_pipeline
from pgmuda.graph.schema import Stream
from pgmuda.graph.scope import Scope
from pgmuda.objective.notation import Notation
from pgmuda.objective.plan import Part, Step
from pgmuda.objective.planner import Planner
from pgmuda.objective.terms.base import Term
from pgmuda.syntax import tree as t
from pgmuda.syntax.diagnostics import fault
from pgmuda.syntax.parser import parse_value


def _arrow(expr: t.Expr, scope: Scope) -> tuple[tuple[str, ...], str]:
    if not (isinstance(expr, t.Binary) and expr.operator == "→"):
        raise fault("expected an arrow", expr.span, "write `z → w`, or `(z, y) → w` for several")
    guessed = scope.variable(expr.right)
    if guessed.role not in ("domain", "observed", "input"):
        message = f"a discriminator needs `{guessed.name}` on every row, but it is {guessed.role}"
        raise fault(message, expr.right.span, "name the domain or an observed variable")
    return o.several(o.variable)(expr.left, scope), guessed.name


class Adversary(Term):
    def takes(self) -> o.Signature:
        return o.Signature({"via": self._network}, _arrow, 1, 1)

    def _network(self, expr: t.Expr, scope: Scope) -> tuple[Stage, ...]:
        return read_pipeline(expr, scope, self.model.stages)

    def check(self) -> None:
        self.reads, self.guessed = self.arguments[0]
        self.stages = self.options.get("via") or self._network(
            parse_value("mlp(64, 64)"), Scope({})
        )
        check_shapes(self.stages, [self.model.variables[n] for n in self.reads], None, self.call)

    def formula(self, notation: Notation) -> str:
        return self.over_rows(
            notation, notation.log(notation.density("D", [self.guessed], self.reads))
        )

    def remark(self, notation: Notation) -> str:
        return (
            f"{notation.inline('D')} is a discriminator, which maximizes its own term "
            "whatever that term's weight."
        )

    def evidence(self, planner: Planner, stream: Stream, weight: str) -> list[Step]:
        """What the discriminator reads. A label is the model's own prediction, on every row."""
        return [
            planner.step(
                "{0}.detach()", guess := planner.prediction(name, planner.blind), rank=guess.rank
            )
            if name in self.model.labels
            else planner.step(
                f"rt.scale_gradient({{0}}, {weight})",
                value := planner.value(name, planner.view(stream)),
                rank=value.rank,
            )
            for name in self.reads
        ]

    def plan(self, planner: Planner, weight: str) -> list[Part]:
        words, guessed = planner.vocabulary, self.guessed
        is_class = self.model.variables[guessed].type.kind == "class"
        inputs = [words.space(name) for name in self.reads]
        network = words.network(self.stages, inputs, [f"rt.Real({words.dims(guessed)})"])
        discriminator = words.module(f"discriminator_{guessed}", network)
        score = "rt.class_score({0}, {1})"
        if not is_class:
            score = f"rt.value_score({{0}}, {{1}}, rank={words.rank(guessed)})"
        note = planner.notation.log(planner.notation.density("D", [guessed], self.reads))
        per_row = {}
        for stream in self.streams:
            guess = planner.call(discriminator, *self.evidence(planner, stream, weight), rank="1")
            step = planner.step(
                score, guess, planner.data(guessed), name=f"log_d_{guessed}", note=note
            )
            # With attached weights, the guide would learn to help the discriminator.
            per_row[stream] = planner.expectation(step, detach=True)
        return self.part(planner.mean(per_row, evenly=True), adversarial=True)
