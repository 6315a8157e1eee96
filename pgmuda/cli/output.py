"""Where the commands' results and messages go."""

from __future__ import annotations

import io
import itertools
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pgmuda.errors import PgmudaError
from pgmuda.outputs import check_output, write_output
from pgmuda.syntax.diagnostics import SpecError
from pgmuda.terminal import say, tell

if TYPE_CHECKING:
    from pgmuda.api.generation import Generated
    from pgmuda.api.run import Run
    from pgmuda.data.origin import Fresh
    from pgmuda.data.request import Request


def use_utf8() -> None:
    """Redirected output is UTF-8, as with -o. Windows would choose an encoding that has no →."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def tell_error(error: PgmudaError) -> None:
    tell(error if isinstance(error, SpecError) else f"error: {error}")


def write(text: str, output: Path | None, inputs: Sequence[Path] = ()) -> None:
    if output is None:
        say(text, end="")
    else:
        write_output(output, text, inputs)


def show_warnings_as_notes() -> None:
    """A doubt about data is one plain line, where Python would add the code that raised it."""
    from pgmuda.data.origin import DataWarning

    usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if issubclass(category, DataWarning):
            tell(f"Note: {str(message).removeprefix('Note: ')}")
        else:
            usual(message, category, *place, **more)

    warnings.simplefilter("default", DataWarning)
    warnings.showwarning = show


def read_and_tell(run: Run, request: Request, as_domain: str | None) -> Fresh:
    """New data, with its summary, which already holds what Python gets as warnings."""
    from pgmuda.data.origin import DataWarning

    with warnings.catch_warnings(action="ignore", category=DataWarning):
        fresh = run.read(request, as_domain=as_domain)
    for line in fresh.summary:
        tell(line)
    return fresh


def check_beside(run: Run, request: Request | None, output: Path | None) -> None:
    """Guard the output of a command on a run, before the work."""
    from pgmuda.data.write import data_files

    if output:
        check_output(
            output, [*run.trained.manifest.files, *(data_files(request) if request else ())]
        )


def deliver(found: Generated, output: Path | None, run: Run, stem: str) -> None:
    """Without `output`, to a new file in the run's folder."""
    if output is None:
        suffix = ".csv" if found.images is None else ".png"
        names = (f"{stem}{f'-{number}' * (number > 1)}{suffix}" for number in itertools.count(1))
        output = next(path for name in names if not (path := Path(run.path or "", name)).exists())
    found.save(output)
    say(f"Wrote {output}")
