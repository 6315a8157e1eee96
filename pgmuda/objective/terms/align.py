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
from pgmuda.objective.terms.sides import feature, features, features_remark, if_both_sides, side

_DISTANCES = {
    "mmd": (
        "rt.mmd",
        "MMD",
        "the unbiased squared maximum mean discrepancy, on at most 256 rows a side. Its kernel is "
        "the mean of {kernel} over {widths}, where {typical} is the mean squared distance between "
        "those rows",
    ),
    "coral": (
        "rt.coral",
        "CORAL",
        "a quarter of the mean squared gap between the entries of two unbiased covariances",
    ),
    "wasserstein": (
        "rt.sliced_wasserstein",
        "SW",
        "the squared 2-Wasserstein distance along a direction, averaged over 64 random ones",
    ),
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

    @property
    def sees_labels(self) -> bool:
        return False

    def formula(self, notation: Notation) -> str:
        samples = (notation.marked(self.name, word) for word in ("source", "target"))
        return notation.call(self.symbol, *samples)

    def remark(self, notation: Notation) -> str:
        a, b, c, m = map(notation.own, "abcm")
        gap = notation.squared_norm(f"{a} − {b}")
        meaning = self.meaning.format(
            kernel=notation.inline(notation.maths("exp(-gap / (c * m))", gap=gap, c=c, m=m)),
            widths=notation.inline(f"{c} = 0.25, 0.5, 1, 2, 4"),
            typical=notation.inline(m),
        )
        return (
            f"{notation.inline(notation.word(self.symbol))} is {meaning}.\n"
            "The two samples are a batch's labelled source rows and unlabelled target rows, or all "
            f"rows of a side that has no such rows.\n{features_remark(notation, self.name)}"
        )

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
