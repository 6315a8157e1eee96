"""A plan: the steps that compute some terms, each once and on only the rows that need it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from attrs import field, frozen

from pgmuda.graph.model import Factor
from pgmuda.graph.schema import Stream
from pgmuda.syntax.tree import Expr

Streams = frozenset[Stream]


@frozen(eq=False)
class Step:
    """One expression of generated code. Tensors in a batch are `(*branches, blocks, rows, ...)`."""

    code: str
    """With `{0}`, `{1}`, ... for the inputs, and `{rows}` for the rows that it runs on."""
    inputs: tuple[Step, ...] = field(repr=False)
    name: str = ""
    """Without one, a step that is used once is written where it is used."""
    hint: str = ""
    """Its name if it turns out to be used more than once."""
    rank: str | None = "0"
    """The axes of one row's value, as code. None for what is no tensor, and cannot be sliced."""
    per_row: bool = False
    """Whether it varies over the batch."""
    axes: tuple[Axis, ...] = field(default=(), repr=False)
    """The hypothetical values that it varies over."""
    rows: Streams | None = None
    """Set where the step fixes its rows, as a mean does."""
    among: Streams | None = None
    """The rows that `{among}` stands for."""
    factor: Factor | None = field(default=None, repr=False)
    """The factor that it evaluates."""
    note: str = ""


@frozen(eq=False)
class Axis:
    """The values of one variable that are tried side by side."""

    variable: str
    dim: int
    weight: Step
    order: int
    """Later axes are summed first, since their weights may vary over earlier ones."""


@frozen
class Part:
    """One number that `terms()` reports, and its share of its term's weight."""

    name: str
    step: Step
    factor: Expr
    adversarial: bool = False


def slots(inputs: Sequence[Step], between: str = ", ") -> str:
    """`{0}, {1}, ...`, for a step's code."""
    return between.join(f"{{{position}}}" for position in range(len(inputs)))


def in_order(results: Iterable[Step]) -> list[Step]:
    """Every step behind `results`, inputs first."""
    done: dict[Step, None] = {}
    waiting = [(step, False) for step in list(results)[::-1]]
    while waiting:
        step, ready = waiting.pop()
        if ready:
            done[step] = None
        elif step not in done:
            waiting += [(step, True), *((inner, False) for inner in step.inputs[::-1])]
    return list(done)


def assign_rows(steps: list[Step], everything: Streams) -> Mapping[Step, Streams]:
    """Run each step on the union of the rows on which it is needed."""
    rows = {step: step.rows or (frozenset() if step.inputs else everything) for step in steps}
    settled = False
    while not settled:
        settled = True
        for step in reversed(steps):
            for inner in step.inputs:
                if not inner.per_row or inner.rows:
                    continue
                # A distribution cannot be sliced, so what reads it runs on all of its rows.
                union = rows[step] | rows[inner]
                for other in (inner, step) if inner.rank is None and not step.rows else (inner,):
                    settled &= rows[other] == union
                    rows[other] = union
    return rows
