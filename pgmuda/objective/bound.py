"""The evidence lower bound of each pattern, as a list of terms."""

from collections.abc import Sequence, Set
from typing import Literal

import networkx as nx
from attrs import frozen

from pgmuda.graph.model import Model, Pattern
from pgmuda.objective.notation import Notation


@frozen
class BoundTerm:
    kind: Literal["loglik", "kl", "entropy"]
    variable: str
    over: tuple[str, ...]
    """The variables of its expectation, in the guide's order."""

    @property
    def sign(self) -> int:
        return -1 if self.kind == "kl" else 1

    def __str__(self) -> str:
        return f"{self.kind}({self.variable})"


@frozen
class Bound:
    pattern: Pattern
    terms: tuple[BoundTerm, ...]
    name: str
    """`labelled`, `unlabelled` or `without y`; empty in a model without labels."""

    def integrand(self, term: BoundTerm, notation: Notation) -> str:
        """The term without its sign and its expectation."""
        p = notation.factor(notation.model.p[term.variable])
        if term.kind == "loglik":
            return notation.log(p)
        q = notation.factor(self.pattern.guide[term.variable])
        return notation.kl(q, p) if term.kind == "kl" else notation.entropy(q)

    def formula(self, term: BoundTerm, notation: Notation) -> str:
        under = notation.density("q", term.over) if term.over else ""
        return notation.expect(under, self.integrand(term, notation))


def derive_bound(model: Model, pattern: Pattern) -> Bound:
    """Rules 2 to 4. Rule 1 made the pattern, and rule 5 belongs to the plan."""
    above = _guide_ancestors(model, pattern)

    def over(names: tuple[str, ...]) -> tuple[str, ...]:
        found = {name for name in model.roots(names) if name in above}
        found = found.union(*(above[name] for name in found))
        return tuple(name for name in pattern.guide if name in found)

    # Readers expect the data's terms first, then each latent's from the leaves up.
    order = [name for name in nx.topological_sort(model.p_graph) if name in model.p][::-1]
    terms = [
        BoundTerm("loglik", name, over(model.p[name].parents))
        for name in order
        if name in pattern.observed
    ]
    for name, q in pattern.guide.items():
        parents = model.p[name].parents
        if any(name in above.get(parent, ()) for parent in model.roots(parents)):
            terms.append(BoundTerm("loglik", name, over((name, *parents))))
            terms.append(BoundTerm("entropy", name, over(q.parents)))
        else:
            terms.append(BoundTerm("kl", name, over((*parents, *q.parents))))
    return Bound(pattern, tuple(terms), pattern_name(model, pattern.hidden))


def bound_symbol(notation: Notation, observed: Set[str] | None, weights: Sequence[str] = ()) -> str:
    """The bound of the rows that have `observed`, or with None each row's own."""
    seen = notation.symbols(notation.model.in_reading_order(observed or ()))
    inside = "; ".join(filter(None, [seen, ", ".join(weights)]))
    name = notation.script("L", "ELBO")
    return f"{name}({inside})" if inside else name


def pattern_name(model: Model, hidden: frozenset[str]) -> str:
    if not hidden:
        return "labelled" if model.labels else ""
    missing = [name for name in model.labels if name in hidden]
    return "unlabelled" if len(missing) == len(model.labels) else f"without {' '.join(missing)}"


def _guide_ancestors(model: Model, pattern: Pattern) -> dict[str, set[str]]:
    above: dict[str, set[str]] = {}
    for name, factor in pattern.guide.items():
        parents = [parent for parent in model.roots(factor.parents) if parent in above]
        above[name] = set(parents).union(*(above[parent] for parent in parents))
    return above
