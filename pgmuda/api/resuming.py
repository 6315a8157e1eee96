"""Finds the run that `--resume` goes on with, and reads its data. This needs no torch."""

from collections.abc import Mapping
from pathlib import Path

from pgmuda.data.dataset import Dataset
from pgmuda.data.load import Request
from pgmuda.data.pairing import pair
from pgmuda.objective.spec import Spec
from pgmuda.syntax.source import Source
from pgmuda.training.folder import FORMAT, LATEST, MANIFEST, MODEL, Folder
from pgmuda.training.format1 import as_format_1_derived
from pgmuda.training.manifest import Manifest
from pgmuda.training.model_data import EARLIER_SETTINGS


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
    """A run that an earlier release started keeps its guides, settings and encoding."""
    folder = started_run(out) if resume else None
    if folder is None:
        return pair(source, request, overrides)
    is_present = folder.read_manifest()["format"] == FORMAT
    stored = folder.read_json(MODEL).get("train", {}) if is_present else {}
    earlier = {key: value for key, value in EARLIER_SETTINGS.items() if key not in stored}
    if is_present:
        return pair(source, request, {**earlier, **overrides})
    spec, dataset = pair(source, request, {**earlier, **overrides}, Manifest.read(folder).codec)
    return as_format_1_derived(spec), dataset
