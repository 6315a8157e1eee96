"""The support and shape of an expression in a definition or a family's argument."""

from collections.abc import Mapping

from attrs import frozen

from pgmuda.errors import choices, suggest
from pgmuda.graph.model import Stage
from pgmuda.graph.networks import check_shapes
from pgmuda.graph.schema import Kind, Type
from pgmuda.graph.scope import Scope
from pgmuda.syntax import tree as t
from pgmuda.syntax.diagnostics import fault
from pgmuda.syntax.printer import show

PARAM = t.Name("param")
SHARED_PARAM = t.Call(PARAM, (t.Number(1),))
"""`param(1)`: one learned number for all of a variable's entries."""
SCALAR: tuple[int, ...] = ()
"""The shape of a plain number, which fits any other."""

ELEMENTWISE: dict[str, Kind] = {
    "exp": "positive",
    "softplus": "positive",
    "sqrt": "positive",
    "sigmoid": "unit",
    "softmax": "simplex",
    "log": "real",
    "tanh": "real",
    "standardize": "real",
    "detach": "real",
}
SUMMARIES: dict[str, Kind] = {"mean": "real", "sum": "real", "std": "positive"}
"""Of one row's vector."""
POSITIVE = ("positive", "unit", "simplex", "sticks")


@frozen
class Formulas:
    scope: Scope
    nets: Mapping[str, tuple[Stage, ...]]
    target: Type | None = None
    """Within a family's argument: what `param` and a network's output stand for."""
    plates: frozenset[str] | None = None
    """Within a family's argument: the plates of the factor's child."""

    def type_of(self, expr: t.Expr) -> Type:
        """`expr` must have been folded."""
        match expr:
            case t.Number(value):
                return Type(_kind_of([value]), SCALAR)
            case t.Items(items) if items:
                values = [self.scope.number(item) for item in items]
                simplex = min(values) > 0 and abs(sum(values) - 1) < 1e-4
                return Type("simplex" if simplex else _kind_of(values), (len(values),))
            case _ if self.target and expr in (PARAM, SHARED_PARAM):
                return self.target
            case t.Name("param") | t.Call(t.Name("param")):
                message = f"`{show(expr)}` cannot stand here"
                fix = "in a family's argument, write `param`, or `param(1)` for one shared number"
                raise fault(message, expr.span, fix)
            case t.Name():
                return self._number_variable(expr)
            case t.Negation(operand):
                return Type("real", self.type_of(operand).shape)
            case t.Binary("+" | "-" | "*" | "/" | "^"):
                return self._arithmetic(expr)
            case t.Index(base, (index,)):
                return self._choice(base, index)
            case t.Call():
                return self._call(expr)
        fix = "use variables, numbers, + - * / ^, functions and named networks"
        raise fault(f"`{show(expr)}` is not a value", expr.span, fix)

    def _number_variable(self, name: t.Name) -> Type:
        type_ = self.scope.variable(name).type
        if type_.kind == "class":
            fix = f"pick with it, as in `μ[{name.id}]`, or let a table or network read it"
            raise fault(f"`{name.id}` is a class, not a number", name.span, fix)
        return type_

    def _arithmetic(self, expr: t.Binary) -> Type:
        left, right = self.type_of(expr.left), self.type_of(expr.right)
        positive = left.kind in POSITIVE and right.kind in POSITIVE and expr.operator != "-"
        kind: Kind = "positive" if positive else "real"
        if expr.operator == "*" and left.kind == right.kind == "unit":
            kind = "unit"
        a, b = left.shape, right.shape
        if a is None or b is None:
            return Type(kind)
        if not fits(a, b) and not fits(b, a):
            message = f"the shapes {list(a)} and {list(b)} do not match"
            raise fault(message, expr.span, "give both sides the same size")
        return Type(kind, b if fits(a, b) else a)

    def _choice(self, base: t.Name, index: t.Expr) -> Type:
        table, chooser = self.scope.variable(base), self.scope.variable(index)
        self._number_variable(base)
        if chooser.type.kind != "class":
            fix = f"index with a class, or declare `{chooser.name} : class`"
            raise fault(f"`{chooser.name}` is not a class", index.span, fix)
        if table.plates - chooser.plates or table.type.shape is None:
            return table.type
        count, *rest = table.type.shape
        if chooser.type.shape not in (None, (count,)):
            message = f"`{chooser.name}` is {chooser.type}, but `{table.name}` has {count} entries"
            raise fault(message, index.span, "make the two sizes equal")
        kind = "unit" if table.type.kind in ("simplex", "sticks") else table.type.kind
        return Type(kind, tuple(rest) or (1,))

    def _call(self, call: t.Call) -> Type:
        name = call.function.text
        if name in self.nets:
            return self._network(call, self.nets[name])
        functions = ELEMENTWISE | SUMMARIES
        if name not in functions:
            declare = f"write `net {name} = mlp(64)`, or {choices(functions)}"
            hint = suggest(name, [*functions, *self.nets], declare)
            raise fault(f"unknown function or network `{name}`", call.function.span, hint)
        if len(call.arguments) != 1 or call.options:
            raise fault(f"`{name}` takes one argument", call.span, f"write `{name}(x)`")
        inner = self.type_of(call.arguments[0])
        if not t.names_in(call) and not isinstance(call.arguments[0], t.Call):
            raise fault(f"`{name}` needs a variable", call.span, "write the number itself")
        if name in ("log", "sqrt") and inner.kind not in POSITIVE:
            fix = "declare the variable as `positive`, or apply `softplus` first"
            raise fault(f"`{name}` needs a positive value", call.span, fix)
        if name in (*SUMMARIES, "standardize", "softmax") and len(inner.shape or ()) > 1:
            raise fault(f"`{name}` needs a vector, not {inner}", call.span, "use a network")
        if name == "detach":
            return inner
        return Type(functions[name], (1,) if name in SUMMARIES else inner.shape)

    def _network(self, call: t.Call, stages: tuple[Stage, ...]) -> Type:
        if not call.arguments or call.options:
            fix = f"write `{call.function.text}(x)`"
            raise fault("a network is applied to variables", call.span, fix)
        check_shapes(stages, [self.scope.variable(a) for a in call.arguments], None, call)
        if self.target:
            return Type("real", self.target.shape)
        if stages and stages[-1].name == "linear" and not stages[-1].arguments:
            raise fault("this network has no output size", call.span, "write `linear(16)`")
        sized = bool(stages) and stages[-1].name in ("linear", "mlp")
        # With `skip`, the features are followed by the stage's inputs.
        sized = sized and not stages[-1].options.get("skip")
        return Type("real", (stages[-1].arguments[-1],) if sized else None)


def fits(shape: tuple[int, ...], into: tuple[int, ...]) -> bool:
    """Whether `shape` can stand for `into` without any axis being confused for another."""
    return shape in (SCALAR, into) or (shape == (1,) and len(into) == 1)


def _kind_of(values: list[float]) -> Kind:
    return "real" if min(values) <= 0 else "unit" if max(values) < 1 else "positive"
