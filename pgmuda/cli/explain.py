"""`pgmuda explain`."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from pgmuda.cli.options import Output, Sets, SpecName, data_request, open_spec, uses, write
from pgmuda.errors import PgmudaError

if TYPE_CHECKING:
    from pgmuda.data.load import Request
    from pgmuda.objective.spec import Spec

OUTSIDE_NETWORKS = ("python", "torchvision")
"""Building these would run a stranger's code, or download weights."""


@uses(request=data_request)
def explain(
    name: SpecName,
    request: Request | None,
    query: Annotated[
        str | None,
        typer.Argument(help='Such as "h ⊥ d" or "h _|_ d | x". x\' is another row\'s x.'),
    ] = None,
    expand: Annotated[
        bool, typer.Option("--expand", help="Print the full spec, with every default written.")
    ] = False,
    sets: Sets = None,
    output: Output = None,
) -> None:
    """Show a spec's shapes, independences and costs, or answer a query."""
    from pgmuda.emit import explain as report
    from pgmuda.emit.expand import expand as expanded

    if expand and query is not None:
        raise PgmudaError("--expand takes no query. Ask for one at a time.")
    spec = open_spec(name, request, sets)
    if expand:
        write(expanded(spec), output)
    elif query is not None:
        write(report.answer_text(spec.model, query), output)
    else:
        write(report.explain(spec, count_parameters(spec)), output)


def count_parameters(spec: Spec) -> dict[str, int] | str:
    """By the module's attributes; or else why they cannot be counted."""
    from pgmuda.objective.maximize import objective_lines
    from pgmuda.objective.notation import Notation
    from pgmuda.syntax import tree as t

    model = spec.model
    if not Notation(model).by_rows:
        return ""
    if unsized := [n for n, v in model.variables.items() if v.from_data and not v.type.shape]:
        return f"Give --data to count them: it sets the size of {', '.join(unsized)}."
    written = [binding.value for binding in (*model.nets.values(), *model.constants.values())]
    written += [f.via for f in (*model.p.values(), *model.q.values()) if f.via]
    parts = (part for expr in (*written, *objective_lines(model)) for part in t.walk(expr))
    if any(isinstance(part, t.Call) and part.function.text in OUTSIDE_NETWORKS for part in parts):
        return "Not counted, since that would load an outside network."

    import torch

    from pgmuda.training.compiled import build

    with torch.device("meta"):
        module = build(spec)
    counts: Counter[str] = Counter()
    for path, parameter in module.named_parameters():
        counts[path.partition(".")[0]] += parameter.numel()
    return dict(counts)
