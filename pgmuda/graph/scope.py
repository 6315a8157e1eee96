"""What names mean within an expression, and the arithmetic of constants."""

import math
import operator
from collections.abc import Callable, Mapping

from attrs import evolve, field, frozen

from pgmuda.errors import suggest
from pgmuda.graph.model import Variable
from pgmuda.syntax import tree as t
from pgmuda.syntax.diagnostics import Faults, SpecError, fault
from pgmuda.syntax.names import RESERVED
from pgmuda.syntax.printer import show

MAX_CONSTANT_PARTS = 100

_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": math.pow,
}


@frozen
class Scope:
    values: Mapping[str, t.Expr]
    variables: Mapping[str, Variable] = field(factory=dict)

    def fold(self, expr: t.Expr) -> t.Expr:
        """Put the constants in, and do the arithmetic that has only numbers."""
        match expr:
            case t.Name() if expr.id in self.values:
                return evolve(self.values[expr.id], span=expr.span)
            case t.Number(value):
                return _finite(lambda: value, expr)
            case t.Negation(operand):
                inner = self.fold(operand)
                if isinstance(inner, t.Number):
                    return t.Number(-inner.value, span=expr.span)
                return evolve(expr, operand=inner)
            case t.Binary(sign, left, right):
                a, b = self.fold(left), self.fold(right)
                if isinstance(a, t.Number) and isinstance(b, t.Number) and sign in _ARITHMETIC:
                    return _finite(lambda: _ARITHMETIC[sign](a.value, b.value), expr)
                return evolve(expr, left=a, right=b)
            case t.Items(items):
                return evolve(expr, items=tuple(map(self.fold, items)))
            case t.Call(_, arguments, options):
                folded = tuple(evolve(o, value=self.fold(o.value)) for o in options)
                return evolve(expr, arguments=tuple(map(self.fold, arguments)), options=folded)
        return expr

    def number(self, expr: t.Expr) -> float:
        folded = self.fold(expr)
        if isinstance(folded, t.Number):
            return folded.value
        for name in t.names_in(folded):
            if name.id not in self.variables:
                hint = suggest(name.id, self.values) or f"add `const {name.id} = ...`"
                raise fault(f"unknown constant `{name.id}`", name.span, hint)
        raise fault(f"expected a number, not `{show(expr)}`", expr.span, "write a number")

    def variable(self, expr: t.Expr) -> Variable:
        if not isinstance(expr, t.Name):
            raise fault(f"expected a variable, not `{show(expr)}`", expr.span, "write its name")
        if expr.id not in self.variables:
            hint = suggest(expr.id, [*self.variables, *self.values])
            raise fault(f"unknown variable `{expr.id}`", expr.span, hint)
        return self.variables[expr.id]


def evaluate_constants(constants: Mapping[str, t.Binding], faults: Faults) -> dict[str, t.Expr]:
    """Each constant may use those declared before it. A faulty one counts as 1 from there on."""
    values: dict[str, t.Expr] = {}
    for name, binding in constants.items():
        try:
            values[name] = _constant(binding, Scope(values), constants)
        except SpecError as error:
            faults.found += error.diagnostics
            values[name] = t.Number(1)
    return values


def _constant(binding: t.Binding, scope: Scope, constants: Mapping[str, t.Binding]) -> t.Expr:
    if binding.name.id in RESERVED:
        raise fault(f"`{binding.name.id}` is a reserved word", binding.name.span, "rename it")
    value = scope.fold(binding.value)
    for name in t.names_in(value):
        if name.id in constants:
            raise fault(f"`{name.id}` is used before it is defined", name.span, "define it earlier")
    if sum(1 for _ in t.walk(value)) > MAX_CONSTANT_PARTS:
        message = f"this constant has more than {MAX_CONSTANT_PARTS} parts"
        raise fault(message, binding.span, "simplify it")
    if isinstance(value, t.Binary | t.Negation):
        for part in t.walk(value):
            if isinstance(part, t.Call):
                return value
        scope.number(value)
    return value


def _finite(compute: Callable[[], float], expr: t.Expr) -> t.Number:
    try:
        value = compute()
    except (ArithmeticError, ValueError):
        value = math.nan
    if not abs(value) < 1e30:
        raise fault(f"`{show(expr)}` is not a finite number", expr.span, "check the arithmetic")
    return t.Number(value, span=expr.span)
