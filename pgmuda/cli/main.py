"""The `pgmuda` command. Each subcommand imports what it needs only when it runs."""

import gc
import os
import sys
import warnings
from collections.abc import Callable
from typing import Annotated

import typer

from pgmuda.cli.check import check
from pgmuda.cli.compare import compare
from pgmuda.cli.compile import compile_
from pgmuda.cli.data import data
from pgmuda.cli.elbo import elbo
from pgmuda.cli.evaluate import evaluate
from pgmuda.cli.explain import explain
from pgmuda.cli.fmt import fmt
from pgmuda.cli.index import index
from pgmuda.cli.lsp import lsp
from pgmuda.cli.output import tell_error, use_utf8
from pgmuda.cli.predict import predict
from pgmuda.cli.render import render
from pgmuda.cli.report import report
from pgmuda.cli.sample import sample
from pgmuda.cli.train import train
from pgmuda.cli.translate import translate
from pgmuda.cli.tune import tune
from pgmuda.errors import PgmudaError
from pgmuda.terminal import say, tell
from pgmuda.training.process import own_process

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)

_PANELS: dict[str, tuple[Callable[..., None], ...]] = {
    "Specs": (check, elbo, explain, render, compile_, fmt, lsp),
    "Runs": (train, predict, evaluate, report, translate, sample, index, compare, tune),
    "Data": (data,),
}
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        app.command(_command.__name__.rstrip("_"), rich_help_panel=_panel)(_command)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"pgmuda {version('pgmuda')}")
        raise typer.Exit


@app.callback()
def pgmuda(
    version: Annotated[bool, typer.Option("--version", callback=_version, is_eager=True)] = False,
) -> None:
    """From a model's factorization to its ELBO, Pyro code, plate diagram and trained weights."""


def main(arguments: list[str] | None = None) -> None:
    # By default an idle OpenMP thread spins for milliseconds, so busy cores crawl.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    if arguments is None:
        # Imports make many objects and no garbage. Searching them took a quarter of start-up.
        gc.set_threshold(100_000)
        own_process()
    use_utf8()
    try:
        with warnings.catch_warnings():
            app(arguments, prog_name="pgmuda")
    except PgmudaError as error:
        tell_error(error)
        sys.exit(1)
    except OSError as error:
        tell(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
        sys.exit(1)
