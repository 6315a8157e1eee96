"""The pieces from which every formula is put together, here as Unicode text."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import groupby

from attrs import frozen

from pgmuda.graph.model import Factor, Model, Plate
from pgmuda.graph.trainable import row_plate
from pgmuda.syntax.diagnostics import SpecError
from pgmuda.syntax.printer import infix, show
from pgmuda.syntax.tree import Call, Expr, Index, Name

LONGEST_LIST = 12


@frozen
class Written(Name):
    """A part of an expression that is already in its notation."""


class Notation:
    """A formula is written once against this class; LaTeX is a subclass.

    Between the pieces a formula may hold digits, Latin and Greek letters, round brackets and the
    signs `+ − · × / = ≥ ≤ ∼ →`. A line can break only at a space.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.member: Mapping[str, str] = {}
        """The index of each plate, where symbols carry one. `·` stands for all members."""

    def at(self, member: Mapping[str, str]) -> Notation:
        other = copy(self)
        other.member = member
        return other

    @cached_property
    def by_rows(self) -> bool:
        """Whether the data is rows, so that each row has a bound of its own."""
        try:
            row_plate(self.model)
        except SpecError:
            return False
        return True

    def symbol(self, name: str) -> str:
        """A variable or a constant."""
        if not self.member or name not in self.model.variables:
            return self.bare(name)
        plates = self.model.variables[name].plates
        indices = [index for plate, index in self.member.items() if plate in plates]
        return self.indexed(self.bare(name), indices) if set(indices) - {"·"} else self.bare(name)

    def bare(self, name: str) -> str:
        """A symbol without its indices."""
        return name

    def plate_size(self, plate: Plate) -> str:
        return self.expression(plate.size) if plate.size else ""

    def symbols(self, names: Sequence[str]) -> str:
        """In a long list, `a, …, b` stands for variables that the spec mentions in a row."""
        if len(names) <= LONGEST_LIST:
            return ", ".join(map(self.symbol, names))
        shown = []
        for _, run in groupby(enumerate(names), lambda at: self._position[at[1]] - at[0]):
            first, *rest = (name for _, name in run)
            shown.append(self.symbol(first))
            shown += ["…", self.symbol(rest[-1])] if len(rest) > 2 else map(self.symbol, rest)
        return ", ".join(shown)

    @cached_property
    def _position(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.model.variables)}

    def word(self, text: str) -> str:
        """Upright text, such as `source`."""
        return text

    def script(self, letter: str, word: str) -> str:
        """What a paper calls by a script letter, and plain text by a word."""
        return word

    def inline(self, formula: str) -> str:
        """A formula within a sentence."""
        return formula

    def expression(self, expr: Expr) -> str:
        return infix(expr, self._atom)

    def _atom(self, expr: Expr) -> str:
        match expr:
            case Name() if expr.id in self.model.variables and not isinstance(expr, Written):
                return self.symbol(expr.id)
            case Index(base, (index,)):
                return f"{self.expression(base)}[{self.expression(index)}]"
            case Call(function, arguments, ()):
                return self.call(function.text, *map(self.expression, arguments))
        return show(expr)

    def call(self, function: str, *arguments: str) -> str:
        return f"{function}({', '.join(arguments)})"

    def given(self, left: str, right: str) -> str:
        return f"{left} | {right}" if right else left

    def density(self, letter: str, names: Sequence[str], parents: Sequence[str] = ()) -> str:
        return self.call(letter, self.given(self.symbols(names), self.symbols(parents)))

    def factor(self, factor: Factor) -> str:
        return self.density(factor.side, [factor.child], factor.parents)

    def log(self, body: str) -> str:
        return f"log {body}"

    def kl(self, first: str, second: str) -> str:
        return f"KL[{first} ‖ {second}]"

    def entropy(self, body: str) -> str:
        return f"H[{body}]"

    def bold(self, letter: str) -> str:
        """A vector or a matrix."""
        return letter

    def squared(self, base: str) -> str:
        return f"{base}²"

    def squared_norm(self, body: str) -> str:
        return f"‖{body}‖²"

    def subscript(self, base: str, below: str) -> str:
        plain = all(letter.isalnum() or letter in "(), |[]:_" for letter in below)
        return f"{base}_{below}" if plain else f"{base}_({below})"

    def indexed(self, symbol: str, indices: Sequence[str]) -> str:
        return f"{symbol}[{','.join(indices).replace('·', ':')}]"

    def expect(self, under: str, body: str) -> str:
        """The mean of `body` under a distribution or a set of rows."""
        return f"{self.subscript('E', under)}[{body}]" if under else body

    def expect_bracketed(self, under: str, body: str) -> str:
        """The same for a body with brackets of its own, such as a KL divergence."""
        return self.product([self.subscript(self.blackboard("E"), under), body]) if under else body

    def blackboard(self, letter: str) -> str:
        return letter

    def over(self, operator: str, index: str, count: str = "") -> str:
        """`Σ` or `∏` over an index, which runs from 1 to `count` if that is given."""
        return f"{operator}_{{{index}=1…{count}}}" if count else f"{operator}_{index}"

    def integral(self, body: str, variables: Sequence[str]) -> str:
        return self.product([f"∫ {body}", *(f"d{variable}" for variable in variables)])

    def fraction(self, above: str, below: str) -> str:
        return f"{above} / {below}" if " " in above + below else f"{above}/{below}"

    def log_fraction(self, above: str, below: str) -> str:
        return f"log({self.fraction(above, below)})"

    def scaled(self, weight: str, body: str) -> str:
        return f"{weight} · {body}" if weight else body

    def product(self, factors: Iterable[str]) -> str:
        return " ".join(filter(None, factors)) or "1"

    def signed_sum(self, terms: Iterable[tuple[int, str]]) -> str:
        text = " ".join(f"{'+' if sign > 0 else '−'} {term}" for sign, term in terms)
        return text.removeprefix("+ ") or "0"

    def braces(self, body: str) -> str:
        """Keeps a sum of terms together."""
        return f"{{ {body} }}"
