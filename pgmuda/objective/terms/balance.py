"""`balance(y)`: how far the predicted class shares are from the expected ones, to be subtracted.

The class-balance loss of Krause et al. (2010), Discriminative Clustering by Regularized
Information Maximization, with room for shares that truly differ.
"""

from pgmuda.graph import options as o
from pgmuda.objective.notation import Notation
from pgmuda.objective.plan import Part
from pgmuda.objective.planner import Planner
from pgmuda.objective.terms.predicted import PredictorTerm
from pgmuda.objective.vocabulary import arguments


class Balance(PredictorTerm):
    signature = o.Signature(
        {"to": o.choice("labelled", "uniform"), "slack": o.number(1)}, o.variable, 1, 1
    )

    @property
    def follows_labels(self) -> bool:
        return self.name in self.model.labels and self.options.get("to") != "uniform"

    def formula(self, notation: Notation) -> str:
        return notation.kl(self.over_rows(notation, self.predictor(notation)), "π")

    def remark(self, notation: Notation) -> str:
        shares = "the labelled rows' class shares" if self.follows_labels else "equal class shares"
        if (slack := self.options.get("slack", 1)) > 1:
            shares += f", each moved towards the predicted one by a factor of up to {slack:g}"
        return f"{notation.inline('π')} stands for {shares}."

    def plan(self, planner: Planner, weight: str) -> list[Part]:
        words = planner.vocabulary
        options = {"slack": self.options.get("slack", 1)}
        options |= {"label": self.name} if self.follows_labels else {}
        code = f"rt.Imbalance({', '.join([words.dims(self.name), *arguments((), options)])})"
        module = words.module(f"imbalance_{self.name}", code)
        probs = planner.on(self.prediction(planner), self.streams)
        note = self.formula(planner.notation)
        step = planner.call(module, probs, per_row=False, name=f"balance_{self.name}", note=note)
        return self.part(step)
