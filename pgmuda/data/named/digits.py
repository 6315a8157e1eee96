"""Pairs of MNIST, its rotated and shrunk copies, USPS and SVHN, at 32 × 32."""

import bz2
import gzip
import io
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from pgmuda.data.named.benchmark import Benchmark
from pgmuda.data.named.files import Remote, reading
from pgmuda.data.named.warp import BILINEAR, warp

Labelled = tuple[NDArray[np.uint8], NDArray[np.int64]]

_SIZE = 32
_SVHN_TRAIN_ROWS = 73_257
_MNIST = "https://ossci-datasets.s3.amazonaws.com/mnist"
_USPS = "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/multiclass"
_SVHN = "http://ufldl.stanford.edu/housenumbers"


def _remotes(site: str, folders: tuple[str, ...], md5: dict[str, str]) -> tuple[Remote, ...]:
    return tuple(Remote(f"{site}/{name}", f"md5:{md5[name]}", folders) for name in md5)


FILES = {
    "mnist": _remotes(
        _MNIST,
        ("MNIST/raw", "mnist"),
        {
            "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
            "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
            "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
        },
    ),
    "usps": _remotes(
        _USPS,
        ("usps",),
        {
            "usps.bz2": "ec16c51db3855ca6c91edd34d0e9b197",
            "usps.t.bz2": "8ea070ee2aca1ac39742fdd1ef5ed118",
        },
    ),
    "svhn": _remotes(
        _SVHN,
        ("svhn", "", "svhn-subset"),
        {
            "train_32x32.mat": "e26dedcc434d2e4c54c9b2d4a06d8373",
            "test_32x32.mat": "eb5a983be6a315427106f1b164d9cef3",
        },
    ),
}


def family(name: str) -> str:
    """The set whose files `name` is made from."""
    return name.partition("-")[0]


def pair(source: str, target: str, data_dir: Path | None) -> Benchmark:
    stored = {base: _read(base, data_dir) for base in dict.fromkeys(map(family, (source, target)))}
    parts: list[Labelled] = []
    for side, name in enumerate((source, target)):
        (x, y), test = stored[family(name)]
        if len(stored) == 1:
            # Disjoint halves, or each target image would have a labelled twin in the source.
            x, y = x[side::2], y[side::2]
        parts += [(_shape(name, images), labels) for images, labels in ((x, y), test)]
    channels = max(images.shape[1] for images, _ in parts)
    part = np.repeat(np.arange(len(parts)), [len(labels) for _, labels in parts])
    subset = "svhn" in stored and len(stored["svhn"][0][1]) < _SVHN_TRAIN_ROWS
    return Benchmark(
        np.concatenate([np.broadcast_to(x, (len(x), channels, _SIZE, _SIZE)) for x, _ in parts]),
        np.concatenate([labels for _, labels in parts]),
        part // 2,
        (source, target),
        sources=(0,),
        classes=tuple(range(10)),
        train=part % 2 == 0,
        test=part % 2 == 1,
        caveats=("this is an SVHN subset, so scores don't compare with papers.",) * subset,
    )


def _shape(name: str, images: NDArray[np.uint8]) -> NDArray[np.uint8]:
    def resize(image: Image.Image) -> Image.Image:
        if name == "mnist-s":
            return ImageOps.expand(image.resize((_SIZE // 2, _SIZE // 2), BILINEAR), _SIZE // 4)
        image = image.resize((_SIZE, _SIZE), BILINEAR)
        return image.rotate(45, BILINEAR) if name == "mnist-r" else image

    return images if name == "svhn" else warp(images, resize)


def _read(base: str, data_dir: Path | None) -> list[Labelled]:
    """The training split and the test split."""
    paths = [remote.obtain(data_dir) for remote in FILES[base]]
    if base == "mnist":
        return [_read_mnist(*paths[:2]), _read_mnist(*paths[2:])]
    return [(_read_usps if base == "usps" else _read_svhn)(path) for path in paths]


def _read_mnist(image_path: Path, label_path: Path) -> Labelled:
    with reading(image_path):
        content = gzip.decompress(image_path.read_bytes())
        images = np.frombuffer(content, np.uint8, offset=16).reshape(-1, 28, 28)
    with reading(label_path):
        labels = np.frombuffer(gzip.decompress(label_path.read_bytes()), np.uint8, offset=8)
        return _checked(images, labels)


def _read_usps(path: Path) -> Labelled:
    with reading(path):
        text = bz2.decompress(path.read_bytes()).replace(b":", b" ")
        if not text:
            raise EOFError("it is empty")
        # A row is the digit plus one, then 256 pairs of a position and a value from -1 to 1.
        rows = np.loadtxt(io.BytesIO(text), np.float32, usecols=range(0, 513, 2), ndmin=2)
        images = np.rint((rows[:, 1:] + 1) * 127.5).astype(np.uint8).reshape(-1, 16, 16)
        return _checked(images, rows[:, 0] - 1)


def _read_svhn(path: Path) -> Labelled:
    from scipy.io.matlab import MatReadError, loadmat

    with reading(path):
        try:
            stored = loadmat(path)
        except MatReadError as error:
            raise ValueError(error) from error
        images = stored["X"].transpose(3, 2, 0, 1).reshape(-1, 3, _SIZE, _SIZE)
        return _checked(images, stored["y"].ravel() % 10)


def _checked(images: NDArray[np.uint8], labels: NDArray[np.generic]) -> Labelled:
    if len(images) != len(labels) or not np.isin(labels, range(10)).all():
        raise ValueError("it doesn't hold one digit for each image")
    return images, labels.astype(np.int64)
