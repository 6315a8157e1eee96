"""Gradient-boosted trees: scikit-learn grows them, and they are stored and run as tensors."""

from typing import Any

import numpy as np
from torch import Tensor

from pgmuda.runtime.fitted import Array, call_on_array
from pgmuda.runtime.learners import ABSENT_LOGIT, Learner, LinearLearner
from pgmuda.runtime.weighted import Bins, cut

TREE_LEAVES = 12
TREE_COLUMNS = 64
"""A wider table is cut down to the columns that a small forest finds most useful."""


class BoostedTrees(Learner):
    """All trees' nodes lie in one table. A leaf is its own child, so every walk is as long."""

    def __init__(self, classes: int, seed: int) -> None:
        names = ("column", "threshold", "branches", "value", "roots", "output", "bias", "levels")
        super().__init__(classes, *names)
        self.seed = seed

    def forward(self, rows: Tensor) -> Tensor:
        node = self.roots.expand(len(rows), -1)
        for _ in range(len(self.levels)):
            goes_right = rows.gather(1, self.column[node]) > self.threshold[node]
            node = self.branches[2 * node + goes_right]
        return self.finished(
            self.bias.repeat(len(rows), 1).index_add(1, self.output, self.value[node])
        )

    def fit(self, rows: Array, labels: Array, weights: Array | None = None) -> None:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        columns = self._useful_columns(rows, labels, weights)
        bin_count = 63 if self.classes else 127
        bins = Bins(rows[:, columns], weights, bin_count)
        inputs = bins(rows[:, columns])
        shared = {
            "max_bins": bin_count,
            "max_leaf_nodes": TREE_LEAVES,
            "min_samples_leaf": int(np.clip(len(rows) // 25, 3, 20)),
            "early_stopping": False,
            "random_state": self.seed,
        }
        if not self.classes:
            numbers = {"max_iter": 150, "learning_rate": 0.07}
            grow = HistGradientBoostingRegressor
            models = [grow(**shared, **numbers).fit(inputs, one, weights) for one in labels.T]
            outputs = [np.array([place]) for place in range(len(models))]
            self._store(models, outputs, columns, bins, np.zeros(len(models)))
            return
        # Each round grows a tree for each class, so more classes get fewer and longer steps.
        rounds = int(np.clip(400 // self.classes, 20, 100))
        classes = {"max_iter": rounds, "learning_rate": min(0.2, 7 / rounds)}
        model = HistGradientBoostingClassifier(l2_regularization=1, **shared, **classes)
        present, places = np.unique(labels, return_inverse=True)
        bias = np.where(np.isin(np.arange(self.classes), present), 0, ABSENT_LOGIT)
        scored = present if len(present) > 2 else present[-1:]
        self._store([model.fit(inputs, places, weights)], [scored], columns, bins, bias)

    def _useful_columns(self, rows: Array, labels: Array, weights: Array | None) -> Array:
        from sklearn.ensemble import ExtraTreesRegressor

        if rows.shape[1] <= TREE_COLUMNS:
            return np.arange(rows.shape[1])
        wanted = (np.eye(self.classes)[labels] if self.classes else labels)[:5000].squeeze()
        forest = ExtraTreesRegressor(
            40, min_samples_leaf=3, max_features="sqrt", random_state=self.seed
        )
        importance = forest.fit(rows[:5000], wanted, cut(weights, slice(5000))).feature_importances_
        return np.sort(np.argsort(-importance, kind="stable")[:TREE_COLUMNS])

    def _store(
        self, models: list[Any], outputs: list[Array], columns: Array, bins: Bins, bias: Array
    ) -> None:
        """scikit-learn has no public view of these trees. A test holds them to its predictions."""
        trees, owners = [], []
        for model, own in zip(models, outputs, strict=True):
            bias[own] += model._baseline_prediction.ravel()
            for of_round in model._predictors:
                trees += [tree.nodes for tree in of_round]
                owners += list(own)
        sizes = [len(tree) for tree in trees]
        nodes, roots = np.concatenate(trees), np.cumsum([0, *sizes[:-1]])
        children = np.stack([nodes["left"], nodes["right"]], 1) + np.repeat(roots, sizes)[:, None]
        own_place = np.arange(len(nodes))[:, None]
        self.keep(
            column=columns[nodes["feature_idx"]],
            threshold=bins.unbinned(nodes["feature_idx"], nodes["num_threshold"].copy()),
            branches=np.where(nodes["is_leaf"][:, None], own_place, children).ravel(),
            value=nodes["value"].copy(),
            roots=roots,
            output=owners,
            bias=bias,
            # Its length is the depth, which can then be read without waiting for a GPU.
            levels=np.zeros(nodes["depth"].max()),
        )


class BoostedLinear(Learner):
    """Trees on what a linear model leaves, so that trends carry on beyond the fitted rows."""

    def __init__(self, seed: int) -> None:
        super().__init__(0)
        self.linear, self.trees = LinearLearner(0), BoostedTrees(0, seed)

    def forward(self, rows: Tensor) -> Tensor:
        return self.linear(rows) + self.trees(rows)

    def fit(self, rows: Array, labels: Array, weights: Array | None = None) -> None:
        self.linear.fit(rows, labels, weights)
        self.trees.fit(rows, labels - call_on_array(self.linear, rows), weights)
