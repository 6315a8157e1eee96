"""`align(z, kind = mmd)`: how far the target's `z` is from the source's, to be subtracted.

Sun and Saenko (2016), Deep CORAL; Long et al. (2015), Learning Transferable Features with Deep
Adaptation Networks; Rabin et al. (2011), Wasserstein Barycenter and its Application to Texture
Mixing; Peng et al. (2019), Moment Matching for Multi-Source Domain Adaptation.
"""

from pgmuda.graph import options as o
from pgmuda.graph.schema import Stream
from pgmuda.objective.notation import Notation
from pgmuda.objective.plan import Part, Step
from pgmuda.objective.planner import Planner
from pgmuda.objective.prose import named
from pgmuda.objective.terms.base import Term
from pgmuda.objective.terms.sides import feature, features, features_remark, if_both_sides, side
from pgmuda.syntax.diagnostics import fault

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
    signature = o.Signature(
        {"kind": o.choice(*_DISTANCES, "moments"), "near": feature}, feature, 1, 1
    )

    def check(self) -> None:
        self.name: str = self.arguments[0]
        self.kind: str = self.options.get("kind", "mmd")
        self.near: str | None = self.options.get("near")
        if self.kind == "moments":
            self._check_moments()
        elif self.near:
            message = "only `kind = moments` has the option `near`"
            raise fault(message, self.call.span, "remove it, or add `kind = moments`")

    def _check_moments(self) -> None:
        if self.model.group_plate is None:
            fix = "put the rows in `plate domains by w { }`, or use another `kind`"
            raise fault("`kind = moments` needs the rows grouped by domain", self.call.span, fix)
        for name in filter(None, (self.name, self.near)):
            if self.model.level(name) == "global":
                fix = "name a variable of each row, or of each domain"
                raise fault(f"`{name}` is the same in all domains", self.call.span, fix)

    @property
    def streams(self) -> list[Stream]:
        return if_both_sides(super().streams)

    @property
    def sees_labels(self) -> bool:
        return False

    def formula(self, notation: Notation) -> str:
        samples = (notation.marked(self.name, word) for word in ("source", "target"))
        if self.kind != "moments":
            return notation.call(_DISTANCES[self.kind][1], *samples)
        gap = notation.call(notation.own("gap"), *samples)
        sources = notation.over("Σ", notation.word("source"))
        weighted = notation.product([sources, notation.own("share", self), gap])
        return notation.expect(notation.word("target"), weighted)

    def remark(self, notation: Notation) -> str:
        meaning = self._of_moments if self.kind == "moments" else self._of_distance
        compared = (features_remark(notation, name) for name in (self.name, self.near) if name)
        return "\n".join([meaning(notation), *compared])

    def _of_moments(self, notation: Notation) -> str:
        share = "is the same for each source, and sums to 1"
        if self.near:
            share = (
                "is the softmax over sources of minus the Euclidean distance between the two "
                f"domains' moments of {named(notation, [self.near])}, held fixed"
            )
        return (
            "A domain's moments are each entry's mean and mean square, over its labelled rows in "
            "the batch if it is a source, or its unlabelled ones if it is a target. "
            f"{notation.inline(notation.own('gap'))} is the mean squared difference between a "
            "source domain's moments and a target domain's. Target domains count alike.\n"
            f"{notation.inline(notation.own('share', self))} {share}."
        )

    def _of_distance(self, notation: Notation) -> str:
        _, symbol, meaning = _DISTANCES[self.kind]
        a, b, c, m = map(notation.own, "abcm")
        gap = notation.squared_norm(f"{a} − {b}")
        meaning = meaning.format(
            kernel=notation.inline(notation.maths("exp(-gap / (c * m))", gap=gap, c=c, m=m)),
            widths=notation.inline(f"{c} = 0.25, 0.5, 1, 2, 4"),
            typical=notation.inline(m),
        )
        return (
            f"{notation.inline(notation.word(symbol))} is {meaning}.\n"
            "The two samples are a batch's labelled source rows and unlabelled target rows, or all "
            "rows of a side that has no such rows."
        )

    def plan(self, planner: Planner, weight: str) -> list[Part]:
        name, note = f"align_{self.name}", self.formula(planner.notation)
        if self.kind != "moments":
            samples = [self._sample(planner, target) for target in (False, True)]
            return self.part(planner.call(_DISTANCES[self.kind][0], *samples, name=name, note=note))
        gaps = planner.step("{0}.square().mean(-1)", self._differences(planner, self.name))
        if self.near:
            code = "{0}.detach().norm(dim=-1).neg().softmax(-1)"
            shares = planner.step(code, self._differences(planner, self.near), name="source_shares")
            gaps = planner.step("({0} * {1}).sum(-1)", shares, gaps)
        return self.part(planner.step("{0}.mean()", gaps, name=name, note=note))

    def _side(self, planner: Planner, name: str, target: bool) -> Step:
        streams = side(self.streams, target)
        # A few labelled target rows fill as much of a batch as all the others, and would skew it.
        usual = [stream for stream in streams if bool(stream.labels) != target] or streams
        return planner.on(features(planner, name), usual)

    def _sample(self, planner: Planner, target: bool) -> Step:
        value = self._side(planner, self.name, target)
        rank = f", rank={value.rank}" if value.rank != "1" else ""
        return planner.step(f"rt.as_sample({{0}}{rank})", value, per_row=False)

    def _differences(self, planner: Planner, name: str) -> Step:
        """`(targets, sources, moments)`. Each block of the batch holds one domain."""
        moments = []
        for target, word in ((True, "target"), (False, "source")):
            value = self._side(planner, name, target)
            # The sums over branches leave dims of size 1 in front.
            code = f"{{0}}.flatten(0, -2 - {value.rank}).flatten(2)"
            rows = planner.step(code, value, per_row=False, name=f"{word}_{name}")
            code = "torch.cat([{0}.mean(1), {0}.square().mean(1)], -1)"
            moments.append(planner.step(code, rows, name=f"{word}_moments_{name}"))
        return planner.step("{0}.unsqueeze(1) - {1}", *moments, name=f"differences_{name}")
