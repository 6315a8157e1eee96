"""The pieces of a formula as LaTeX, which needs only amsmath and amssymb."""

import re
from collections.abc import Iterable, Sequence

from pgmuda.emit.latex_width import latex_width
from pgmuda.emit.symbols import GREEK_COMMANDS, is_vector, latex_name, latex_symbol, latex_text
from pgmuda.graph.model import Model, Plate
from pgmuda.objective.notation import Notation, Written
from pgmuda.syntax import tree as t
from pgmuda.syntax.printer import precedence

WIDEST_FRACTION = 120
"""In points. A wider one is written with a slash, so that it can break."""
LONG_NAME = 70

_SIGNS = {
    **GREEK_COMMANDS,
    **{"·": "cdot", "×": "times", "≥": "geq", "≤": "leq", "∼": "sim", "→": "to", "…": "dots"},
}
_PLAIN = str.maketrans("−′", "-'")
_PRODUCT, _ATOM = (precedence(e) for e in (t.Binary("*", t.Number(1), t.Number(1)), t.Number(1)))


def with_commands(formula: str) -> str:
    """Replace the Unicode signs that a formula may hold between its pieces."""

    def command(match: re.Match[str]) -> str:
        return "\\" + _SIGNS[match[1]] + ("{}" if match[2] else "")

    return re.sub(f"([{''.join(_SIGNS)}])(?=([A-Za-z]?))", command, formula).translate(_PLAIN)


def _stacks(*sides: str) -> bool:
    return max(map(latex_width, sides)) <= WIDEST_FRACTION


class LatexNotation(Notation):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._symbols: dict[str, str] = {}

    def bare(self, name: str) -> str:
        if name not in self._symbols:
            named = self.model.variables.get(name) or self.model.constants.get(name)
            own = named.latex if named else None
            # Braces keep the user's spaces from breaking, and let it take an index.
            # TeX would look through the braces of a lone accent, and find a double subscript.
            shielded = f"{{{own}{{}}}}" if own and set(own) & set("_^") else f"{{{own}}}"
            self._symbols[name] = shielded if own else latex_symbol(self.model, name)
        return self._symbols[name]

    def plate_size(self, plate: Plate) -> str:
        return f"{{{plate.latex}}}" if plate.latex else super().plate_size(plate)

    def word(self, text: str) -> str:
        if text.isascii() and text.isalpha():
            return rf"\mathrm{{{text}}}"
        return rf"\textrm{{{latex_text(text)}}}"

    def script(self, letter: str, word: str) -> str:
        return rf"\mathcal{{{letter}}}"

    def inline(self, formula: str) -> str:
        return f"${with_commands(formula)}$"

    def call(self, function: str, *arguments: str) -> str:
        plain_word = len(function) > 1 and re.fullmatch(r"[\w -]+", function)
        name = self.word(function) if plain_word else function
        # After a long name, a space lets the line break within the bracket.
        return f"{name}({' ' * (latex_width(name) > LONG_NAME)}{', '.join(arguments)})"

    def given(self, left: str, right: str) -> str:
        return rf"{left} \mid {right}" if right else left

    def log(self, body: str) -> str:
        return rf"\log {body}"

    def kl(self, first: str, second: str) -> str:
        return rf"\mathrm{{KL}}\bigl[{first} \,\|\, {second}\bigr]"

    def entropy(self, body: str) -> str:
        return rf"\mathrm{{H}}\bigl[{body}\bigr]"

    def bold(self, letter: str) -> str:
        return latex_name(letter, bold=True)

    def squared(self, base: str) -> str:
        return f"{base}^{{2}}"

    def squared_norm(self, body: str) -> str:
        return rf"\lVert {body}\rVert^{{2}}"

    def subscript(self, base: str, below: str) -> str:
        # Only a subscript that ends the base is merged; braces shield any other.
        if (merged := re.fullmatch(r"([^_]*)_\{(.*)\}", base)) and not base.startswith("{"):
            return f"{merged[1]}_{{{merged[2]},{below}}}"
        return f"{base}_{{{below}}}"

    def indexed(self, symbol: str, indices: Sequence[str]) -> str:
        joined = "," if any(len(index) > 1 for index in indices) else ""
        return self.subscript(symbol, joined.join(indices))

    def expect(self, under: str, body: str) -> str:
        size = "bigg" if r"\frac" in body or r"\sum" in body else "big"
        return rf"\mathbb{{E}}_{{{under}}}\{size}l[ {body}\{size}r]" if under else body

    def blackboard(self, letter: str) -> str:
        return rf"\mathbb{{{letter}}}"

    def over(self, operator: str, index: str, count: str = "") -> str:
        command = r"\sum" if operator == "Σ" else r"\prod"
        return f"{command}_{{{index}=1}}^{{{count}}}" if count else f"{command}_{{{index}}}"

    def integral(self, body: str, variables: Sequence[str]) -> str:
        return rf"\int {body}" + "".join(rf"\, \mathrm{{d}}{variable}" for variable in variables)

    def fraction(self, above: str, below: str) -> str:
        return rf"\frac{{{above}}}{{{below}}}" if _stacks(above, below) else f"{above} / {below}"

    def log_fraction(self, above: str, below: str) -> str:
        fraction = self.fraction(above, below)
        return self.log(fraction if _stacks(above, below) else rf"\bigl({fraction}\bigr)")

    def scaled(self, weight: str, body: str) -> str:
        return self.product([weight, body])

    def product(self, factors: Iterable[str]) -> str:
        return r"\, ".join(filter(None, factors)) or "1"

    def braces(self, body: str) -> str:
        return rf"\Bigl\{{ {body}\Bigr\}}"

    def expression(self, expr: t.Expr) -> str:
        match expr:
            case t.Number(value):
                digits, _, power = f"{value:.12g}".partition("e")
                scale = "" if digits == "1" else rf"{digits}{{\times}}"
                return f"{scale}10^{{{int(power)}}}" if power else digits
            case Written(text):
                return text
            case t.Text(value):
                return self.word(value)
            case t.Name(text):
                known = expr.id in self.model.variables or expr.id in self.model.constants
                return self.symbol(expr.id) if known else self._free_name(expr.id, text)
            case t.Items(items, brackets):
                return brackets[0] + ", ".join(map(self.expression, items)) + brackets[1]
            case t.Negation(operand):
                return f"-{self._operand(operand, _PRODUCT)}"
            case t.Index(base, indices):
                return self.subscript(self.expression(base), self.expression(indices[0]))
            case t.Call(t.Name("sum"), (t.Binary("*", a, b),)) if self._are_vectors(a, b):
                return rf"{{{self.expression(a)}}}^{{\top}}{self.expression(b)}"
            case t.Call(function, arguments, options):
                named = [f"{self.word(o.name.text)}={self.expression(o.value)}" for o in options]
                return self.call(self.word(function.text), *map(self.expression, arguments), *named)
        assert isinstance(expr, t.Binary)
        return self._binary(expr)

    def _free_name(self, name: str, text: str) -> str:
        is_word = text.isascii() and len(name) > 1 and name[1] != "_"
        return self.word(text) if is_word else latex_name(name)

    def _binary(self, expr: t.Binary) -> str:
        own, operator = precedence(expr), expr.operator
        if operator == "/" and _stacks(*(sides := [*map(self.expression, t.children(expr))])):
            return self.fraction(*sides)
        if operator == "^":
            return f"{{{self._operand(expr.left, _ATOM)}}}^{{{self.expression(expr.right)}}}"
        left, right = self._operand(expr.left, own), self._operand(expr.right, own + 1)
        if operator != "*":
            return f"{left} {operator} {right}"
        if self._are_vectors(expr.left, expr.right):
            return rf"{left} \odot {right}"
        return f"{left} · {right}" if right[0].isdigit() else self.product([left, right])

    def _are_vectors(self, *exprs: t.Expr) -> bool:
        variables = (self.model.variables.get(e.id) if type(e) is t.Name else None for e in exprs)
        return all(variable and is_vector(variable) for variable in variables)

    def _operand(self, expr: t.Expr, least: int) -> str:
        text = self.expression(expr)
        return text if precedence(expr) >= least else f"({text})"
