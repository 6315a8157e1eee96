"""`pgmuda translate`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from pgmuda.cli.options import GeneratedPath, Seed, new_data_request, open_run, uses
from pgmuda.cli.output import check_beside, deliver

if TYPE_CHECKING:
    from pgmuda.api.run import Run
    from pgmuda.data.load import Request


@uses(run=open_run, request=new_data_request)
def translate(
    run: Run,
    source: Annotated[str, typer.Option("--from", metavar="DOMAIN", help="Whose rows to take.")],
    to: Annotated[str, typer.Option("--to", metavar="DOMAIN", help="Whose style to give.")],
    request: Request,
    output: GeneratedPath = None,
    method: Annotated[
        str, typer.Option("--map", metavar="axes|transport", help="Between the two Gaussians.")
    ] = "axes",
    count: Annotated[
        int | None, typer.Option("--count", "-n", min=1, help="Default: all rows, or 16 images.")
    ] = None,
    mean: Annotated[bool, typer.Option("--mean", help="Take each latent's mean.")] = False,
    seed: Seed = 0,
) -> None:
    """Show one domain's rows as another domain would have them."""
    check_beside(run, request, output)
    found = run.translate(source, to, request, map=method, count=count, mean=mean, seed=seed)
    deliver(found, output, run, "translated")
