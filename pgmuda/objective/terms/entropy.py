"""`entropy(y)`: how unsure the predictor is, to be subtracted.

Grandvalet and Bengio (2004), Semi-supervised Learning by Entropy Minimization.
"""

from pgmuda.graph import options as o
from pgmuda.objective.notation import Notation
from pgmuda.objective.plan import Part
from pgmuda.objective.planner import Planner
from pgmuda.objective.terms.predicted import PredictorTerm


class Entropy(PredictorTerm):
    signature = o.Signature({}, o.variable, 1, 1)

    def formula(self, notation: Notation) -> str:
        return self.over_rows(notation, notation.entropy(self.predictor(notation)))

    def plan(self, planner: Planner, weight: str) -> list[Part]:
        predictive = planner.predictive(self.name, planner.blind)
        note = planner.notation.entropy(self.predictor(planner.notation))
        step = planner.step("{0}.entropy()", predictive, name=f"entropy_{self.name}", note=note)
        return self.part(planner.mean_of(self.streams, lambda _: step))
