"""Folders of images: DOMAIN/CLASS/*, DOMAIN/*, or images alone."""

from __future__ import annotations

import os
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from attrs import frozen
from numpy.typing import NDArray
from PIL import Image, ImageOps

from pgmuda.data.cells import Text
from pgmuda.data.origin import Origin
from pgmuda.data.sources.source import DOMAIN, LABEL, Query, Source
from pgmuda.errors import DataError

IN_MEMORY_BYTES = 2**29
_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm"}
_LARGEST_KEPT, _RESIZED = 128, 64


@frozen(eq=False)
class ImageFiles:
    """uint8 `(N, C, H, W)`, decoded as it is indexed."""

    paths: NDArray[np.object_]
    image_shape: tuple[int, ...]
    dtype = np.dtype(np.uint8)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.paths), *self.image_shape)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: Any, /) -> NDArray[np.uint8]:
        paths = np.asarray(self.paths[rows])
        images = np.empty((*paths.shape, *self.image_shape), dtype=np.uint8)
        for place, path in np.ndenumerate(paths):
            images[place] = self._decode(path)
        return images

    def subset(self, rows: NDArray[np.int64]) -> ImageFiles | NDArray[np.uint8]:
        """These rows: in memory if they are few enough, and otherwise still on disk."""
        small = len(rows) * np.prod(self.image_shape) <= IN_MEMORY_BYTES
        return self[rows] if small else ImageFiles(self.paths[rows], self.image_shape)

    def _decode(self, path: Path) -> NDArray[np.uint8]:
        channels, height, width = self.image_shape
        with _opened(path) as stored:
            image = ImageOps.exif_transpose(stored)
            if image.mode.startswith("I;16"):
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            image = image.convert("RGBA").convert("L" if channels == 1 else "RGB")
            image = image.resize((width, height), Image.Resampling.BILINEAR)
        return np.asarray(image).reshape(height, width, channels).transpose(2, 0, 1)


def find_images(folder: Path) -> list[Path]:
    found = []
    for parent, children, names in os.walk(folder, followlinks=True):
        children[:] = [child for child in children if not child.startswith((".", "__"))]
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        found += [path for path in paths if path.suffix.lower() in _SUFFIXES]
    return found


def open_images(folder: Path, paths: Sequence[Path]) -> Source:
    levels = {path: path.relative_to(folder).parts[:-1] for path in paths}
    if deep := next((path for path in paths if len(levels[path]) > 2), None):
        raise DataError(f"{deep} lies too deep; lay images out as DOMAIN/CLASS/* or DOMAIN/*")
    place = {path: (levels[path][:1], path.name) for path in paths}
    twins = Counter(place.values())

    def order(path: Path) -> tuple[Any, ...]:
        """By name and then by content, so that a row's place never tells its class."""
        return place[path], zlib.crc32(path.read_bytes()) if twins[place[path]] > 1 else 0, path

    paths = sorted(paths, key=order)
    columns = {
        name: [levels[path][level] if len(levels[path]) > level else None for path in paths]
        for level, name in enumerate((DOMAIN, LABEL))
        if any(len(parts) > level for parts in levels.values())
    }

    def read(query: Query) -> dict[str, Any]:
        cells = {name: Text.of(column, typed=False) for name, column in columns.items()}
        shape = query.image_shape or _common_shape(paths)
        if len(shape) != 3 or shape[0] not in (1, 3):
            raise DataError(f"images have the shape [1 or 3, height, width], not {list(shape)}")
        return {**cells, "image": ImageFiles(np.array(paths, dtype=object), shape)}

    files = [path.relative_to(folder).as_posix() for path in paths]
    origin = Origin.of({"file": files, **columns}, (folder,))  # type: ignore[dict-item]
    return Source(str(folder), ("image", *columns), read, origin, groups={"image": ("image",)})


def _common_shape(paths: Sequence[Path]) -> tuple[int, ...]:
    sizes, bases = set(), set()
    for path in paths:
        with _opened(path) as image:
            sizes.add(image.size)
            bases.add(Image.getmodebase(image.mode))
    width, height = max(sizes)
    if len(sizes) > 1 or max(width, height) > _LARGEST_KEPT:
        width = height = _RESIZED
    return (1 if bases == {"L"} else 3, height, width)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            if image.mode in ("I", "F"):
                raise ValueError("its pixels have 32 bits")
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise DataError(f"can't read the image {path} ({error}); replace or remove it") from error
