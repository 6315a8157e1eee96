"""Trains a spec on small digits whose target lacks classes, has another style, or both."""

import argparse
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import rotate
from sklearn.datasets import load_digits

import pgmuda
from pgmuda.data.pictures import as_pixels

Images = NDArray[np.float64]

STYLES: dict[str, Callable[[Images], Images]] = {
    "The source's": lambda x: x,
    "Noisy": lambda x: x + np.random.default_rng(0).normal(0, 0.1, x.shape),
    "Half as bright": lambda x: x / 2,
    "Turned by 30°": lambda x: rotate(x, 30, axes=(2, 3), reshape=False, order=1),
}
CLASSES = {"3 and 8": (3, 8), "All": tuple(range(10))}


def scores(spec: str, style: str, classes: Sequence[int], steps: int) -> list[float]:
    """The target's accuracy: of the linear baseline, with `sharing = none`, and of the spec."""
    pixels, y = load_digits(return_X_y=True)
    x, is_target = pixels.reshape(-1, 1, 8, 8) / 16, np.arange(len(y)) % 2 == 1
    x[is_target] = STYLES[style](x[is_target]).clip(0, 1)
    kept = ~is_target | np.isin(y, classes)
    data = {"x": as_pixels(x[kept]), "y": y[kept], "d": np.where(is_target, "t", "s")[kept]}
    runs = [
        pgmuda.load(spec, **settings).fit(data, target="t", steps=steps, verbose=False)
        for settings in ({"sharing": "none"}, {})
    ]
    return [runs[0].metrics["baselines"]["linear"], *(run.metrics["target"] for run in runs)]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.class_shares", description=__doc__)
    parser.add_argument("spec")
    parser.add_argument("--steps", type=int, default=600)
    options = parser.parse_args()
    print("| The target's style | Its classes | Linear | `sharing = none` | The spec |")
    print("|---|---|--:|--:|--:|")
    for title, classes in CLASSES.items():
        for style in STYLES:
            cells = (f"{one:.1f}" for one in scores(options.spec, style, classes, options.steps))
            print(f"| {style} | {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
