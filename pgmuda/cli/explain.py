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
    from pgmuda.objective.notation import Notation
    from pgmuda.training.trust import imports_of

    model = spec.model
    if not Notation(model).by_rows:
        return ""
    if unsized := [n for n, v in model.variables.items() if v.from_data and not v.type.shape]:
        return f"Give --data to count them: it sets the size of {', '.join(unsized)}."
    networks = [*model.stages.values(), *(f.stages for f in (*model.p.values(), *model.q.values()))]
    # Building these would run a stranger's code, or download weights.
    if imports_of(spec) or any(s.name == "torchvision" for stages in networks for s in stages):
        return "Not counted, since that would load an outside network."
    one_row, two_rows = _counts(spec, rows=1), _counts(spec, rows=2)
    return {
        name if count == two_rows[name] else f"{name} (for each row)": count
        for name, count in one_row.items()
    }


def _counts(spec: Spec, rows: int) -> Counter[str]:
    import torch

    from pgmuda.training.compiled import build

    with torch.device("meta"):
        module = build(spec, rows)
    counts: Counter[str] = Counter()
    for path, parameter in module.named_parameters():
        counts[path.partition(".")[0]] += parameter.numel()
    return counts
