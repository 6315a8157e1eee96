"""`align(z, kind = mmd)`: how far the target's `z` is from the source's, to be subtracted.

Sun and Saenko (2016), Deep CORAL; Long et al. (2015), Learning Transferable Features with Deep
Adaptation Networks; Rabin et al. (2011), Wasserstein Barycenter and its Application to Texture
Mixing.
"""

from pgmuda.graph import options as o
from pgmuda.graph.schema import Stream
from pgmuda.objective.notation import Notation
from pgmuda.objective.plan import Part, Step
from pgmuda.objective.planner import Planner
from pgmuda.objective.terms.base import Term
from pgmuda.objective.terms.sides import feature, features, if_both_sides, side

_DISTANCES = {
    "mmd": ("rt.mmd", "MMD", "the squared maximum mean discrepancy under Gaussian kernels"),
    "coral": ("rt.coral", "CORAL", "a quarter of the mean squared gap between two covariances"),
    "wasserstein": ("rt.sliced_wasserstein", "SW", "the squared sliced 2-Wasserstein distance"),
}
"""Each kind's function, symbol and meaning."""


class Align(Term):
    signature = o.Signature({"kind": o.choice(*_DISTANCES)}, feature, 1, 1)

    def check(self) -> None:
        self.name: str = self.arguments[0]
        self.function, self.symbol, self.meaning = _DISTANCES[self.options.get("kind", "mmd")]

    @property
    def streams(self) -> list[Stream]:
        return if_both_sides(super().streams)

    def formula(self, notation: Notation) -> str:
        samples = (
            notation.subscript(notation.symbol(self.name), notation.word(word))
            for word in ("source", "target")
        )
        return notation.call(self.symbol, *samples)

    def remark(self, notation: Notation) -> str:
        return f"{notation.inline(notation.word(self.symbol))} is {self.meaning}."

    def plan(self, planner: Planner, weight: str) -> list[Part]:
        samples = [self._sample(planner, target) for target in (False, True)]
        note = self.formula(planner.notation)
        return self.part(
            planner.call(self.function, *samples, name=f"align_{self.name}", note=note)
        )

    def _sample(self, planner: Planner, target: bool) -> Step:
        streams, value = side(self.streams, target), features(planner, self.name)
        # A few labelled target rows fill as much of a batch as all the others, and would skew it.
        usual = [stream for stream in streams if bool(stream.labels) != target] or streams
        rank = f", rank={value.rank}" if value.rank != "1" else ""
        return planner.step(f"rt.as_sample({{0}}{rank})", planner.on(value, usual), per_row=False)
