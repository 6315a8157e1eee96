"""A term's weight: a number, or arithmetic on schedules over the share of training done."""

from pgmuda.graph import options as o
from pgmuda.graph.scope import Scope
from pgmuda.syntax import tree as t
from pgmuda.syntax.diagnostics import fault
from pgmuda.syntax.printer import infix

ONE = t.Number(1)
SCHEDULES = {
    "ramp": o.Signature({}, o.fraction, 2, 2),
    "fade": o.Signature({}, o.fraction, 2, 2),
    "rise": o.Signature({}, o.positive, 1, 1),
}


def read_weight(expr: t.Expr, scope: Scope) -> t.Expr:
    """Check a weight, and give it with its constants folded in."""
    match folded := scope.fold(expr):
        case t.Binary("+" | "-" | "*" | "/" | "^", left, right):
            read_weight(left, scope)
            read_weight(right, scope)
        case t.Negation(operand):
            read_weight(operand, scope)
        case t.Call():
            name = o.lookup(folded, SCHEDULES, "schedule").function.text
            ends, _ = SCHEDULES[name].read(folded, scope)
            if len(ends) == 2 and ends[0] >= ends[1]:
                raise fault(f"`{name}` must start before it ends", folded.span, f"{name}(0.1, 0.5)")
        case _:
            scope.number(folded)
    return folded


def times(first: t.Expr, second: t.Expr) -> t.Expr:
    if ONE in (first, second):
        return second if first == ONE else first
    return t.Binary("*", first, second, span=second.span)


def weight_code(weight: t.Expr, progress: str) -> str:
    def atom(expr: t.Expr) -> str:
        if isinstance(expr, t.Call):
            return f"rt.{expr.function.text}({', '.join([progress, *map(atom, expr.arguments)])})"
        assert isinstance(expr, t.Number)
        return f"{expr.value:.12g}"

    return infix(weight, atom, "**")
