"""What a diagram holds, before anything has a place."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, count
from typing import Literal

from attrs import frozen

from pgmuda.emit.symbols import latex_name, latex_symbol
from pgmuda.graph import model as m
from pgmuda.objective.spec import Spec
from pgmuda.objective.terms import Adversary
from pgmuda.syntax import tree as t
from pgmuda.syntax.printer import show

Kind = Literal["latent", "observed", "partial", "deterministic", "symbol", "discriminator"]
Style = Literal["p", "q", "adversary"]

_KINDS: dict[str, Kind] = {"latent": "latent", "label": "partial", "deterministic": "deterministic"}
_WEIGHT_LETTERS = {"p": "θψωη", "q": "φλνξ"}


@frozen
class Label:
    text: str
    latex: str
    """For maths mode."""

    @classmethod
    def of(cls, name: str) -> Label:
        return cls(name, latex_name(name))


@frozen
class Node:
    name: str
    kind: Kind
    label: Label
    plates: frozenset[str] = frozenset()


@frozen
class Arrow:
    tail: str
    head: str
    style: Style


@frozen
class Plate:
    name: str
    label: Label
    members: frozenset[str]
    inner: frozenset[str]
    """The plates that are drawn inside it."""


@frozen
class Side:
    """The nodes and arrows of `p`, of `q`, or of both."""

    nodes: Mapping[str, Node]
    arrows: tuple[Arrow, ...]

    def __or__(self, other: Side) -> Side:
        # A deterministic node that both use is computed once, so its arrows are drawn once.
        defined = {a.head for a in self.arrows if self.nodes[a.head].kind == "deterministic"}
        more = [arrow for arrow in other.arrows if arrow.head not in defined]
        return Side({**self.nodes, **other.nodes}, tuple(dict.fromkeys([*self.arrows, *more])))


def guide_factors(model: m.Model) -> list[m.Factor]:
    """The guide of unlabelled rows, completed by the factors that only other rows use."""
    ignored = {name: factor for name, factor in model.q.items() if model.variables[name].from_data}
    return list({**ignored, **model.patterns[0].guide, **model.patterns[-1].guide}.values())


def read_side(spec: Spec, style: t.Side, *, parameters: bool, adversary: bool) -> Side:
    model = spec.model
    factors = list(model.p.values()) if style == "p" else guide_factors(model)
    arrows = [Arrow(parent, f.child, style) for f in factors for parent in f.parents]
    extra: list[Node] = []
    if parameters:
        for symbol, child in _parameters(model, style, factors):
            extra.append(symbol)
            arrows.append(Arrow(symbol.name, child, style))
    if adversary:
        for node, reads, guessed in _discriminators(spec):
            extra.append(node)
            arrows += [Arrow(name, node.name, "adversary") for name in reads]
            arrows.append(Arrow(node.name, guessed, "adversary"))
    for arrow in arrows:  # The list grows until each definition in use has its own arrows.
        reads = model.variables[arrow.tail].reads if arrow.tail in model.variables else ()
        if all(other.head != arrow.tail for other in arrows):
            arrows += [Arrow(name, arrow.tail, arrow.style) for name in reads]
    touched = {name for arrow in arrows for name in (arrow.tail, arrow.head)}
    indices = {plate.by for plate in model.plates.values()}
    nodes = [
        Node(name, _KINDS.get(v.role, "observed"), _label(model, name), v.plates)
        for name, v in model.variables.items()
        if name in touched or (v.definition is None and name not in indices)
    ]
    return Side({node.name: node for node in (*nodes, *extra)}, tuple(dict.fromkeys(arrows)))


def read_plates(model: m.Model, nodes: Iterable[Node]) -> tuple[Plate, ...]:
    """The plates that hold a node, inner ones first."""
    members: dict[str, set[str]] = {name: set() for name in model.plates}
    for node in nodes:
        for name in node.plates:
            members[name].add(node.name)
    labels = _plate_labels(model)
    plates: list[Plate] = []
    # A plate is declared after those around it, so among equals the last is innermost.
    for name in sorted(reversed(members), key=lambda name: len(members[name])):
        if members[name]:
            inner = frozenset(other.name for other in plates if other.members <= members[name])
            plates.append(Plate(name, labels[name], frozenset(members[name]), inner))
    return tuple(plates)


def _label(model: m.Model, name: str) -> Label:
    own = model.constants[name].latex if name in model.constants else None
    return Label(name, own or latex_symbol(model, name))


def _unused(model: m.Model, wanted: Iterable[str], spare: str) -> str:
    taken = {*model.variables, *model.constants}
    names = chain(wanted, (f"{spare}_{number}" for number in count(1)))
    return next(name for name in names if name not in taken)


def _parameters(
    model: m.Model, side: t.Side, factors: Iterable[m.Factor]
) -> Iterator[tuple[Node, str]]:
    """Each constant that a factor names, and one symbol for all that the side learns."""
    weights = _unused(model, _WEIGHT_LETTERS[side], _WEIGHT_LETTERS[side][0])
    for factor in factors:
        parts = [part for expr in factor.given.values() for part in t.walk(expr)]
        names = [part.id for part in parts if isinstance(part, t.Name)]
        calls = [part.function.text for part in parts if isinstance(part, t.Call)]
        symbols = [name for name in names if name in model.constants]
        if factor.learned or {"param", "linear", "mlp", *model.nets} & {*names, *calls}:
            symbols.append(weights)
        for name in symbols:
            yield Node(name, "symbol", _label(model, name)), factor.child


def _discriminators(spec: Spec) -> Iterator[tuple[Node, tuple[str, ...], str]]:
    terms = [w.term for w in spec.objective if isinstance(w.term, Adversary)]
    for number, term in enumerate(terms, 1):
        variables = [spec.model.variables[name] for name in (*term.reads, term.guessed)]
        plates = frozenset[str]().union(*(variable.plates for variable in variables))
        label = Label.of("D" if len(terms) == 1 else f"D_{number}")
        node = Node(f"discriminator {number}", "discriminator", label, plates)
        yield node, term.reads, term.guessed


def _plate_labels(model: m.Model) -> dict[str, Label]:
    """A plate shows its own LaTeX, or else its size. An unwritten size gets the usual letter."""
    taken = {*model.variables, *model.constants}
    taken |= {show(plate.size) for plate in model.plates.values() if plate.size}
    labels = {}
    for name, plate in model.plates.items():
        if isinstance(plate.size, t.Name):
            label = _label(model, plate.size.id)
        elif plate.size:
            label = Label(show(plate.size), _size_latex(model, plate.size))
        else:
            group = model.plates[plate.parent].by if plate.parent else None
            usual = plate.by[0].upper() if plate.by else f"N_{group}" if group else "N"
            label = Label.of(name if usual in taken else usual)
            taken.add(usual)
        labels[name] = Label(label.text, plate.latex or label.latex)
    return labels


def _size_latex(model: m.Model, size: t.Expr, within: bool = False) -> str:
    match size:
        case t.Name():
            return _label(model, size.id).latex
        case t.Binary("^", base, power):
            return f"{{{_size_latex(model, base, True)}}}^{{{_size_latex(model, power)}}}"
        case t.Binary(sign, left, right):
            sign = r"\times" if sign == "*" else sign
            both = f"{_size_latex(model, left, True)} {sign} {_size_latex(model, right, True)}"
            return f"({both})" if within else both
    return show(size)
