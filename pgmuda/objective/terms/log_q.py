"""`log q(y)`: how well an observed variable is predicted when it is hidden.

This is the classification term of Kingma et al. (2014), Semi-supervised Learning with Deep
Generative Models.
"""

from functools import partial

from attrs import evolve

from pgmuda.graph import options as o
from pgmuda.graph.model import Factor
from pgmuda.graph.schema import Stream
from pgmuda.graph.stacks import is_fitted
from pgmuda.objective.arithmetic import Written
from pgmuda.objective.notation import Notation
from pgmuda.objective.plan import Part, Step
from pgmuda.objective.planner import Planner
from pgmuda.objective.streams import missing
from pgmuda.objective.terms.augment import (
    perturbed,
    perturbed_factor,
    perturbed_remark,
    read_augment,
)
from pgmuda.objective.terms.base import Term
from pgmuda.objective.terms.elbo import label
from pgmuda.objective.weights import ONE
from pgmuda.syntax.diagnostics import fault
from pgmuda.syntax.tree import Binary, Number


class LogQ(Term):
    signature = o.Signature(
        {"given": o.several(label), "augment": read_augment, "prior": o.number(0)}, o.variable, 1, 1
    )
    titled = ("given",)

    def check(self) -> None:
        variable, span = self.model.variables[self.arguments[0]], self.call.arguments[0].span
        if not variable.from_data:
            message = f"`{variable.name}` is never observed, so there is nothing to score"
            raise fault(message, span, "name a label")
        if variable.role != "label" and variable.name not in self.model.q:
            fix = f"add one, as in `q {{ z → {variable.name} }}`"
            raise fault(f"`{variable.name}` has no factor in `q`", span, fix)
        if self.given and variable.name not in self.hidden:
            fix = "name a label first, and only other labels in `given`"
            raise fault(f"`{variable.name}` cannot be predicted given these labels", span, fix)
        if self.rows == "all" and variable.role == "label":
            self.rows = "labelled"

    @property
    def given(self) -> frozenset[str]:
        return frozenset(self.options.get("given", ()))

    @property
    def hidden(self) -> frozenset[str]:
        """The pattern whose guide makes the prediction."""
        return frozenset(self.model.labels) - self.given

    @property
    def streams(self) -> list[Stream]:
        needed = self.given | ({self.arguments[0]} & set(self.model.labels))
        return [stream for stream in super().streams if needed <= stream.labels]

    @property
    def sees_labels(self) -> bool:
        return False

    @property
    def factor(self) -> Factor:
        return self.model.predictor(self.arguments[0], self.hidden)

    @property
    def precision(self) -> float:
        """Of the prior on the weights of the predictor's network; 0 where there is none."""
        return (
            self.options.get("prior", 0)
            if self.factor.stages and not is_fitted(self.factor.stages)
            else 0
        )

    def formula(self, notation: Notation) -> str:
        fit = self.over_rows(notation, self.log_score(notation))
        if not self.precision:
            return fit
        rows, weights = self._row_count(notation), self._weights(notation)
        squares = [
            notation.weighted(Number(precision), notation.squared_norm(symbol))
            for symbol, precision in weights.values()
        ]
        total = notation.brackets(" + ".join(squares)) if squares[1:] else squares[0]
        share = Binary("/", ONE, Binary("*", Number(2), Written(rows)))
        return notation.braces(f"{fit} − {notation.weighted(share, total)}")

    def log_score(self, notation: Notation) -> str:
        return notation.log(perturbed_factor(notation, self.factor, self.options.get("augment")))

    def remark(self, notation: Notation) -> str:
        lines = [perturbed_remark(notation, self.factor, self.options.get("augment"))]
        if any(map(self._other_labels, self.streams)):
            lines.append("A term that scores a label reads the row's other labels all the same.")
        if any(map(self._lacking_classes, self.streams)):
            lines.append("An exact sum over a label that the row lacks is inside the logarithm.")
        if self.precision:
            network = f"the network of {notation.inline(notation.factor(self.factor))}"
            weights = {key: notation.inline(w) for key, (w, _) in self._weights(notation).items()}
            if len(weights) == 1:
                held = f"{weights.popitem()[1]} holds the weights of {network}"
            else:
                held = f"{weights['direct']} holds the weights that lead straight from the inputs "
                held += f"of {network} to its outputs, and {weights['hidden']} its other weights"
            lines.append(f"{held}, without the biases. Their squares are a Gaussian log prior.")
            lines.append(
                f"{notation.inline(self._row_count(notation))} counts the {self._counted}."
            )
        return "\n".join(lines)

    @property
    def _counted(self) -> str:
        if self.rows == "all":
            return "rows"
        return "labelled rows" if self.rows == "labelled" else f"{self.rows} rows that are scored"

    def _row_count(self, notation: Notation) -> str:
        symbol = notation.subscript("N", notation.word(self.rows))
        return notation.apart(symbol, frozenset(self.streams))

    def _weights(self, notation: Notation) -> dict[str, tuple[str, float]]:
        """The symbol and the precision of each kind of weight that `rt.log_prior` tells apart."""
        body = [stage for stage in self.factor.stages if stage.name != "linear" or stage.arguments]
        skips = len(body) == 1 and body[0].name == "mlp" and body[0].options.get("skip")
        precisions = {"hidden": self.precision} if body else {}
        precisions |= {"direct": 1} if skips or not body else {}
        below = {kind: notation.word(kind) if skips else "" for kind in precisions}
        symbols = {k: notation.subscript("W", word) if word else "W" for k, word in below.items()}
        return {k: (notation.apart(symbols[k], self.factor.key), x) for k, x in precisions.items()}

    def _other_labels(self, stream: Stream) -> frozenset[str]:
        """A label is scored on the true values of the others, as in the chain rule."""
        name = self.arguments[0]
        return stream.labels - {name} if name in self.model.labels else frozenset()

    def _lacking_classes(self, stream: Stream) -> frozenset[str]:
        """The other class labels, of a stream that has the scored label and not these."""
        if self.arguments[0] not in self.model.labels:
            return frozenset()
        lacking = missing(self.model, stream)
        return frozenset(n for n in lacking if self.model.variables[n].type.kind == "class")

    def score(self, planner: Planner, stream: Stream) -> Step:
        """The log-probability of each row's true value."""
        name, view = self.arguments[0], perturbed(planner, self.options.get("augment"))
        view = evolve(view, hidden=self.hidden, given=self._other_labels(stream) - self.given)
        note = planner.notation.log(planner.notation.factor(self.factor))
        inputs = planner.predictive(name, view), planner.data(name)
        score = planner.step("{0}.log_prob({1})", *inputs, name=f"log_q_{name}", note=note)
        # A mean of logarithms would ask every class to explain the row, and so blur their effects.
        lacking = self._lacking_classes(stream)
        return planner.expectation(score, within_log=lacking) if lacking else score

    def plan(self, planner: Planner, weight: str) -> list[Part]:
        parts = self.part(planner.mean_of(self.streams, partial(self.score, planner)))
        if self.precision:
            network = f"{planner.vocabulary.method(self.factor)}_net"
            code = f"rt.log_prior(self.{network}, {self.precision}) / {{rows}}.size"
            step = planner.step(code, rows=frozenset(self.streams))
            parts.append(Part(f"{self.title}: prior", step, ONE))
        return parts
