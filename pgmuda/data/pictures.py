"""Grids of images on disk."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pgmuda.errors import DataError

GAP = 2
MOST_TILES = 10_000


def is_picture(path: Path) -> bool:
    return path.suffix.lower() == ".png"


def write_grid(images: NDArray[Any], path: Path, inputs: Sequence[Path] = ()) -> None:
    """`images` is `(rows, columns, channels, height, width)`, from 0 to 1."""
    rows, columns, channels, height, width = images.shape
    if rows * columns > MOST_TILES:
        raise DataError(f"a grid holds {MOST_TILES:,} images at most; ask for fewer")
    if path.exists() and any(path.resolve().is_relative_to(one.resolve()) for one in inputs):
        raise DataError(f"{path} is part of the input, which is never overwritten; choose another")
    margins = ((0, 0),) * 3 + ((GAP // 2, GAP // 2),) * 2
    tiles = np.pad(images.clip(0, 1), margins, constant_values=1).transpose(0, 3, 1, 4, 2)
    sheet = tiles.reshape(rows * (height + GAP), columns * (width + GAP), channels)
    pixels = np.rint(sheet * 255).astype(np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".pgmuda-", dir=path.parent) as scratch:
        Image.fromarray(pixels[..., 0] if channels == 1 else pixels).save(f"{scratch}/grid.png")
        Path(scratch, "grid.png").replace(path)
