"""The sets that need no download."""

import numpy as np

from pgmuda.data.named.benchmark import Benchmark, numbered, standardized
from pgmuda.data.named.warp import BILINEAR, warp

_TURN = 30.0  # degrees, counterclockwise


def moons() -> Benchmark:
    """Two interleaved half circles, which the target turns about their common centre."""
    rng, row = np.random.default_rng(0), np.arange(3000)
    y, domain = row % 2, row // 1500
    points = (np.exp(1j * rng.uniform(0, np.pi, len(row))) - (0.5 + 0.25j)) * (1 - 2 * y)
    points *= np.exp(1j * np.radians(_TURN) * domain)
    x = np.column_stack([points.real, points.imag]) + rng.normal(0, 0.1, (len(row), 2))
    return _turned(standardized(x), y, domain, train=row % 1500 < 1000)


def arc() -> Benchmark:
    """Twelve domains along a half circle. The class says which side of it a point is on."""
    rng, row = np.random.default_rng(0), np.arange(1200)
    y, domain = row % 2, row // 100
    angles = np.linspace(0, np.pi, 12)
    radius = 4 + 2 * y + rng.normal(0, 0.3, len(row))
    points = radius * np.exp(1j * (angles[domain] + rng.normal(0, 0.08, len(row))))
    x = standardized(np.column_stack([points.real, points.imag]))
    return Benchmark(x, y, domain, numbered(12), (0, 1, 2, 3), (0, 1), true_index=angles[:, None])


def digits() -> Benchmark:
    """scikit-learn's 8 × 8 digits: half as they are, and the other half turned."""
    from sklearn.datasets import load_digits

    stored = load_digits()
    order = np.random.default_rng(0).permutation(len(stored.target))
    images = np.rint(stored.images[order] * 255 / 16).astype(np.uint8)
    row = np.arange(len(images))
    domain = row % 2
    x = images[:, None].copy()
    x[domain == 1] = warp(images[domain == 1], lambda image: image.rotate(_TURN, BILINEAR))
    return _turned(x, stored.target[order], domain, train=row < 1400)


def _turned(x: np.ndarray, y: np.ndarray, domain: np.ndarray, train: np.ndarray) -> Benchmark:
    return Benchmark(
        x,
        y.astype(np.int64),
        domain,
        ("upright", "rotated"),
        sources=(0,),
        classes=tuple(range(y.max() + 1)),
        train=train,
        test=~train,
        true_index=np.array([[0.0], [_TURN]]),
    )
