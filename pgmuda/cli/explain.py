"""`pgmuda explain`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from pgmuda.cli.options import Output, Sets, SpecName, data_request, files_read, open_spec, uses
from pgmuda.cli.output import write
from pgmuda.errors import PgmudaError
from pgmuda.outputs import check_output

if TYPE_CHECKING:
    from pgmuda.data.load import Request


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
    inputs = files_read(spec, request)
    if output:
        check_output(output, inputs)
    if expand:
        text = expanded(spec)
    elif query is not None:
        text = report.answer_text(spec.model, query)
    else:
        from pgmuda.training.parameters import count_parameters

        too_large = report.is_too_large_to_cost(spec.model)
        text = report.explain(spec, "" if too_large else count_parameters(spec))
    write(text, output, inputs)
