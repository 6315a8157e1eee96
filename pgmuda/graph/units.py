"""Where the data's own units matter."""

from collections.abc import Iterator

from pgmuda.graph.formulas import PARAM, SHARED_PARAM
from pgmuda.graph.model import Factor, Model
from pgmuda.syntax import tree as t


def in_own_units(model: Model) -> set[str]:
    """Rescaling these variables would change what the spec's numbers and arithmetic mean."""
    found = set()
    for name, factor in model.p.items():
        for expr in _formulas(factor):
            found |= {name, *(mention.id for mention in t.names_in(expr))}
    for variable in model.variables.values():
        if variable.definition is not None:
            found.update(_operands(model, variable.definition))
    return found


def may_lie_far(model: Model, factor: Factor) -> bool:
    """Whether a factor's free parameters follow numbers that are not standardised."""
    child = model.variables[factor.child]
    if child.type.kind in ("class", "binary", "sticks"):
        return False
    if factor.side == "q":
        among_globals = not child.plates and not factor.pool
        return not factor.parents or (among_globals and [s.name for s in factor.stages] == ["mlp"])
    if child.from_data:
        return child.type.kind != "real" or bool(_formulas(factor))
    return model.level(child.name) != "row" and not factor.learned


def _formulas(factor: Factor) -> list[t.Expr]:
    return [expr for expr in factor.given.values() if expr not in (PARAM, SHARED_PARAM)]


def _operands(model: Model, expr: t.Expr) -> Iterator[str]:
    """The names in a formula, but for those that are handed to a network or standardised."""
    if isinstance(expr, t.Name):
        yield expr.id
    elif not (isinstance(expr, t.Call) and expr.function.text in (*model.stages, "standardize")):
        for child in t.children(expr):
            yield from _operands(model, child)
