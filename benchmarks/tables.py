"""The untuned three-line spec against the linear baseline, on ordinary tables with induced shifts.

python benchmarks/tables.py [--seeds N] [--wine FOLDER] [TASK ...]
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets

from pgmuda.api.train import train
from pgmuda.data.load import Request
from pgmuda.syntax.source import Source
from pgmuda.training.process import own_process

SPEC = "y → h\nd → z\nh, z → x\n"
Table = tuple[np.ndarray, np.ndarray]


def linear(rng: np.random.Generator, rows: int, columns: int, classes: bool) -> Table:
    """Independent columns in raw units, where the baseline is the true model."""
    x = rng.normal(size=(rows, columns))
    y = x @ rng.normal(size=columns) / columns**0.5 + 0.5 * rng.normal(size=rows)
    return x * 10 ** rng.uniform(-2, 4, columns) + 100, y > 0.5 if classes else 1000 * y


def clusters(rng: np.random.Generator, rows: int, columns: int, **more: Any) -> Table:
    seed = int(rng.integers(1 << 30))
    return datasets.make_classification(rows, columns, n_informative=8, random_state=seed, **more)


TABLES: dict[str, Callable[[np.random.Generator], Table]] = {
    "cancer": lambda _: datasets.load_breast_cancer(return_X_y=True),
    "digits": lambda _: datasets.load_digits(return_X_y=True),
    "diabetes": lambda _: datasets.load_diabetes(return_X_y=True, scaled=False),
    "friedman": lambda rng: datasets.make_friedman1(2000, noise=1, random_state=rng.integers(99)),
    "linear-classes": lambda rng: linear(rng, 1000, 20, True),
    "linear-numbers": lambda rng: linear(rng, 1000, 20, False),
    "unbalanced": lambda rng: clusters(rng, 3000, 20, n_classes=3, weights=[0.85, 0.1]),
    "cultivars": lambda _: datasets.load_wine(return_X_y=True),
    "low-rank": lambda rng: datasets.make_regression(
        4000, 100, effective_rank=10, tail_strength=0.1, noise=1, random_state=rng.integers(99)
    ),
    "wide": lambda rng: clusters(rng, 600, 1000),
    "long": lambda rng: clusters(rng, 100_000, 30, n_classes=4),
}
SHIFTS = ("none", "instruments", "selection", "labels")


def shifted(table: str, shift: str, seed: int, domains: int = 2) -> Request:
    """The last domain is the target."""
    rng = np.random.default_rng(seed)
    x, y = TABLES[table](rng)
    spread = x.std(0)
    order = rng.normal(size=len(x))
    if shift == "selection":
        leaning = (x - x.mean(0)) / (spread + 1e-9) @ rng.normal(size=x.shape[1])
        order += leaning / leaning.std()
    elif shift == "labels":
        order += 0.5 * (y - y.mean()) / y.std()
    domain = order.argsort().argsort() * domains // len(x)
    if shift == "instruments":
        gain, offset = rng.normal(size=(2, domains, x.shape[1]))
        x = (x - x.mean(0)) * np.exp(0.2 * gain[domain]) + 0.7 * offset[domain] * spread
    columns = {f"x{at}": column for at, column in enumerate(x.T)} | {"y": y, "site": domain}
    types = {"y": "number" if y.dtype.kind == "f" else "class"}
    return Request(columns, ("y",), "site", (str(domains - 1),), types=types)


def request_of(task: str, seed: int, wine: Path | None) -> Request:
    table, shift, *domains = task.split(":")
    if table == "wine":
        return Request(wine, ("quality",), target=(shift,), types={"quality": domains[0]})
    return shifted(table, shift, seed, *map(int, domains))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", help="TABLE:SHIFT[:DOMAINS], or wine:TARGET:TYPE")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--wine", type=Path, help="the folder of the two wine quality files")
    options = parser.parse_args()
    own_process()
    tasks = options.tasks or [f"{table}:{shift}" for table in TABLES for shift in SHIFTS]
    print("| Task | Metric | Three-line spec | Linear | CPU s |\n|---|---|---|---|---|")
    for task in tasks:
        began, found = time.process_time(), []
        for seed in range(options.seeds):
            request = request_of(task, seed, options.wine)
            metrics = train(Source("tables", SPEC), request, {}, seed=seed, save=False).metrics
            found.append([metrics["target"], metrics["baselines"]["linear"]])
        low, middle, high = np.percentile(found, [0, 50, 100], axis=0)
        cells = [f"{middle[at]:.4g} ({low[at]:.4g} to {high[at]:.4g})" for at in range(2)]
        seconds = (time.process_time() - began) / options.seeds
        print(f"| {task} | {metrics['metric']} | {' | '.join(cells)} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
