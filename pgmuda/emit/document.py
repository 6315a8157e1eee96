"""What `pgmuda elbo` says about a spec, before any format lays it out."""

from collections.abc import Iterable, Iterator, Sequence

import networkx as nx
from attrs import frozen

from pgmuda.emit.bounds import BoundWriter, row_count
from pgmuda.emit.members import Members
from pgmuda.emit.process import Draw
from pgmuda.graph.model import Factor
from pgmuda.objective.bound import Bound
from pgmuda.objective.maximize import Weighted
from pgmuda.objective.notation import Notation
from pgmuda.objective.spec import Spec
from pgmuda.objective.terms.elbo import Elbo
from pgmuda.objective.weights import ONE, SCHEDULES
from pgmuda.syntax import tree as t
from pgmuda.syntax.printer import precedence


@frozen
class Equation:
    left: str
    """Empty where it carries on from the equation before."""
    relation: str
    right: str


@frozen
class Display:
    equations: Sequence[Equation]
    numbered: bool = True
    ends_with: str = "."


@frozen
class Section:
    title: str
    parts: Sequence[str | Display]
    """Prose, whose only markup is that of `Notation.inline`, and displayed equations."""


def document(spec: Spec, notation: Notation, steps: bool = False) -> list[Section]:
    writer = _Writer(spec, notation)
    sections = [
        Section("Model", list(writer.model_parts())),
        Section("Guide", list(writer.guide_parts())),
        Section("Bound", list(writer.bound_parts())),
        Section("Objective", list(writer.objective_parts())),
        Section("Derivation", list(writer.derivation_parts()) if steps else []),
    ]
    return [section for section in sections if section.parts]


class _Writer:
    def __init__(self, spec: Spec, notation: Notation) -> None:
        self.spec, self.model, self.notation = spec, spec.model, notation
        self.members = Members.indexed(notation)

    def model_parts(self) -> Iterator[str | Display]:
        model, notation = self.model, self.notation
        if not model.p:
            return
        position = {name: at for at, name in enumerate(model.variables)}
        order = list(nx.lexicographical_topological_sort(model.p_graph, key=position.__getitem__))
        joint = notation.density(
            "p", model.in_reading_order(model.p), model.in_reading_order(model.conditioned)
        )
        product = self.members.product(model.p[name] for name in order if name in model.p)
        yield "The joint distribution factorizes as"
        yield Display([Equation(joint, "=", product)], ends_with=",")
        yield "and the generative process is"
        used = set(model.p).union(*(self._behind(factor) for factor in model.p.values()))
        lines = [
            self._draw(model.p[name]) if name in model.p else self._definition(name)
            for name in order
            if name in model.p or (name in used and model.variables[name].definition)
        ]
        yield Display(lines, numbered=False)
        learns = any(factor.learned for factor in model.p.values())
        yield from _sentences(
            self._indices(),
            "Parameters that are named after their variable are learned." if learns else "",
            self._constants(e for factor in model.p.values() for e in factor.given.values()),
        )

    def guide_parts(self) -> Iterator[str | Display]:
        bounds = [bound for bound in self.spec.bounds if bound.pattern.guide]
        if not bounds:
            return
        products = []
        named: dict[str, str] = {}
        for bound in bounds:
            guide = BoundWriter(bound, self.members).guide()
            product = self.members.product(bound.pattern.guide.values())
            # A single factor that reads everything is the whole guide already.
            first, *others = bound.pattern.guide.values()
            if others or self.members.letters or set(first.parents) != bound.pattern.observed:
                products.append(Equation(guide, "=", named.get(product, product)))
            named.setdefault(product, guide)
        yield "The posterior is approximated by"
        if products:
            yield Display(products, ends_with=",")
            yield "with"
        factors = {f.key: f for bound in bounds[::-1] for f in bound.pattern.guide.values()}
        in_p = set[str]().union(*map(self._behind, self.model.p.values()))
        only_in_q = set[str]().union(*map(self._behind, factors.values())) - in_p
        lines = [self._definition(name) for name in self.model.variables if name in only_in_q]
        lines += map(self._draw, factors.values())
        yield Display(lines, numbered=False)
        if any(factor.learned for factor in factors.values()):
            yield "A prime marks the guide's own parameters."

    def bound_parts(self) -> Iterator[str | Display]:
        for bound in self.spec.bounds:
            writer = BoundWriter(bound, self.members)
            evidence = self.notation.inline(writer.evidence())
            if not bound.pattern.observed & self.model.p.keys():
                yield f"Nothing that the model describes is observed{self._having(bound)}, and"
            elif not self.notation.by_rows:
                yield f"For the data{self._having(bound)}, {evidence} is at least"
            elif self.members.letters:
                yield f"A row{self._having(bound)} has this share of the evidence lower bound:"
            else:
                yield f"For a row{self._having(bound)}, {evidence} is at least"
            yield Display([Equation(writer.symbol(), "=", writer.formula())])
        dropped = map(self._dropped, self.spec.bounds)
        yield from _sentences(self._shares(), *self._pooling(), *dropped)

    def objective_parts(self) -> Iterator[str | Display]:
        notation = self.notation
        lines = [line for line in self.spec.objective if line.term.streams]
        total = notation.signed_sum((line.sign, self._weighted(line)) for line in lines)
        yield "Training maximizes"
        yield Display([Equation(notation.script("J", "J"), "=", total)])
        written = [expr for line in lines for expr in (line.written, line.term.call)]
        folded = (t.as_call(part) for line in lines for part in t.walk(line.weight))
        schedules = sorted({call.function.text for call in folded if call} & SCHEDULES.keys())
        others = any(not isinstance(line.term, Elbo) for line in lines)
        yield from _sentences(
            "Each outer expectation is a mean over the rows that it names." * notation.by_rows,
            "Outside the bounds, unobserved variables are drawn from the guide."
            * (others and bool(self.model.with_role("latent"))),
            *dict.fromkeys(
                sentence for line in lines for sentence in line.term.remark(notation).splitlines()
            ),
            f"A weight with {_listed(schedules)} changes as training goes on." * bool(schedules),
            self._constants(written),
        )

    def derivation_parts(self) -> Iterator[str | Display]:
        bounds = [
            bound for bound in self.spec.bounds if bound.pattern.observed & self.model.p.keys()
        ]
        if bounds and self.members.letters:
            yield "A symbol without its indices stands for all members of its plates."
        for bound in bounds:
            writer = BoundWriter(bound, self.members)
            first, *rest = writer.steps()
            rows = "rows" if self.notation.by_rows else "the data"
            yield f"For {rows}{self._having(bound)},"
            lines = [Equation(writer.evidence(), *first), *(Equation("", *step) for step in rest)]
            yield Display(lines, numbered=False)
        if any(bound.pattern.guide for bound in bounds):
            yield (
                "The inequality is Jensen's. In the last step, each variable's "
                f"{self.notation.inline(self.notation.log('p') + ' − ' + self.notation.log('q'))} "
                "becomes a KL divergence where its own parents allow, and each expectation keeps "
                "only the variables that its term depends on."
            )

    def _draw(self, factor: Factor) -> Equation:
        notation = self.members.beside(factor.child)
        distribution = Draw(factor, notation).distribution()
        return Equation(notation.symbol(factor.child), "∼", distribution)

    def _definition(self, name: str) -> Equation:
        notation, definition = self.members.beside(name), self.model.variables[name].definition
        assert definition is not None
        return Equation(notation.symbol(name), "=", notation.expression(definition))

    def _behind(self, factor: Factor) -> set[str]:
        """The deterministic nodes that a factor reads, directly or not."""
        variables, found = self.model.variables, set()
        mentioned = (name.id for expr in factor.given.values() for name in t.names_in(expr))
        waiting = [*factor.parents, *(name for name in mentioned if name in variables)]
        while waiting:
            if variables[name := waiting.pop()].definition and name not in found:
                found.add(name)
                waiting += variables[name].reads
        return found

    def _weighted(self, line: Weighted) -> str:
        weight = "" if line.written == ONE else self.notation.expression(line.written)
        loose = precedence(line.written) < precedence(t.Binary("*", ONE, ONE))
        formula = line.term.formula(self.notation)
        return self.notation.scaled(f"({weight})" if loose else weight, formula)

    def _names(self, names: Iterable[str]) -> str:
        symbols = map(self.notation.symbol, self.model.in_reading_order(names))
        return _listed([self.notation.inline(symbol) for symbol in symbols])

    def _having(self, bound: Bound) -> str:
        hidden = bound.pattern.hidden
        if hidden:
            return f" without {self._names(hidden)}"
        return f" with {self._names(self.model.labels)}" if self.model.labels else ""

    def _dropped(self, bound: Bound) -> str:
        if not (dropped := bound.pattern.dropped):
            return ""
        verb = "it integrates" if len(dropped) == 1 else "they integrate"
        start = f"In the bound{having}, no" if (having := self._having(bound)) else "No"
        return f"{start} observed variable descends from {self._names(dropped)}, so {verb} to one."

    def _indices(self) -> str:
        notation = self.notation
        runs = [
            f"{notation.inline(letter)} for {notation.inline(notation.word(plate))}"
            for plate, letter in self.members.letters.items()
        ]
        return f"Indices run over the plates: {_listed(runs)}." if runs else ""

    def _shares(self) -> str:
        if not self.notation.by_rows:
            return ""
        levels = {self.model.level(t.variable) for bound in self.spec.bounds for t in bound.terms}
        counts = {"group": "the rows of this row's group", "global": "all rows"}
        parts = [
            f"{self.notation.inline(row_count(self.members, level == 'group'))} counts {rows}"
            for level, rows in counts.items()
            if level in levels
        ]
        return (
            f"Here {_listed(parts)}, so each shared term counts once in the total." if parts else ""
        )

    def _pooling(self) -> Iterable[str]:
        guides = (bound.pattern.guide.values() for bound in self.spec.bounds)
        return dict.fromkeys(
            f"The factor {self.notation.inline(self.notation.factor(factor))} reads "
            f"{self._names(factor.pooled)} of all rows that share {self._names([factor.child])}."
            for guide in guides
            for factor in guide
            if factor.pooled and self.notation.by_rows
        )

    def _constants(self, exprs: Iterable[t.Expr]) -> str:
        used = {name.id for expr in exprs for name in t.names_in(expr)}
        notation = self.notation
        values = [
            notation.inline(f"{notation.symbol(name)} = {notation.expression(value)}")
            for name, value in self.model.values.items()
            if name in used
        ]
        return f"We set {_listed(values)}." if values else ""


def _sentences(*sentences: str) -> list[str]:
    return [text] if (text := " ".join(filter(None, sentences))) else []


def _listed(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)
