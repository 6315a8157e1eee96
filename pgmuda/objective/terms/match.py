"""`match(y, along = θ)`: how far each target domain's predictions are from the sources', in
distribution. It is to be subtracted.
"""

from pgmuda.graph import options as o
from pgmuda.graph.schema import Stream
from pgmuda.objective.notation import Notation
from pgmuda.objective.plan import Part
from pgmuda.objective.planner import Planner
from pgmuda.objective.terms.curriculum import CURRICULUM, CurriculumTerm
from pgmuda.objective.terms.sides import if_both_sides, side
from pgmuda.syntax.diagnostics import fault


class Match(CurriculumTerm):
    signature = o.Signature({"neighbours": o.whole(0)} | CURRICULUM, o.variable, 1, 1)
    default_rows = "all"
    needs_class = False

    def check(self) -> None:
        super().check()
        if self.model.group_plate is None:
            fix = f"put the rows in `plate domains by w {{ }}`, or use `align({self.name})`"
            raise fault("`match` needs the rows grouped by domain", self.call.span, fix)
        if not self.along:
            fix = "say what orders the domains, as in `along = θ`"
            raise fault("`match` needs a curriculum", self.call.span, fix)

    @property
    def streams(self) -> list[Stream]:
        # A few labelled target rows would fill whole blocks, and skew their domain's quantiles.
        return if_both_sides([s for s in super().streams if s.target != (self.name in s.labels)])

    def formula(self, notation: Notation) -> str:
        samples = (notation.marked(self.name, word) for word in ("domain", "source"))
        return notation.expect(
            notation.word("domain"), notation.call(self._gap(notation), *samples)
        )

    def remark(self, notation: Notation) -> str:
        outputs = "centred logits" if self.is_class else "predicted means"
        gap = (
            f"{notation.inline(self._gap(notation))} is 0 until a target domain is admitted. It is "
            f"then the mean squared gap between the quantiles of its {outputs} in a batch and the "
            "sources', each output in units of the sources' standard deviation plus 0.001."
        )
        if count := self.options.get("neighbours", 0):
            others = "admitted target" if count == 1 else f"{count} admitted targets"
            gap += f" Its quantiles are first averaged with those of the nearest {others}."
        return f"{gap}\n{self.curriculum_remark(notation)}"

    def _gap(self, notation: Notation) -> str:
        return notation.own("W", self)

    def plan(self, planner: Planner, weight: str) -> list[Part]:
        words, neighbours = planner.vocabulary, self.options.get("neighbours", 0)
        code = f"rt.QuantileGap({self.curriculum(words)}, neighbours={neighbours})"
        gap = words.module(f"match_{self.name}", code)
        output = planner.prediction(self.name, planner.blind)
        if self.is_class:
            predictive = planner.predictive(self.name, planner.blind)
            output = planner.call("rt.centred_logits", predictive, rank="1")
        output = planner.expectation(output)
        # The sums over branches leave dims of size 1 in front.
        output = planner.step(f"{{0}}.flatten(0, -2 - {output.rank})", output, rank=output.rank)
        sources, targets = side(self.streams, False), side(self.streams, True)
        inputs = [planner.on(output, sources), planner.on(output, targets)]
        inputs.append(planner.on(planner.data(self.domain), targets))
        return self.part(planner.call(gap, *inputs, name=f"match_{self.name}", per_row=False))
