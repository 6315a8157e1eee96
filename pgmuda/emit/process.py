"""A factor as a line of a generative process: `h ∼ N(μ_h(y), Σ_h(y))`."""

from attrs import evolve, frozen

from pgmuda.emit.symbols import is_vector
from pgmuda.graph.families import POSTERIOR, UNIFORM
from pgmuda.graph.formulas import PARAM, SHARED_PARAM
from pgmuda.graph.model import Factor
from pgmuda.graph.scope import Scope
from pgmuda.objective.notation import Notation, Written
from pgmuda.syntax import tree as t
from pgmuda.syntax.printer import precedence

_LETTERS = {
    "loc": "μ",
    "scale": "σ",
    "scale_tril": "Σ",
    "logits": "π",
    "probs": "π",
    "rate": "λ",
    "concentration": "α",
    "concentration1": "a",
    "concentration0": "b",
}
"""Learned logits are shown as the probabilities that they stand for."""
_SHORT = {"Categorical": "Cat", "Dirichlet": "Dir"}


@frozen
class Draw:
    factor: Factor
    notation: Notation

    def distribution(self) -> str:
        factor, notation, family = self.factor, self.notation, self.factor.family
        if family is POSTERIOR:
            return notation.density("p", [factor.child], factor.parents)
        if family is UNIFORM:
            return notation.word("Uniform")
        gaussian = family.name in ("Normal", "MultivariateNormal")
        name = notation.word(_SHORT.get(family.name, family.name))
        arguments = [
            self._argument(parameter.name)
            for parameter in family.parameters
            if parameter.name in (*factor.given, *factor.learned)
        ]
        if family.name == "StickBreaking" and factor.given.get("concentration1") == t.Number(1):
            arguments.pop()
        return notation.call(notation.script("N", "N") if gaussian else name, *arguments)

    def _argument(self, parameter: str) -> str:
        written, notation = self.factor.given.get(parameter), self.notation
        if parameter == "scale" and self.factor.family.name in ("Normal", "LogNormal"):
            return self._covariance(parameter, written)
        if parameter == "scale_tril" and written not in (None, PARAM):
            return self._covariance(parameter, written)
        if written is None:
            return self._of_parents(self._learned(parameter))
        if parameter == "logits":
            link = "softmax" if self.factor.family.name == "Categorical" else "sigmoid"
            return notation.call(link, self._written(parameter, written))
        if written == t.Number(0) and is_vector(notation.model.variables[self.factor.child]):
            return notation.bold("0")
        return self._written(parameter, written)

    def _covariance(self, parameter: str, written: t.Expr | None) -> str:
        notation, model = self.notation, self.notation.model
        if written is None:
            variance = self._of_parents(self._learned(parameter, squared=True))
        elif written in (PARAM, SHARED_PARAM):
            variance = self._learned(parameter, squared=True)
        elif written == t.Number(1):
            variance = ""
        else:
            scale = self._written(parameter, written)
            plain = precedence(written) == precedence(PARAM) and "^" not in scale
            variance = notation.squared(scale if plain else f"({scale})")
        if not is_vector(model.variables[self.factor.child]):
            return variance or "1"
        folded = written and Scope(model.values).fold(written)
        if isinstance(folded, t.Number) or folded == SHARED_PARAM:
            return notation.product([variance, notation.bold("I")])
        return notation.call("diag", variance)

    def _learned(self, parameter: str, squared: bool = False) -> str:
        notation, factor = self.notation, self.factor
        letter = _LETTERS.get(parameter) or notation.word(parameter)
        # The guide's parameters, and any that a variable's name would hide, are told apart.
        hidden = f"{letter}_{factor.child}" in notation.model.variables
        child = notation.model.variables[factor.child]
        many = is_vector(child) or child.type.kind == "class"
        if many and parameter in _LETTERS and factor.given.get(parameter) != SHARED_PARAM:
            letter = notation.bold(letter)
        letter += "′" * ((factor.side == "q") + 2 * hidden)
        letter = notation.squared(letter) if squared else letter
        own = notation if factor.side == "q" and not factor.parents else notation.at({})
        return notation.subscript(letter, own.symbol(factor.child))

    def _of_parents(self, function: str) -> str:
        parents = self.factor.parents
        return self.notation.call(function, self.notation.symbols(parents)) if parents else function

    def _written(self, parameter: str, expr: t.Expr) -> str:
        return self.notation.expression(_with_symbol(expr, Written(self._learned(parameter))))


def _with_symbol(expr: t.Expr, symbol: t.Expr) -> t.Expr:
    """`expr` with `symbol` in place of `param`."""
    match expr:
        case _ if expr in (PARAM, SHARED_PARAM):
            return symbol
        case t.Negation(operand):
            return t.Negation(_with_symbol(operand, symbol))
        case t.Binary(operator, left, right):
            return t.Binary(operator, _with_symbol(left, symbol), _with_symbol(right, symbol))
        case t.Call(_, arguments):
            return evolve(expr, arguments=tuple(_with_symbol(a, symbol) for a in arguments))
    return expr
