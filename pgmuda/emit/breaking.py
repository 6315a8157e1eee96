"""Breaks a formula into lines, at its loosest joints first."""

import re
from collections.abc import Callable, Sequence
from enum import IntEnum

from attrs import frozen

DEEPEST_INDENT = 3


class Joint(IntEnum):
    """What lies at a break. Among equally nested ones, the earlier kinds give way first."""

    SUM = 0
    RATIO = 1
    PRODUCT = 2
    BRACKET = 3
    BAR = 4
    COMMA = 5


_OPERATORS = {
    **dict.fromkeys("+-−", Joint.SUM),
    **dict.fromkeys(("‖", r"\,\|\,", "/"), Joint.RATIO),
    **dict.fromkeys(("·", r"\odot"), Joint.PRODUCT),
    **dict.fromkeys(("|", r"\mid"), Joint.BAR),
}
_CLINGS = re.compile(
    r"(log|\\lVert|\\int|∫|=|\{|[Σ∏]_\S*|\\(sum|prod)_\S*|^E_\S*\)|^\\mathbb\{E\}_.*\\,)$"
)
"""What never ends a line."""


@frozen
class Piece:
    """What lies between two possible breaks, and the joint before it."""

    text: str
    depth: int
    joint: Joint
    width: float


@frozen
class Line:
    text: str
    indent: int
    continues_product: bool = False


@frozen
class Breaker:
    measure: Callable[[str], float]
    space: float
    """The width of a space."""
    indent: float
    """The width of one level of indentation."""
    tex: bool
    """Whether braces are TeX's groups, within which nothing breaks."""
    term_per_line: bool
    """Whether a sum that needs several lines gives each term its own."""

    def lines(self, formula: str, width: float) -> list[Line]:
        page = _Page(self, width)
        page.place(self._pieces(formula))
        return [
            Line(" ".join(p.text for p in line), _indent(line[0]), _is_product(line[0], number))
            for number, line in enumerate(page.lines)
        ]

    def _pieces(self, formula: str) -> list[Piece]:
        found: list[tuple[list[str], int, Joint]] = []
        depth, before = 0, ""
        for word in self._words(formula):
            if found and (before in _OPERATORS or _CLINGS.search(before) or word[0] in "}="):
                found[-1][0].append(word)
            elif word in _OPERATORS:
                found.append(([word], depth, _OPERATORS[word]))
            elif before.endswith(("[", "(")):
                found.append(([word], depth, Joint.BRACKET))
            else:
                found.append(([word], depth, Joint.COMMA if _is_list(before) else Joint.PRODUCT))
            depth += sum(map(word.count, "([{")) - sum(map(word.count, ")]}"))
            before = word
        texts = [(" ".join(words), depth, joint) for words, depth, joint in found]
        return [Piece(text, *rest, self.measure(text) + self.space) for text, *rest in texts]

    def _words(self, formula: str) -> list[str]:
        if not self.tex:
            return formula.split()
        words: list[str] = []
        groups = 0
        for word in formula.split():
            if groups > 0:
                words[-1] += f" {word}"
            else:
                words.append(word)
            groups += word.count("{") - word.count(r"\{") - word.count("}") + word.count(r"\}")
        return words


class _Page:
    def __init__(self, breaker: Breaker, width: float) -> None:
        self.breaker, self.width = breaker, width
        self.lines: list[list[Piece]] = []
        self.room = 0.0

    def place(self, pieces: Sequence[Piece]) -> None:
        """Keep `pieces` on one line if one can hold them, and otherwise split them."""
        needed, first = sum(piece.width for piece in pieces), pieces[0]
        fresh = self.width - _indent(first) * self.breaker.indent
        opens_group = first.joint is Joint.BRACKET and _loosest(pieces)[1] is Joint.SUM
        if needed <= self.room or len(pieces) == 1 or (needed <= fresh and not opens_group):
            if needed > self.room:
                self._new_line(first)
            self.lines[-1] += pieces
            self.room -= needed
            return
        _, joint = rank = _loosest(pieces)
        cuts = [at for at in range(1, len(pieces)) if _rank(pieces[at]) == rank]
        spilled = False
        for start, end in zip([0, *cuts], [*cuts, len(pieces)], strict=True):
            part = pieces[start:end]
            too_long = sum(piece.width for piece in part) > self.room
            alone = spilled or too_long or self.breaker.term_per_line
            if start and joint is Joint.SUM and alone:
                self.room = 0
            before = len(self.lines) + (self.room <= 0)
            self.place(part)
            spilled = len(self.lines) > before

    def _new_line(self, first: Piece) -> None:
        self.lines.append([])
        self.room = self.width - _indent(first) * self.breaker.indent


def _is_list(word: str) -> bool:
    return word.endswith((",", ";")) and not word.endswith(r"\,")


def _is_product(first: Piece, line_number: int) -> bool:
    starts_itself = first.text.startswith((*_OPERATORS, r"\mathrm{d}"))
    return line_number > 0 and first.joint is Joint.PRODUCT and not starts_itself


def _indent(first: Piece) -> int:
    return max(0, min(first.depth, DEEPEST_INDENT))


def _rank(piece: Piece) -> tuple[int, Joint]:
    # The break after an opening bracket belongs to what is outside it.
    return piece.depth - (piece.joint is Joint.BRACKET), piece.joint


def _loosest(pieces: Sequence[Piece]) -> tuple[int, Joint]:
    return min(map(_rank, pieces[1:]), default=(0, Joint.COMMA))
