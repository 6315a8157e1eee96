"""The learners of a stack, against scikit-learn and closed forms."""

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel

from pgmuda.runtime import learners
from pgmuda.runtime.drift import with_shares
from pgmuda.runtime.fitted import call_on_array
from pgmuda.runtime.stack import least_squares_weights, likeliest_weights
from pgmuda.runtime.trees import BoostedTrees
from pgmuda.runtime.whitening import whitening_of

RNG = np.random.default_rng(0)
ROWS, NEW = RNG.normal(size=(300, 4)), RNG.normal(size=(50, 4))
SIGNAL = np.sin(2 * ROWS[:, 0]) + ROWS[:, 1] * ROWS[:, 2]


def spy_on_fits(monkeypatch, estimator):
    fitted, fit = [], estimator.fit
    monkeypatch.setattr(estimator, "fit", lambda self, *a: fitted.append(self) or fit(self, *a))
    return fitted


@pytest.mark.parametrize("present", [[0, 1, 2, 3], [1, 3]])
def test_stored_trees_give_the_probabilities_of_those_that_were_grown(present, monkeypatch):
    grown = spy_on_fits(monkeypatch, ensemble.HistGradientBoostingClassifier)
    labels = np.array(present)[SIGNAL.argsort().argsort() * len(present) // len(SIGNAL)]
    trees = BoostedTrees(4, seed=0)
    trees.fit(ROWS, labels)
    assert call_on_array(trees, NEW)[:, present] == pytest.approx(grown[0].predict_proba(NEW))


def test_stored_trees_give_each_output_of_a_wide_table(monkeypatch):
    grown = spy_on_fits(monkeypatch, ensemble.HistGradientBoostingRegressor)
    monkeypatch.setattr(BoostedTrees, "_useful_columns", lambda *_: np.array([1, 2]))
    trees = BoostedTrees(0, seed=0)
    trees.fit(ROWS, np.stack([SIGNAL, 5 - ROWS[:, 1]], 1))
    expected = np.stack([model.predict(NEW[:, 1:3]) for model in grown], 1)
    assert call_on_array(trees, NEW) == pytest.approx(expected)


def test_the_linear_learner_is_logistic_regression_with_room_for_an_absent_class():
    labels, linear = np.where(SIGNAL > 0, 2, 0), learners.LinearLearner(3)
    linear.fit(ROWS, labels)
    expected = LogisticRegression().fit(ROWS, labels).predict_proba(NEW)
    assert call_on_array(linear, NEW)[:, [0, 2]] == pytest.approx(expected, abs=1e-6)


def test_with_every_row_a_centre_the_kernel_fit_is_kernel_ridge(monkeypatch):
    monkeypatch.setattr(learners, "KERNEL_PENALTIES", (0.1,))
    kernel, wanted = rbf_kernel(ROWS), SIGNAL[:, None]
    folds = [np.arange(300) % 3 == fold for fold in range(3)]
    weight, bias, held_out = learners.kernel_ridge(kernel, kernel, wanted, folds)
    centred = kernel - kernel.mean(0) - kernel.mean(1)[:, None] + kernel.mean()

    def ridge(rows):
        model = KernelRidge(alpha=0.1, kernel="precomputed")
        model.fit(centred[rows][:, rows], wanted[rows] - wanted.mean())
        return model.predict(centred[:, rows]) + wanted.mean()

    assert kernel @ weight + bias == pytest.approx(ridge(np.ones(300, bool)), abs=1e-6)
    assert held_out[folds[0]] == pytest.approx(ridge(~folds[0])[folds[0]], abs=1e-6)


def test_the_weights_of_a_stack_are_the_optimal_ones():
    # Independent errors are best weighted by their precisions.
    errors = RNG.normal(size=(20_000, 1, 2)) * [1, 2]
    assert least_squares_weights(errors) == pytest.approx([0.8, 0.2], abs=0.01)
    # Each learner is sure and right on its own share of the rows.
    chances = np.eye(2)[(np.arange(1000) < 300).astype(int)]
    assert likeliest_weights(chances) == pytest.approx([0.72 / 1.04, 0.32 / 1.04], abs=1e-3)


@pytest.mark.parametrize("rows", [4000, 8])
def test_whitening_is_that_of_one_covariance(rows):
    mixing = RNG.normal(size=(6, 6))
    residuals, vector = RNG.normal(size=(rows, 6)) @ mixing, RNG.normal(size=6)
    whiten = whitening_of(residuals, residuals.std(0), 1e-9)
    precision = whiten(np.eye(6)) @ whiten(np.eye(6)).T
    assert whiten.precision_times(vector) == pytest.approx(precision @ vector)
    assert whiten.precision_diagonal() == pytest.approx(precision.diagonal())
    if rows > 100:
        assert np.cov(whiten(residuals).T) == pytest.approx(np.eye(6), abs=0.12)


def test_scaling_odds_reaches_the_shares_and_keeps_the_order():
    chances = learners.softmax(RNG.normal(size=(200, 2)))
    scaled = with_shares(chances, np.array([0.9, 0.1]))
    assert scaled.mean(0) == pytest.approx([0.9, 0.1], abs=1e-3)
    assert (scaled[:, 0].argsort() == chances[:, 0].argsort()).all()
