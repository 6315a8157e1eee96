"""Finds the run that `--resume` goes on with, and reads its data. This needs no torch."""

from collections.abc import Mapping
from pathlib import Path

from pgmuda.data.dataset import Dataset
from pgmuda.data.load import Request
from pgmuda.data.pairing import pair
from pgmuda.objective.spec import Spec
from pgmuda.syntax.source import Source
from pgmuda.training.folder import FORMAT, LATEST, MANIFEST, Folder
from pgmuda.training.format1 import as_format_1_derived
from pgmuda.training.manifest import Manifest


def started_run(out: Path | None) -> Folder | None:
    """The run in `out`, or without that the latest one. None if there is none yet."""
    folder = Folder(out or LATEST.resolve())
    return folder if folder.has(MANIFEST) else None


def pair_to_train(
    source: str | Path | Source,
    request: Request,
    overrides: Mapping[str, object],
    out: Path | None,
    resume: bool,
) -> tuple[Spec, Dataset]:
    """A run that an earlier release started goes on with its guides and its encoding of then."""
    folder = started_run(out) if resume else None
    if folder is None or folder.read_manifest()["format"] == FORMAT:
        return pair(source, request, overrides)
    spec, dataset = pair(source, request, overrides, Manifest.read(folder).codec)
    return as_format_1_derived(spec), dataset
