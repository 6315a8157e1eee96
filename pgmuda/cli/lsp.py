"""`pgmuda lsp`."""

from importlib.util import find_spec
from typing import Annotated

import typer

from pgmuda.errors import PgmudaError


def lsp(
    # Many editors pass this flag unasked.
    stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = True,
) -> None:
    """Serve an editor over standard input and output."""
    if find_spec("pygls") is None:
        raise PgmudaError("the language server needs pygls; run `pip install pygls`")
    from pgmuda.tooling.server import server

    server.start_io()
