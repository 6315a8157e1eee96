"""Linear models on the domain-indexing benchmarks. They are deterministic, so there is no spread.

python benchmarks/linear_baselines.py
"""

from collections.abc import Callable
from itertools import combinations, product
from typing import Any

import numpy as np
import ot
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pgmuda.analysis.scores import score
from pgmuda.data.dataset import Rows
from pgmuda.data.load import Request, load
from pgmuda.graph.schema import Slot

Array = NDArray[Any]
ROUNDS = 5


def ridge(train: Rows, test: Rows) -> Array:
    x, y = (train.values[name][train.known["y"]] for name in "xy")
    return make_pipeline(StandardScaler(), Ridge()).fit(x, y).predict(test.values["x"][:])


def ridge_by_rows(train: Rows, test: Rows) -> Array:
    """Each row is standardised by its own inputs, and its prediction is scaled back."""

    def frame(x: Array) -> tuple[Array, Array]:
        return x.mean(1, keepdims=True), x.std(1, keepdims=True)

    x, y, new = *(train.values[name][train.known["y"]] for name in "xy"), test.values["x"][:]
    (centre, spread), (new_centre, new_spread) = frame(x), frame(new)
    fit = Ridge().fit((x - centre) / spread, (y - centre) / spread)
    return fit.predict((new - new_centre) / new_spread) * new_spread + new_centre


def gradual_self_training(train: Rows, test: Rows) -> Array:
    """Each target starts from its nearest finished domain's classifier, and refits to itself."""
    domains = range(train.domain.max() + 1)
    x = [train.values["x"][train.domain == domain].astype(float) for domain in domains]
    cost = np.zeros((len(x), len(x)))
    for a, b in combinations(domains, 2):
        cost[a, b] = cost[b, a] = ot.emd2([], [], ot.dist(x[a], x[b]))
    centres = np.array([rows.mean(0) for rows in x])
    x = [rows - centre for rows, centre in zip(x, centres, strict=True)]
    fits = {
        domain: LogisticRegression(C=100).fit(x[domain], train.values["y"][train.domain == domain])
        for domain in np.unique(train.domain[~train.target])
    }
    while waiting := [domain for domain in domains if domain not in fits]:
        domain, neighbour = min(product(waiting, fits), key=lambda pair: cost[pair])
        fit = fits[neighbour]
        for _ in range(ROUNDS):
            if len(set(guess := fit.predict(x[domain]))) > 1:
                fit = LogisticRegression().fit(x[domain], guess)
        fits[domain] = fit
    predicted = np.zeros(len(test), int)
    for domain, fit in fits.items():
        own = test.domain == domain
        predicted[own] = fit.predict(test.values["x"][own] - centres[domain])
    return predicted


METHODS: dict[Callable[[Rows, Rows], Array], tuple[str, ...]] = {
    gradual_self_training: ("circle", "dg15", "dg60"),
    ridge: ("tpt48:w-e", "tpt48:n-s"),
    ridge_by_rows: ("tpt48:w-e", "tpt48:n-s"),
}


def main() -> None:
    print("| Method | Data | Target | Levels 1 / 2 / 3 |\n|---|---|---:|---:|")
    for method, names in METHODS.items():
        for name in names:
            data = load(Request(name), [Slot("x", "input"), Slot("y", "label")])
            kind, predicted = data.schema.types["y"].kind, method(data.train, data.test.rows)
            scores = score(data.test, "y", kind, predicted, data.codec.domains)
            levels = " / ".join(f"{value:.3f}" for value in scores.get("groups", {}).values())
            target = f"{scores['target']:.{2 if kind == 'class' else 3}f}"
            print(f"| {method.__name__.replace('_', ' ')} | {name} | {target} | {levels} |")


if __name__ == "__main__":
    main()
