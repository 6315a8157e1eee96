"""`pgmuda data`."""

from typing import Annotated

import typer

from pgmuda.cli.completion import data_names
from pgmuda.cli.options import DataDir
from pgmuda.terminal import plain_console, say


def data(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Sets to fetch.", autocompletion=data_names),
    ] = None,
    data_dir: DataDir = None,
) -> None:
    """List the named data sets, or fetch some and print where their files are."""
    from rich import box
    from rich.table import Table

    from pgmuda.data.named import fetch, listing

    for name in names or ():
        say("\n".join(map(str, fetch(name, data_dir))) or f"{name} needs no files.")
    if names:
        return
    table = Table("name", "files", "what", "by", box=box.SIMPLE_HEAD)
    for entry in listing(data_dir):
        present = "here" if entry.present else "to fetch"
        table.add_row(entry.name, present, entry.description, entry.credit)
    console = plain_console()
    console.print(table)
    console.print("Digit sets are used in pairs, as in --data mnist:usps.")
