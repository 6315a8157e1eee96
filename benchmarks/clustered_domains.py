"""What GMDI's mixture gains over VDI's one Normal, on domains that truly form clusters.

python benchmarks/clustered_domains.py [--seeds N] [DESIGN ...]
"""

import argparse
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import sem
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score

import pgmuda
from pgmuda.training.process import own_process

Array = NDArray[Any]
Figures = dict[str, float]

CLUSTERS, SOURCES, TARGETS, NEW = 4, 20, 20, 200
JITTER = 0.15
"""The spread of a cluster's domains around its centre, where that of a domain's rows is 1."""
SPECS: dict[str, dict[str, Any]] = {"gmdi": {}, "vdi": {"κ": 0}}
"""Without its contrastive term, `vdi` differs from `gmdi` only by the mixture."""
GAIN = "gmdi − vdi"
DIGITS = {"target": 1, "new": 1, "bound": 2, "count": 0, "ARI": 2, "ARI new": 2}
"""The table's columns, and their decimals."""


class Design(NamedTuple):
    rows: int
    """Of each domain."""
    radius: float
    """Of the circle on which the clusters' centres lie."""
    clustered: bool = True
    """If not, the domains lie anywhere on that circle."""


DESIGNS = {
    "apart": Design(rows=50, radius=4),
    "overlapping": Design(rows=50, radius=1.5),
    "few-rows": Design(rows=6, radius=1.5),
    "no-clusters": Design(rows=50, radius=1.5, clustered=False),
}


class Domains(NamedTuple):
    x: Array
    """`(domains, rows, 2)`."""
    y: Array
    cluster: Array

    def table(self, prefix: str) -> dict[str, Array]:
        names = np.array([f"{prefix}{at:03}" for at in range(len(self.x))])
        return {"x": self.x.reshape(-1, 2), "y": self.y.ravel(), "w": names.repeat(self.x.shape[1])}


def draw(design: Design, count: int, rng: np.random.Generator) -> Domains:
    """A row's class is its side of a line through its domain's centre, which turns by cluster."""
    cluster = np.arange(count) % CLUSTERS
    angle = 2 * np.pi * (cluster / CLUSTERS if design.clustered else rng.random(count))
    outward = np.stack([np.cos(angle), np.sin(angle)], -1)[:, None]
    centre = design.radius * outward + rng.normal(0, JITTER, outward.shape)
    offset = rng.normal(size=(count, design.rows, 2))
    along_circle = outward[..., ::-1] * [-1, 1]
    return Domains(centre + offset, ((offset * along_circle).sum(-1) > 0).astype(int), cluster)


def k_means(points: Array) -> KMeans:
    """It is told the number of clusters, which `gmdi` has to find."""
    return KMeans(CLUSTERS, n_init=10, random_state=0).fit(points)


def of_spec(spec: str, seen: Domains, new: Domains, seed: int, **settings: Any) -> Figures:
    table, fresh = seen.table("seen"), new.table("new")
    targets = np.unique(table["w"])[SOURCES:].tolist()
    model = pgmuda.load(spec, **SPECS[spec], **settings)
    roles: dict[str, Any] = {"label": "y", "domain": "w", "target": targets}
    run = model.fit(table, **roles, holdout=0, seed=seed, verbose=False)
    index = run.indices()
    figures = {"target": run.metrics["target"], "new": run.evaluate(fresh)["target"]}
    figures["bound"] = run.metrics["elbo"]
    if index.cluster is None:
        groups = k_means(index.mean)
        found, placed = groups.labels_, groups.predict(run.indices(fresh).mean)
    else:
        found, placed = index.cluster, run.indices(fresh).cluster
        figures["count"] = run.metrics["clusters"]["v"]
    return figures | recovery(seen, found, new, placed)


def recovery(seen: Domains, found: Array, new: Domains, placed: Array) -> Figures:
    return {
        "ARI": adjusted_rand_score(seen.cluster, found),
        "ARI new": adjusted_rand_score(new.cluster, placed),
    }


def linear_by_group(seen: Domains, found: Array, new: Domains, placed: Array) -> Figures:
    """One logistic regression for each group of domains, or that of all if it lacks a class."""
    x, y = seen.x[:SOURCES], seen.y[:SOURCES]
    fits = {}
    for group in np.unique(found):
        own = found[:SOURCES] == group
        own |= len(np.unique(y[own])) < 2
        fits[group] = LogisticRegression().fit(x[own].reshape(-1, 2), y[own].ravel())

    def accuracy(domains: Domains, groups: Array, first: int = 0) -> float:
        each = zip(groups[first:], domains.x[first:], domains.y[first:], strict=True)
        return 100 * float(np.mean([fits[group].score(x, y) for group, x, y in each]))

    return {"target": accuracy(seen, found, SOURCES), "new": accuracy(new, placed)}


def measure(design: Design, seed: int, **settings: Any) -> Iterator[tuple[str, Figures]]:
    """The seed draws the data as well as the weights. All methods get the same data."""
    rng = np.random.default_rng(seed)
    seen, new = draw(design, SOURCES + TARGETS, rng), draw(design, NEW, rng)
    gmdi, vdi = (of_spec(spec, seen, new, seed, **settings) for spec in SPECS)
    yield "gmdi", gmdi
    yield "vdi", vdi
    yield GAIN, {name: gmdi[name] - vdi[name] for name in ("target", "new", "bound")}
    yield "linear", linear_by_group(seen, 0 * seen.cluster, new, 0 * new.cluster)
    groups = k_means(seen.x.mean(1))
    grouping = seen, groups.labels_, new, groups.predict(new.x.mean(1))
    yield "k-means, then linear", linear_by_group(*grouping) | recovery(*grouping)


def cell(method: str, seeds: list[Figures], name: str, design: Design) -> str:
    """The median with the lowest and highest; for the gain, the mean and its standard error."""
    if name not in seeds[0] or (name.startswith("ARI") and not design.clustered):
        return ""
    values = [figures[name] for figures in seeds]
    if method == GAIN:
        return f"{np.mean(values):+.2f} ± {sem(values):.2f}"
    spread = np.percentile(values, [50, 0, 100])
    return "{} ({} to {})".format(*(f"{value:.{DIGITS[name]}f}" for value in spread))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", metavar="DESIGN", help=", ".join(DESIGNS))
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    if unknown := set(options.designs) - set(DESIGNS):
        parser.error(f"no design is called {', '.join(sorted(unknown))}")
    own_process()
    print(f"| Design | Method | {' | '.join(DIGITS)} |\n|---|---|{'--:|' * len(DIGITS)}")
    for name in options.designs or DESIGNS:
        found: dict[str, list[Figures]] = {}
        for seed in range(options.seeds):
            for method, figures in measure(DESIGNS[name], seed):
                found.setdefault(method, []).append(figures)
                print(name, seed, method, figures, file=sys.stderr)
        for method, seeds in found.items():
            cells = (cell(method, seeds, column, DESIGNS[name]) for column in DIGITS)
            print(f"| {name} | {method} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
