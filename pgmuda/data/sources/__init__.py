"""Users' files and arrays, opened as named columns."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from pgmuda.data.sources import arrays, images, sheets, tables
from pgmuda.data.sources.source import Source
from pgmuda.data.sources.stack import stack
from pgmuda.errors import DataError, suggest
from pgmuda.graph.schema import NAMED_SETS

__all__ = ["Source", "open_source"]

_OPENERS = {
    ".csv": tables.open_delimited,
    ".tsv": tables.open_delimited,
    ".txt": tables.open_delimited,
    ".parquet": tables.open_parquet,
    ".xlsx": sheets.open_workbook,
    ".npz": arrays.open_npz,
}


def open_source(data: Any) -> Source:
    if isinstance(data, Mapping):
        return arrays.open_arrays(data)
    if arrays.is_frame(data):
        return arrays.open_frame(data)
    items = list(data) if isinstance(data, list | tuple) else [data]
    if not items or not all(isinstance(item, str | PathLike) for item in items):
        raise DataError(
            f"can't read data from a {type(data).__name__}; give a name, a path, a list of "
            'paths, a data frame, or arrays by name, such as {"x": X, "y": y}'
        )
    paths = [Path(item).expanduser() for item in items]
    try:
        if len(paths) == 1 and paths[0].is_dir():
            return _open_folder(paths[0])
        return _open_files(paths)
    except OSError as error:
        raise DataError(f"can't read {error.filename or paths[0]}: {error.strerror}") from error


def _open_folder(folder: Path) -> Source:
    if pictures := images.find_images(folder):
        return images.open_images(folder, pictures)
    # Text files in a folder are more often notes than tables.
    suffixes = _OPENERS.keys() - {".txt"}
    files = [
        path
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in suffixes and not path.name.startswith((".", "~$"))
    ]
    if not files:
        raise DataError(
            f"{folder} holds no tables ({', '.join(sorted(suffixes))}) and no images "
            "(DOMAIN/CLASS/*.png or DOMAIN/*.png)"
        )
    return _open_files(files)


def _open_files(paths: list[Path]) -> Source:
    sources = [_open_file(path) for path in paths]
    return sources[0] if len(sources) == 1 else stack(sources, paths)


def _open_file(path: Path) -> Source:
    if not path.exists():
        if not path.suffix and len(path.parts) == 1:
            hint = suggest(path.name, NAMED_SETS)
            raise DataError(f"`{path}` is neither a file nor a named data set; {hint}")
        raise DataError(f"{path} does not exist; check the path")
    if path.suffix.lower() not in _OPENERS or path.is_dir():
        raise DataError(f"can't read {path}; save it as one of {', '.join(_OPENERS)}")
    return _OPENERS[path.suffix.lower()](path)
