"""`pgmuda index`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pgmuda.cli.options import new_data_request, open_run, uses
from pgmuda.cli.output import check_beside
from pgmuda.errors import PgmudaError
from pgmuda.outputs import write_output
from pgmuda.syntax.names import canonical
from pgmuda.terminal import plain_console, say

if TYPE_CHECKING:
    from pgmuda.analysis.indices import Indices
    from pgmuda.api.run import Run
    from pgmuda.data.load import Request

_OUTPUT = "A plot (.svg, .png, .pdf) or the table (.csv, .tsv, .parquet)."


@uses(request=new_data_request, run=open_run)
def index(
    run: Run,
    request: Request,
    output: Annotated[Path | None, typer.Option("--output", "-o", help=_OUTPUT)] = None,
    latent: Annotated[
        str | None, typer.Option(metavar="VAR", help="Default: the first real one of a domain.")
    ] = None,
) -> None:
    """Show each domain's inferred index with its spread and cluster, new domains included."""
    from pgmuda.analysis.index_plot import FORMATS, plot_indices
    from pgmuda.data.write import write_table

    format_ = output.suffix.lower().removeprefix(".") if output else None
    if format_ not in (None, *FORMATS, "csv", "tsv", "parquet"):
        raise PgmudaError(f"can't write {output}. -o takes {_OUTPUT.lower()}")
    check_beside(run, request, output)
    fresh = None if request.data is None else run.read(request)
    found = run.indices(fresh, latent=latent and canonical(latent), data_dir=request.data_dir)
    _print(found)
    if output and format_:
        if format_ in FORMATS:
            write_output(output, plot_indices(found, format_))
        else:
            write_table(found.columns(), output)
        say(f"Wrote {output}")


def _print(found: Indices) -> None:
    from rich import box
    from rich.table import Table

    headings, rows = found.readout()
    table = Table(*headings, box=box.SIMPLE_HEAD)
    for column in table.columns[2:]:
        column.justify = "right"
    for row in rows:
        table.add_row(*row)
    console = plain_console()
    console.print(table)
    for line in found.agreement_lines():
        console.print(line, soft_wrap=True)
