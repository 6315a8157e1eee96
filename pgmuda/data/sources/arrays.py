"""Arrays by name, data frames and npz files."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from attrs import evolve
from numpy.typing import NDArray

from pgmuda.data.cells import Cells, Text, as_cells
from pgmuda.data.origin import Origin
from pgmuda.data.sources.source import Query, Source, tidy_names
from pgmuda.errors import DataError


def open_arrays(arrays: Mapping[Any, Any], path: Path | None = None, typed: bool = True) -> Source:
    """A matrix `x` becomes the columns `x[0]`, `x[1]`, ...; an array of more axes is one column."""
    title = str(path or "the data")
    columns: dict[str, NDArray[Any]] = {}
    groups = {}
    for name, given in zip(tidy_names(arrays, title), arrays.values(), strict=True):
        array = _to_array(given, name)
        if array.ndim == 2:
            groups[name] = tuple(f"{name}[{place}]" for place in range(array.shape[1]))
            columns |= zip(groups[name], array.T, strict=True)
        else:
            columns[name] = _channels_first(array)
            groups |= {name: (name,)} if array.ndim > 2 else {}
    lengths = {len(array): name for name, array in reversed(columns.items())}
    if len(lengths) != 1:
        found = ", ".join(f"`{name}` has {length:,}" for length, name in lengths.items())
        raise DataError(f"every array of {title} needs the same number of rows: {found or 'none'}")

    def read(query: Query) -> dict[str, Cells]:
        cells = {name: as_cells(columns[name]) for name in query.names}
        return {
            name: evolve(item, typed=typed, decimal=query.decimal)
            if isinstance(item, Text)
            else item
            for name, item in cells.items()
        }

    flat = {name: array for name, array in columns.items() if array.ndim == 1}
    origin = Origin.of(flat or {"row": np.arange(*lengths)}, (path,) if path else ())
    return Source(title, tuple(columns), read, origin, groups=groups)


def is_frame(data: Any) -> bool:
    return hasattr(data, "columns")


def open_frame(frame: Any) -> Source:
    names = tidy_names(frame.columns, "the data frame")
    return open_arrays(dict(zip(names, (frame[key] for key in frame.columns), strict=True)))


def open_npz(path: Path) -> Source:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
            arrays = dict(stored)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(
            f"can't read {path} ({error}); write it again with numpy.savez, "
            "from arrays of numbers or strings"
        ) from error
    return open_arrays(arrays, path)


def _to_array(given: Any, name: str) -> NDArray[Any]:
    try:
        array = np.asarray(given)
    except (ValueError, TypeError, RuntimeError) as error:
        raise DataError(f"`{name}` can't be made a NumPy array: {error}") from error
    numeric = array.dtype.kind in "biuf"
    if array.ndim == 0 or array.dtype.kind in "cV" or (array.ndim > 2 and not numeric):
        raise DataError(f"`{name}` must be a dense array of real numbers or text, one entry a row")
    if isinstance(given, list | tuple) and not numeric:
        return np.array(given, dtype=object)  # or NumPy would spell NaN as a word
    if hasattr(given, "isna") and not numeric:
        return np.where(np.asarray(given.isna()), None, np.asarray(given, dtype=object))  # type: ignore[call-overload]
    return array


def _channels_first(array: NDArray[Any]) -> NDArray[Any]:
    """Bytes of three or four axes are images."""
    if array.dtype != np.uint8 or array.ndim not in (3, 4):
        return array
    if array.ndim == 3:
        return array[:, None]
    last = array.shape[3] in (1, 3) and array.shape[1] not in (1, 3)
    return array.transpose(0, 3, 1, 2) if last else array
