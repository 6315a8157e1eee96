"""`consistency(y, augment = ...)`: a perturbed row should get the clean row's prediction.

For a class this is Sohn et al. (2020), FixMatch; for a number, the Π-model of Laine and Aila
(2017), Temporal Ensembling for Semi-Supervised Learning.
"""

from pgmuda.graph import options as o
from pgmuda.objective.notation import Notation
from pgmuda.objective.plan import Part, Step
from pgmuda.objective.planner import Planner
from pgmuda.objective.terms.augment import perturbed, read_augment
from pgmuda.objective.terms.predicted import PredictorTerm

THRESHOLD = 0.9


class Consistency(PredictorTerm):
    signature = o.Signature({"augment": read_augment, "threshold": o.fraction}, o.variable, 1, 1)
    needs_class = False

    @property
    def threshold(self) -> float:
        return float(self.options.get("threshold", THRESHOLD))

    def formula(self, notation: Notation) -> str:
        clean, noisy = (self._guess(notation, word) for word in ("clean", "perturbed"))
        if not self.is_class:
            return self.over_rows(notation, f"−{notation.squared_norm(f'{noisy} − {clean}')}")
        factor = self.model.predictor(self.name)
        letter = notation.subscript(factor.side, notation.word("perturbed"))
        score = notation.log(notation.call(letter, clean))
        return self.over_rows(notation, notation.product([notation.word("sure"), score]))

    def remark(self, notation: Notation) -> str:
        clean, noisy = (notation.inline(self._guess(notation, w)) for w in ("clean", "perturbed"))
        if not self.is_class:
            return f"{clean}, held fixed, and {noisy} are a row's predicted means."
        return (
            f"{clean} is a row's likeliest class before it is perturbed. "
            f"{notation.inline(notation.word('sure'))} is 1 where that has a probability of "
            f"at least {self.threshold:g}, and else 0."
        )

    def plan(self, planner: Planner, weight: str) -> list[Part]:
        step = self._per_row(planner)
        return self.part(planner.mean_of(self.streams, lambda _: step))

    def _per_row(self, planner: Planner) -> Step:
        view, teacher = perturbed(planner, self.options.get("augment")), self.prediction(planner)
        if self.is_class:
            student = planner.predictive(self.name, view)
            code = f"rt.agreement({{0}}, {{1}}, threshold={self.threshold:g})"
        else:
            student = planner.prediction(self.name, view)
            code = f"rt.closeness({{0}}, {{1}}, rank={student.rank})"
        return planner.step(code, student, teacher, name=f"consistency_{self.name}")

    def _guess(self, notation: Notation, word: str) -> str:
        return notation.subscript(notation.symbol(self.name), notation.word(word))
