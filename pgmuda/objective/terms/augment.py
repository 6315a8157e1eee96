"""The `augment = augment(rotate = 10, ...)` option that several terms take."""

from typing import Any

from pgmuda.graph import options as o
from pgmuda.graph.scope import Scope
from pgmuda.objective.planner import Planner, View
from pgmuda.objective.vocabulary import arguments
from pgmuda.syntax.tree import Expr, Name

_AMOUNTS = dict.fromkeys(("rotate", "shear", "shift", "noise", "intensity"), o.number(0))
_SHARES = dict.fromkeys(("invert", "erase", "scratch"), o.fraction)
_AUGMENT = o.Signature(_AMOUNTS | {"scale": o.number(0, 0.9)} | _SHARES)


def read_augment(expr: Expr, scope: Scope) -> dict[str, Any] | None:
    if (folded := scope.fold(expr)) == Name("none"):
        return None
    _, amounts = _AUGMENT.read(o.lookup(folded, ("augment", "none"), "augmentation"), scope)
    return amounts


def perturbed(planner: Planner, amounts: dict[str, Any] | None, copy: int = 0) -> View:
    """Prediction's view of rows whose inputs are perturbed. Equal requests share their work."""
    if not amounts:
        return planner.blind
    code = f"rt.Augment({', '.join(arguments((), amounts))})"
    vocabulary = planner.vocabulary
    made = [f"self.{name}" for name, other in vocabulary.modules.items() if other == code]
    return View(planner.blind.hidden, made[0] if made else vocabulary.module("augment", code), copy)
