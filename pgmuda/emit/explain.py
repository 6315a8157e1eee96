"""What `pgmuda explain` prints."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from attrs import evolve

from pgmuda.emit.costs import training_costs
from pgmuda.emit.expand import written_network
from pgmuda.emit.plain_text import aligned, wrapped
from pgmuda.graph.independence import PRIME, implied_independences, omitted_dependences
from pgmuda.graph.model import Model
from pgmuda.graph.query import DATA, ask
from pgmuda.graph.trainable import row_plate
from pgmuda.objective.notation import Notation
from pgmuda.objective.spec import Spec
from pgmuda.syntax.diagnostics import SpecError

MOST_LISTED = 12


def explain(spec: Spec, parameters: Mapping[str, int] | str = "") -> str:
    """`parameters` counts each part of the module, or says why they were not counted."""
    model = spec.model
    sections = {
        "Variables": _variables(model),
        "Factors": _factors(model),
        "Independences in p": _independences(model),
        "What the guide leaves out of the posterior": list(_omitted(spec)),
        **_costs(spec),
        "Parameters": wrapped(parameters) if isinstance(parameters, str) else _counts(parameters),
    }
    blocks = ["\n".join([title, *lines]) for title, lines in sections.items() if lines]
    return "\n\n".join([model.name, *blocks]) + "\n"


def answer_text(model: Model, query: str) -> str:
    answer = ask(model, query)
    if answer.holds:
        lines = [f"{answer.claim} holds: every path is blocked."]
    else:
        lines = [f"{answer.claim} is not implied: this path is open.", f"  {answer.arrows}"]
    if model.group_plate and model.domain in (*answer.claim.left, *answer.claim.right):
        lines.append(
            f"{model.domain} also picks the member of {model.group_plate}, and so its variables."
        )
    if DATA in answer.arrows:
        lines.append(f"{DATA} joins what p only conditions on, and so may be dependent.")
    if answer.differing:
        lines.append(f"A prime marks another member of {' and '.join(answer.differing)}.")
    return "\n".join(lines) + "\n"


def _variables(model: Model) -> list[str]:
    rows = [["name", "role", "type", "plates"]]
    for name, variable in model.variables.items():
        open_size = " (sized by the data)" if variable.type.shape is None else ""
        plates = ", ".join(model.plates_of(name))
        rows.append([name, variable.role, f"{variable.type}{open_size}", plates or "global"])
    return _table(rows)


def _factors(model: Model) -> list[str]:
    rows = [["factor", "family", "origin", "learned by"]]
    for factor in model.factors:
        learner = written_network(model, factor) or ("free parameters" if factor.learned else "")
        origin = "derived" if factor.derived else "written"
        rows.append([Notation(model).factor(factor), factor.family.name, origin, learner])
    return _table(rows)


def _independences(model: Model) -> list[str]:
    claims = implied_independences(model)
    lines = [f"  {evolve(c, left=_few(c.left), right=_few(c.right))}" for c in claims]
    return lines or ["  None: the graph is complete."]


def _omitted(spec: Spec) -> Iterator[str]:
    model, notation = spec.model, Notation(spec.model)
    found = {bound.name: omitted_dependences(model, bound.pattern) for bound in spec.bounds}
    if not any(found.values()):
        yield "  Nothing."
    for bound in spec.bounds:
        for name, omitted in found[bound.name].items():
            names = ["other rows" if other.endswith(PRIME) else other for other in omitted]
            rows = f"{bound.name}: " if bound.name else ""
            factor = notation.factor(bound.pattern.guide[name])
            yield f"  {rows}{factor} ignores {', '.join(_few(names))}"


def _costs(spec: Spec) -> dict[str, list[str]]:
    try:
        row_plate(spec.model)
        costs = training_costs(spec)
    except SpecError as error:
        return {"Training": wrapped(f"Not possible: {error.diagnostics[0].message}.")}
    passes = [[str(at), p.network, p.rows, p.repeats] for at, p in enumerate(costs.passes, 1)]
    terms = []
    for term in costs.terms:
        numbers = ", ".join(_few([str(at + 1) for at in term.passes]))
        terms.append([term.name, numbers, term.estimator])
    return {
        "Network passes in a step": _table([["", "network", "rows", "repeated for"], *passes]),
        "Terms": _table([["term", "passes", "estimator"], *terms]),
    }


def _counts(parameters: Mapping[str, int]) -> list[str]:
    counts = {**parameters, "total": sum(parameters.values())}
    width = len(f"{counts['total']:,}")
    return _table([name, f"{count:{width},}"] for name, count in counts.items())


def _few(names: Sequence[str]) -> tuple[str, ...]:
    if len(names) <= MOST_LISTED:
        return tuple(names)
    return (*names[: MOST_LISTED - 1], f"and {len(names) - MOST_LISTED + 1} more")


def _table(rows: Iterable[list[str]]) -> list[str]:
    """Empty where there is only a heading."""
    lines = aligned(rows, gap="  ")
    return [f"  {line}" for line in lines] if len(lines) > 1 else []
