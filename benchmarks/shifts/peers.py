"""scikit-learn's and skada's methods, on one-hot, mean-filled columns with gap markers."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from skada import CORALAdapter, LinearOTMappingAdapter
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.preprocessing import StandardScaler

ADAPTERS = {
    "CORAL": lambda: CORALAdapter(reg=0.1),
    "linear OT": lambda: LinearOTMappingAdapter(0.1),
}
PEERS = ("linear", "boosting", *ADAPTERS)


def peer_predictions(frame: pd.DataFrame, targets: tuple[str, ...], kind: str) -> dict[str, Any]:
    """For the target rows, in order. An adapter maps the source onto each target in turn."""
    inputs, domain = _matrix(frame.drop(columns=["label", "domain"])), frame["domain"].to_numpy()
    is_target = np.isin(domain, targets)
    source, labels = inputs[~is_target], frame["label"].to_numpy()[~is_target]
    boosting = HistGradientBoostingClassifier if kind == "class" else HistGradientBoostingRegressor
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        trees = boosting(early_stopping=False, random_state=0)
        found = {
            name: model.fit(source, labels).predict(inputs[is_target])
            for name, model in (("linear", _linear(kind)), ("boosting", trees))
        }
        for name, adapter in ADAPTERS.items():
            found[name] = found["linear"].copy()
            for target in targets:
                own = inputs[domain == target]
                sides = np.repeat([1, -1], [len(source), len(own)])
                both = adapter().fit_transform(np.vstack([source, own]), sample_domain=sides)
                model = _linear(kind).fit(both[: len(source)], labels)
                found[name][domain[is_target] == target] = model.predict(both[len(source) :])
    return found


def _linear(kind: str) -> Any:
    if kind == "class":
        return LogisticRegressionCV(Cs=np.logspace(-3, 2, 6), cv=3, max_iter=200)
    return RidgeCV(np.logspace(-3, 4, 15))


def _matrix(columns: pd.DataFrame) -> np.ndarray:
    numbers = columns.select_dtypes("number")
    gaps = numbers.isna()
    others = columns.drop(columns=numbers.columns)
    parts = [numbers.fillna(numbers.mean()).fillna(0), gaps.loc[:, gaps.any()]]
    parts += [pd.get_dummies(others.astype(object))] if others.shape[1] else []
    return StandardScaler().fit_transform(np.hstack([part.to_numpy(float) for part in parts]))
