"""Tables of many domains, which do or don't lie along a path.

Every frame has the columns `label` and `domain`. No setting may be chosen on those set aside.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import ortho_group
from sklearn import datasets

from pgmuda.data.named import vdi

Array = NDArray[Any]
Random = np.random.Generator
Draw = Callable[[float, int, Random], tuple[Array, Array]]
"""Some inputs and labels of the domain at a place from 0 to 1."""

PUBLISHED = ("circle", "dg15", "dg60")
VARIANTS = ("plain", "turned", "rescaled", "renamed", "all-three")


class Table(NamedTuple):
    frame: pd.DataFrame
    targets: list[str]


class Task(NamedTuple):
    name: str
    group: str
    make: Callable[[Random], Table]


def all_tasks(data_dir: Path | None) -> Iterator[Task]:
    for name in PUBLISHED:
        for variant in VARIANTS:
            make = partial(_published, name, variant, data_dir)
            yield Task(f"{name}-{variant}", "published", make)
    for group, makers in (("development", DEVELOPMENT), ("set-aside", SET_ASIDE)):
        for name, make in makers.items():
            yield Task(name, group, make)


def _published(name: str, variant: str, data_dir: Path | None, rng: Random) -> Table:
    """From the released file's own units."""
    stored = vdi.unpickle_verified(vdi.FILES[name], data_dir)
    x, y, domain = stored["data"], stored["label"].astype(int), stored["domain"].astype(int)
    sources = np.array(vdi.toy(name, data_dir).sources)
    if variant in ("turned", "all-three"):
        x = _plane(_points(x) * np.exp(2j * np.pi * rng.random()))
    if variant in ("rescaled", "all-three"):
        x = x * 10 ** rng.uniform(-3, 3, 2) + rng.normal(0, 10, 2)
    if variant in ("renamed", "all-three"):
        names, order = rng.permutation(domain.max() + 1), rng.permutation(len(x))
        x, y, domain, sources = x[order], y[order], names[domain[order]], names[sources]
    return _table(x, y, domain, sources.tolist())


def _table(x: Array, y: Array, domain: Array, sources: Sequence[int]) -> Table:
    frame = pd.DataFrame(x, columns=[f"c{at}" for at in range(x.shape[1])])
    label = y if y.dtype.kind == "f" else [f"class{value}" for value in y]
    frame = frame.assign(label=label, domain=[f"d{at:02}" for at in domain])
    return Table(frame, [f"d{at:02}" for at in np.unique(domain) if at not in sources])


def along(
    draw: Draw,
    rng: Random,
    domains: int = 20,
    sources: Sequence[int] = range(5),
    rows: tuple[int, int] = (100, 100),
    idle: int = 0,
    mixed: bool = False,
) -> Table:
    """`idle` columns hold only noise. With `mixed`, a rotation spreads all columns over all."""
    counts = rng.integers(*rows, domains, endpoint=True)
    drawn = [draw(at / (domains - 1), count, rng) for at, count in enumerate(counts)]
    x, y = (np.concatenate(parts) for parts in zip(*drawn, strict=True))
    x = np.column_stack([x, rng.normal(0, 0.5, (len(x), idle))])
    if mixed:
        x = x @ ortho_group.rvs(x.shape[1], random_state=rng)
    return _table(x, y, np.arange(domains).repeat(counts), sources)


def _points(x: Array) -> Array:
    return x[:, 0] + 1j * x[:, 1]


def _plane(points: Array) -> Array:
    return np.column_stack([points.real, points.imag])


def wheel(
    place: float, rows: int, rng: Random, classes: int = 2, last_share: float | None = None
) -> tuple[Array, Array]:
    """Clusters that spiral out through half a turn. The first's share may move to `last_share`."""
    first = 1 / classes + place * ((last_share or 1 / classes) - 1 / classes)
    y = rng.choice(classes, rows, p=[first, *[(1 - first) / (classes - 1)] * (classes - 1)])
    centres = (2 + 3 * place) * np.exp(1j * np.pi * (2 * y / classes + place))
    return _plane(centres) + rng.normal(0, 0.4, (rows, 2)), y


def ring(
    place: float, rows: int, rng: Random, is_class: bool = True, last_edge: float = 0
) -> tuple[Array, Array]:
    """A blob that follows a half circle. The label is how far out a row lies, or its side."""
    x = _plane(np.full(rows, 5 * np.exp(1j * np.pi * place))) + rng.normal(0, 0.5, (rows, 2))
    outward = np.linalg.norm(x, axis=1) - 5
    number = outward + rng.normal(0, 0.1, rows)
    return x, (outward > last_edge * place).astype(int) if is_class else number


def scattered(place: float, rows: int, rng: Random) -> tuple[Array, Array]:
    """Domains lie anywhere, under one rule."""
    x = rng.normal(size=4) + rng.normal(size=(rows, 4))
    return x, (x[:, 0] - x[:, 1] + rng.normal(0, 0.5, rows) > 0).astype(int)


def reweighted(place: float, rows: int, rng: Random, apart: float = 2) -> tuple[Array, Array]:
    """The classes stay where they are, and only their shares change beyond the sources."""
    y = (rng.random(rows) < 0.5 + 0.6 * max(place - 0.25, 0)).astype(int)
    return rng.normal(size=(rows, 3)) + apart * y[:, None] * [1, 0, 0], y


def one_rule(place: float, rows: int, rng: Random) -> tuple[Array, Array]:
    """Domains move along a line, across a boundary that stays where it is."""
    x = rng.normal(size=(rows, 3)) + place * np.array([12, 0, 0])
    return x, (0.3 * x[:, 0] + x[:, 1] + rng.normal(0, 0.3, rows) > 1).astype(int)


def moons(place: float, rows: int, rng: Random) -> tuple[Array, Array]:
    x, y = datasets.make_moons(rows, noise=0.07, random_state=rng.integers(2**31))
    return _plane((_points(x) - (0.5 + 0.25j)) * np.exp(2j * np.pi * place / 3)), y


def helix(place: float, rows: int, rng: Random) -> tuple[Array, Array]:
    """Five clusters that turn and rise."""
    x, y = wheel(place, rows, rng, classes=5)
    return np.column_stack([x, 6 * place + rng.normal(0, 0.4, rows)]), y


def wave(place: float, rows: int, rng: Random) -> tuple[Array, Array]:
    """Three bands that touch, along a sine."""
    forward, across = 14 * place + rng.normal(0, 0.4, rows), rng.uniform(-1, 1, rows)
    x = np.column_stack([forward, 2 * np.sin(forward / 2) + across])
    return x, np.digitize(across, [-1 / 3, 1 / 3])


def turning_digits(rng: Random) -> Table:
    """scikit-learn's digits, dealt among nine domains that turn by 10° each."""
    from scipy.ndimage import rotate

    stored = datasets.load_digits()
    domain = rng.permutation(len(stored.target)) % 9
    pairs = zip(stored.images, domain, strict=True)
    x = np.stack([rotate(image, 10 * at, reshape=False, order=1).ravel() for image, at in pairs])
    return _table(x, stored.target, domain, range(2))


def banded(name: str, column: int, rng: Random) -> Table:
    """A real table in ten bands of one of its columns, of which the lowest six are sources."""
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    ranks = np.lexsort([rng.random(len(x)), x[:, column]]).argsort()
    return _table(x, y, 10 * ranks // len(x), range(6))


DEVELOPMENT: dict[str, Callable[[Random], Table]] = {
    "wheel-3-classes": partial(along, partial(wheel, classes=3)),
    "wheel-12-columns": partial(along, wheel, idle=10),
    "wheel-shares": partial(along, partial(wheel, last_share=0.85)),
    "ring-6-columns": partial(along, ring, domains=30, sources=range(6), idle=4, mixed=True),
    "ring-number": partial(along, partial(ring, is_class=False), domains=30, sources=range(6)),
    "scattered": partial(along, scattered, domains=30, sources=range(10)),
    "reweighted": partial(along, reweighted),
    "reweighted-clusters": partial(along, partial(reweighted, apart=8)),
    "one-rule": partial(along, one_rule),
}
SET_ASIDE: dict[str, Callable[[Random], Table]] = {
    "moons-120-degrees": partial(along, moons, domains=13, sources=[0], rows=(200, 200)),
    "helix-5-classes": partial(along, helix, sources=range(2), idle=5, mixed=True),
    "wheel-uneven": partial(along, partial(wheel, classes=4), sources=[9, 10], rows=(30, 300)),
    "wave-3-classes": partial(along, wave, domains=25, sources=range(6)),
    "ring-from-middle": partial(along, ring, domains=24, sources=range(10, 14), rows=(50, 200)),
    "ring-shares": partial(along, partial(ring, last_edge=0.4), domains=30, sources=range(6)),
    "turning-digits": turning_digits,
    "cancer-by-texture": partial(banded, "breast_cancer", 1),
    "diabetes-by-age": partial(banded, "diabetes", 0),
}
