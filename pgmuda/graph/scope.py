"""What names mean within an expression, and the arithmetic of constants."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice

import networkx as nx
from attrs import evolve, field, frozen

from pgmuda.errors import choices
from pgmuda.graph.model import Variable
from pgmuda.syntax import tree as t
from pgmuda.syntax.diagnostics import Faults, SpecError, fault
from pgmuda.syntax.names import RESERVED, suggest_name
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
class Faulty(t.Expr):
    """The value of a faulty constant. Each use raises the same fault, which is shown once."""

    error: SpecError


@frozen
class Scope:
    values: Mapping[str, t.Expr]
    variables: Mapping[str, Variable] = field(factory=dict)

    def fold(self, expr: t.Expr) -> t.Expr:
        """Put the constants in, and do the arithmetic that has only numbers."""
        match expr:
            case t.Name() if expr.id in self.values:
                if isinstance(known := self.values[expr.id], Faulty):
                    raise SpecError(known.error.diagnostics)
                return evolve(known, span=expr.span)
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
        for name in t.names_in(expr):
            if name.id in self.values:
                if not isinstance(value := self.fold(name), t.Number):
                    message = f"`{name.id}` is `{show(value)}`, which is not a number"
                    raise fault(message, name.span, f"give `{name.id}` a number")
            elif name.id not in (*self.variables, "true", "false"):
                hint = suggest_name(name.id, self.values, f"add `const {name.id} = ...`")
                raise fault(f"unknown constant `{name.id}`", name.span, hint)
        raise fault(f"expected a number, not `{show(expr)}`", expr.span, "write a number")

    def variable(self, expr: t.Expr) -> Variable:
        if not isinstance(expr, t.Name):
            fix = "write a variable's name; `:=` gives a formula one"
            raise fault(f"expected a variable, not `{show(expr)}`", expr.span, fix)
        if expr.id in self.values and expr.id not in self.variables:
            raise fault(f"`{expr.id}` is a constant", expr.span, "name a variable")
        if expr.id not in self.variables:
            known = [*self.variables, *self.values]
            hint = suggest_name(expr.id, known, choices(self.variables))
            raise fault(f"unknown variable `{expr.id}`", expr.span, hint)
        return self.variables[expr.id]


def in_order_of_use(
    bindings: Mapping[str, t.Binding], uses: Callable[[t.Expr], Iterable[str]], faults: Faults
) -> Iterator[tuple[str, SpecError | None]]:
    """Each name after those that it uses, and its fault if it is defined by way of itself.

    Order of appearance would not do: an override may use a name that its own file introduces.
    """
    graph = nx.DiGraph()
    graph.add_nodes_from(bindings)
    for name, binding in bindings.items():
        graph.add_edges_from((used, name) for used in uses(binding.value) if used in bindings)
    groups = nx.condensation(graph)
    for group in nx.topological_sort(groups):
        names = sorted(groups.nodes[group]["members"])
        error = None
        if len(names) > 1 or graph.has_edge(names[0], names[0]):
            listed = ", ".join(f"`{name}`" for name in names)
            how = "are defined by each other" if names[1:] else "is defined by itself"
            error = fault(f"{listed} {how}", bindings[names[0]].span, "break the circle")
            faults.extend(error.diagnostics)
        yield from ((name, error) for name in names)


def mentioned(expr: t.Expr) -> list[str]:
    """The variables and constants that `expr` names, each once."""
    return list(dict.fromkeys(name.id for name in t.names_in(expr)))


def evaluate_constants(constants: Mapping[str, t.Binding], faults: Faults) -> dict[str, t.Expr]:
    values: dict[str, t.Expr] = {}
    for name, circle in in_order_of_use(constants, mentioned, faults):
        try:
            values[name] = Faulty(circle) if circle else _constant(constants[name], Scope(values))
        except SpecError as error:
            faults.extend(error.diagnostics)
            values[name] = Faulty(error)
    return {name: values[name] for name in constants}


def _constant(binding: t.Binding, scope: Scope) -> t.Expr:
    if binding.name.id in RESERVED:
        raise fault(f"`{binding.name.id}` is a reserved word", binding.name.span, "rename it")
    value = scope.fold(binding.value)
    if next(islice(t.walk(value), MAX_CONSTANT_PARTS, None), None):
        message = f"this constant has more than {MAX_CONSTANT_PARTS} parts"
        raise fault(message, binding.span, "simplify it")
    if isinstance(value, t.Binary | t.Negation):
        for part in t.walk(value):
            if isinstance(part, t.Call):
                return value
        scope.number(binding.value)
    return value


def _finite(compute: Callable[[], float], expr: t.Expr) -> t.Number:
    try:
        value = compute()
    except (ArithmeticError, ValueError):
        value = math.nan
    if not abs(value) < 1e30:
        raise fault(f"`{show(expr)}` is not a finite number", expr.span, "check the arithmetic")
    return t.Number(value, span=expr.span)
