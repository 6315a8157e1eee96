"""The pieces from which every formula is put together, here as Unicode text."""

from collections.abc import Sequence

from pgmuda.graph.model import Factor, Model
from pgmuda.syntax.printer import show
from pgmuda.syntax.tree import Expr


class Notation:
    """A formula is written once against this class; LaTeX is a subclass."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def symbol(self, name: str) -> str:
        """A variable or a constant."""
        return name

    def symbols(self, names: Sequence[str]) -> str:
        return ", ".join(map(self.symbol, names))

    def word(self, text: str) -> str:
        """Upright text, such as `source`."""
        return text

    def expression(self, expr: Expr) -> str:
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

    def squared_norm(self, body: str) -> str:
        return f"‖{body}‖²"

    def subscript(self, base: str, below: str) -> str:
        return f"{base}_{below}"

    def expect(self, under: str, body: str) -> str:
        """The mean of `body` under a distribution or a set of rows."""
        return f"{self.subscript('E', under)}[{body}]" if under else body
