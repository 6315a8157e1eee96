"""`pgmuda translate`."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pgmuda.cli.options import new_data_request, open_run, uses

if TYPE_CHECKING:
    from pgmuda.api.generation import Generated
    from pgmuda.api.run import Run
    from pgmuda.data.load import Request

GeneratedPath = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="A .png or a table. Default: in the run folder."),
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1)]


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
    found = run.translate(source, to, request, map=method, count=count, mean=mean, seed=seed)
    deliver(found, output, run, "translated")


def deliver(found: Generated, output: Path | None, run: Run, stem: str) -> None:
    """Without `output`, to a new file in the run's folder."""
    if output is None:
        suffix = ".csv" if found.images is None else ".png"
        names = (f"{stem}{f'-{number}' * (number > 1)}{suffix}" for number in itertools.count(1))
        output = next(path for name in names if not (path := Path(run.path or "", name)).exists())
    found.save(output)
    typer.echo(f"Wrote {output}")
