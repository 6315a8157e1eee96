"""Grids of images on disk."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pgmuda.errors import DataError
from pgmuda.outputs import write_output

GAP = 2
MOST_TILES = 10_000


def is_picture(path: Path) -> bool:
    return path.suffix.lower() == ".png"


def as_pixels(images: NDArray[Any]) -> NDArray[np.uint8]:
    """Values from 0 to 1 as the bytes in which images are stored."""
    return np.asarray(np.rint(255 * images.clip(0, 1)), np.uint8)


def as_png(image: NDArray[Any]) -> bytes:
    """`image` is `(channels, height, width)`, from 0 to 1."""
    pixels = as_pixels(image).transpose(1, 2, 0)
    file = BytesIO()
    Image.fromarray(pixels[..., 0] if len(image) == 1 else pixels).save(file, "png")
    return file.getvalue()


def write_grid(images: NDArray[Any], path: Path, inputs: Sequence[Path] = ()) -> None:
    """`images` is `(rows, columns, channels, height, width)`, from 0 to 1."""
    rows, columns, channels, height, width = images.shape
    if rows * columns > MOST_TILES:
        raise DataError(f"a grid holds {MOST_TILES:,} images at most; ask for fewer")
    margins = ((0, 0),) * 3 + ((GAP // 2, GAP // 2),) * 2
    tiles = np.pad(images, margins, constant_values=1).transpose(2, 0, 3, 1, 4)
    sheet = tiles.reshape(channels, rows * (height + GAP), columns * (width + GAP))
    write_output(path, as_png(sheet), inputs)
