"""The options that several commands share."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pgmuda.cli.completion import data_names, spec_names
from pgmuda.cli.output import show_warnings_as_notes
from pgmuda.errors import PgmudaError
from pgmuda.terminal import tell

if TYPE_CHECKING:
    from pgmuda.api.run import Run
    from pgmuda.data.load import Request
    from pgmuda.objective.spec import Spec

_SPEC_HELP = "A .pgm file, or the name of a shipped spec."
SpecName = Annotated[
    str, typer.Argument(metavar="SPEC", help=_SPEC_HELP, autocompletion=spec_names)
]
SpecNames = Annotated[
    list[str], typer.Argument(metavar="SPEC...", help=_SPEC_HELP, autocompletion=spec_names)
]
Sets = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="K=V", help="Override a constant, a network or a setting."),
]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="Write here, not to stdout.")]
GeneratedPath = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="A .png or a table. Default: in the run folder."),
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1)]
Steps = Annotated[int | None, typer.Option(min=1, help="Default: the spec's.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda or cuda:N. Default: CUDA if present.")]
RunPath = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder, such as runs/latest.")]
Trust = Annotated[
    bool, typer.Option("--trust", help="Let someone else's run import the Python that it names.")
]


def _data(flag: str, metavar: str, text: str, **more: Any) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel="Data", **more)


_RENAMED = "If not named as in training."
AsDomain = Annotated[
    str | None, _data("--as-domain", "NAME", "Treat every row as one of this known domain.")
]
_ENCODING = "Of text files, such as cp1250. Default: UTF-8, UTF-16 or Windows-1252."
Encoding = Annotated[str | None, _data("--encoding", "NAME", _ENCODING)]
DataDir = Annotated[Path | None, _data("--data-dir", "DIR", "Default: $PGMUDA_DATA.")]


def uses(**groups: Callable[..., Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Replace each named parameter of a command by the options of the function that makes it."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        added = {name: _parameters(make) for name, make in groups.items()}
        own = _parameters(command, skip=tuple(groups))

        @functools.wraps(command)
        def run(**given: Any) -> None:
            made = {
                n: make(**{p.name: given[p.name] for p in added[n]}) for n, make in groups.items()
            }
            command(**{p.name: given[p.name] for p in own}, **made)

        every = [*own, *(parameter for group in added.values() for parameter in group)]
        run.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in every}
        return run

    return decorate


def _parameters(
    function: Callable[..., Any], skip: tuple[str, ...] = ()
) -> list[inspect.Parameter]:
    # Only the options' annotations are evaluated, so the others need no imports.
    return [
        parameter.replace(
            kind=parameter.KEYWORD_ONLY,
            annotation=eval(parameter.annotation, function.__globals__)
            if isinstance(parameter.annotation, str)
            else parameter.annotation,
        )
        for name, parameter in inspect.signature(function).parameters.items()
        if name not in skip
    ]


def data_request(
    data: Annotated[
        list[str] | None,
        _data("--data", "NAME|PATH", "A named set, a file or a folder.", autocompletion=data_names),
    ] = None,
    label: Annotated[list[str] | None, _data("--label", "COL,...", "What to predict.")] = None,
    domain: Annotated[str | None, _data("--domain", "COL", "Each row's domain.")] = None,
    target: Annotated[
        list[str] | None, _data("--target", "A,B", "Default: the domains without labels.")
    ] = None,
    ignore: Annotated[list[str] | None, _data("--ignore", "COL,...", "Leave out.")] = None,
    bind: Annotated[
        list[str] | None, _data("--bind", "VAR=COL,...", "The columns of another variable.")
    ] = None,
    types: Annotated[
        list[str] | None, _data("--type", "COL=class|number", "How to read a column.")
    ] = None,
    decimal: Annotated[str | None, _data("--decimal", ".|,", "The decimal mark.")] = None,
    encoding: Encoding = None,
    holdout: Annotated[
        float, _data("--holdout", "SHARE", "Of a file's source rows, to score and not train on.")
    ] = 0.1,
    holdout_group: Annotated[
        str | None, _data("--holdout-group", "COL", "Hold out whole groups, such as patients.")
    ] = None,
    holdout_time: Annotated[
        str | None, _data("--holdout-time", "COL", "Hold out the latest rows.")
    ] = None,
    weight: Annotated[
        str | None, _data("--weight", "COL", "How many rows each row counts as.")
    ] = None,
    class_weight: Annotated[
        list[str] | None, _data("--class-weight", "balanced|A=W,...", "Weights for training.")
    ] = None,
    target_labels: Annotated[
        int, _data("--target-labels", "N", "Train on N target rows' labels; don't score them.")
    ] = 0,
    joint: Annotated[
        bool, _data("--joint", "", "Train on every target label: a ceiling, not adaptation.")
    ] = False,
    data_dir: DataDir = None,
) -> Request | None:
    if not data:
        return None
    from pgmuda.data.load import Request

    return Request(
        data[0] if len(data) == 1 else data,
        label=listed(label),
        domain=domain,
        target=listed(target),
        ignore=listed(ignore),
        bind={name: listed([columns]) for name, columns in pairs(bind, "--bind").items()},
        types=pairs(types, "--type"),
        decimal=decimal,
        encoding=encoding,
        data_dir=data_dir,
        target_labels=target_labels,
        joint=joint,
        holdout=holdout,
        holdout_group=holdout_group,
        holdout_time=holdout_time,
        weight=weight,
        class_weight=_class_weight(class_weight),
    )


def _class_weight(values: list[str] | None) -> str | dict[str, str] | None:
    """A class's own name may hold commas and equals signs, as `<=50K` does."""
    if not values:
        return None
    written = ",".join(values)
    parts = [
        part.rpartition("=") for part in re.sub(r"(=[-+.\deE ]*),", "\\1\n", written).split("\n")
    ]
    if not all(name for name, _, _ in parts):
        return written
    weights = {name.strip(): weight for name, _, weight in parts}
    if len(weights) < len(parts):
        raise PgmudaError("--class-weight names a class twice; drop one")
    return weights


def new_data_request(
    data: Annotated[
        list[str] | None,
        _data("--data", "NAME|PATH", "A named set, a file or a folder.", autocompletion=data_names),
    ] = None,
    label: Annotated[list[str] | None, _data("--label", "COL,...", _RENAMED)] = None,
    domain: Annotated[str | None, _data("--domain", "COL", _RENAMED)] = None,
    target: Annotated[
        list[str] | None, _data("--target", "A,B", "Default: the run's, and unseen domains.")
    ] = None,
    bind: Annotated[list[str] | None, _data("--bind", "VAR=COL,...", _RENAMED)] = None,
    decimal: Annotated[str | None, _data("--decimal", ".|,", "The decimal mark.")] = None,
    encoding: Encoding = None,
    data_dir: DataDir = None,
) -> Request:
    """For a trained run, whose columns are settled. Its `data` is None without --data."""
    from pgmuda.data.request import Request

    given = data_request(
        data,
        label,
        domain,
        target,
        bind=bind,
        decimal=decimal,
        encoding=encoding,
        data_dir=data_dir,
    )
    if given is None and (label or domain or target or bind or decimal or encoding):
        raise PgmudaError("options that name columns or domains describe --data, so give it too")
    return given or Request(None, data_dir=data_dir)


def listed(values: list[str] | None) -> tuple[str, ...]:
    return tuple(
        part.strip() for value in values or () for part in value.split(",") if part.strip()
    )


def pairs(values: list[str] | None, flag: str = "--set") -> dict[str, str]:
    for value in values or ():
        if "=" not in value:
            raise PgmudaError(f"{flag} takes NAME=VALUE, but got `{value}`")
    return {name.strip(): rest for name, _, rest in (v.partition("=") for v in values or ())}


def overrides(sets: list[str] | None, steps: int | None) -> dict[str, str]:
    return pairs(sets) | ({"steps": str(steps)} if steps else {})


def missing_data(command: str) -> PgmudaError:
    return PgmudaError(f"{command} needs --data: a file, a folder, or a name from `pgmuda data`")


def open_spec(name: str, request: Request | None, sets: list[str] | None) -> Spec:
    """The spec, with the types that its data settles."""
    if request is not None:
        from pgmuda.data.pairing import pair

        return pair(name, request, pairs(sets))[0]
    from pgmuda.objective.spec import load_spec

    return load_spec(name, overrides=pairs(sets))


def files_read(spec: Spec, request: Request | None) -> list[Path]:
    """What a command on a spec must not write over."""
    from pgmuda.objective.imports import spec_files

    if request is None:
        return list(spec_files(spec))
    from pgmuda.data.write import data_files

    return [*spec_files(spec), *data_files(request)]


def name_run(path: Path) -> Path:
    """Say which run a link such as runs/latest is, and keep to it if the link moves meanwhile."""
    if not path.exists() or not (path.is_symlink() or path.parent.is_symlink()):
        return path
    real, here = path.resolve(), Path.cwd().resolve()
    real = real.relative_to(here) if real.is_relative_to(here) else real
    tell(f"{path} is the run {real}.")
    return real


def open_run(run: RunPath, device: Device = None, trust: Trust = False) -> Run:
    """For `@uses(run=open_run)`, which gives a command RUN, --device and --trust."""
    from pgmuda.training.folder import Folder

    run = name_run(run)
    Folder(run).read_manifest()
    from pgmuda.api.run import load_run

    show_warnings_as_notes()
    opened = load_run(run, device, trust)
    if "oracle" in opened.metrics:
        tell("Note: an oracle chose this run's weights, by labelled target rows.")
    return opened
