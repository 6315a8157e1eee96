"""The budgeted baselines beside scikit-learn's without a budget, on the same rows.

python benchmarks/baseline_budget.py table.parquet --target a b
"""

import argparse
import time
import warnings
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.preprocessing import StandardScaler

from pgmuda.analysis.baseline import baselines, features
from pgmuda.analysis.scores import score
from pgmuda.data.load import Request
from pgmuda.data.pairing import pair
from pgmuda.syntax.source import Source


def unbudgeted(is_class: bool) -> dict[str, Any]:
    if is_class:
        linear = LogisticRegressionCV(cv=5, scoring="neg_log_loss", max_iter=1000)
        return {"linear": linear, "boosting": HistGradientBoostingClassifier(early_stopping=False)}
    linear = RidgeCV(np.logspace(-4, 6, 41))
    return {"linear": linear, "boosting": HistGradientBoostingRegressor(early_stopping=False)}


def compare(request: Request, full: bool = True) -> str:
    """Each baseline's score on the source and the target, and the CPU seconds of both."""
    spec, data = pair(Source("budget", "x → y"), request, {})
    model, train, exam = spec.model, data.train, data.test
    kind = model.variables["y"].type.kind

    def cell(predicted: Any) -> str:
        decoded = predicted if kind == "class" else data.codec.decode("y", predicted)
        found = score(exam, "y", kind, decoded, data.codec.domains)
        return f"{found['source']:.4g} / {found['target']:.4g}"

    began = time.process_time()
    found = baselines(model, "y", train, exam.rows)
    means = [one.estimate.mean for one in found.values()]
    cells = [cell(mean.argmax(1) if kind == "class" else mean) for mean in means]
    cells.append(f"{time.process_time() - began:.2f}")
    if full:
        began, rows = time.process_time(), np.flatnonzero(train.known["y"])
        x, y = features(model, train, rows), train.values["y"][rows].ravel()
        new = features(model, exam.rows, np.arange(len(exam.rows)))
        scaler = StandardScaler().fit(features(model, train, np.arange(len(train))))
        for estimator in unbudgeted(kind == "class").values():
            predicted = estimator.fit(scaler.transform(x), y).predict(scaler.transform(new))
            cells.append(cell(predicted if kind == "class" else predicted[:, None]))
        cells.append(f"{time.process_time() - began:.1f}")
    return " | ".join(cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a table with the columns `label` and `domain`, or a set")
    parser.add_argument("--target", nargs="*", default=())
    parser.add_argument("--budgeted-only", action="store_true")
    parser.add_argument("--kind", choices=["class", "number"])
    options = parser.parse_args()
    warnings.simplefilter("ignore", FutureWarning)
    print("linear | boosting | CPU s | full linear | full boosting | CPU s")
    types = {"label": options.kind} if options.kind else {}
    request = Request(options.data, target=options.target, types=types)
    print(compare(request, not options.budgeted_only))
