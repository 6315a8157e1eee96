import json
from math import log, sqrt

import numpy as np
import pytest
from sklearn import metrics

from pgmuda.analysis.further_scores import further_scores
from pgmuda.data.dataset import Exam, Rows


def scored(kind, answers, mean, domain=None, spread=None):
    """Every row is the target's."""
    domain = np.zeros(len(answers), int) if domain is None else np.array(domain)
    exam = Exam(Rows({}, {}, domain, np.ones(len(domain), bool)), {"y": np.array(answers)})
    found = further_scores(exam, "y", kind, np.array(mean), spread and np.array(spread))
    json.dumps(found, allow_nan=False)
    assert found["source"] is None
    return found["target"]


def two(*second):
    return [[1 - chance, chance] for chance in second]


def test_classes_by_hand():
    assert scored("class", [0, 0, 0, 1, 1, -1], two(0.15, 0.35, 0.65, 0.85, 0.35, 0.5)) == (
        pytest.approx(
            {
                "balanced_accuracy": 100 * (2 / 3 + 1 / 2) / 2,
                "f1": (2 / 3 + 1 / 2) / 2,
                "auc": (3 + 1.5) / 6,
                "log_loss": -log(0.85 * 0.65 * 0.35 * 0.85 * 0.35) / 5,
                "calibration_error": 100 * (2 * 0.15 + 3 * (0.65 - 1 / 3)) / 5,
            }
        )
    )


def test_a_domain_of_one_class_has_no_auc_and_leaves_the_mean_to_the_others():
    alone = scored("class", [1, 1, 1, 1], two(0.9, 0.9, 0.9, 0.2))
    assert (alone["auc"], alone["balanced_accuracy"]) == (None, 75)
    assert alone["f1"] == pytest.approx(6 / 7)
    both = scored(
        "class", [1, 1, 1, 1, 0, 1], two(0.9, 0.9, 0.9, 0.2, 0.1, 0.7), [3] * 4 + [-1] * 2
    )
    assert (both["auc"], both["balanced_accuracy"]) == (1, 87.5)


def test_a_class_that_training_never_saw_is_always_missed():
    found = scored("class", [0, 1, 2], two(0.25, 0.75, 0.95))
    assert found == pytest.approx(
        {
            "balanced_accuracy": 200 / 3,
            "f1": (1 + 2 / 3 + 0) / 3,
            "auc": (1 + 0.5) / 2,
            "log_loss": -log(0.75),
            "calibration_error": 100 * (0.5 + 0.95) / 3,
        }
    )
    nothing_seen = scored("class", [2, 2], two(0.25, 0.75))
    assert [nothing_seen[key] for key in ("f1", "auc", "log_loss")] == [0, None, None]


def test_a_sure_mistake_costs_a_finite_amount():
    assert scored("class", [0], two(1.0))["log_loss"] == pytest.approx(52 * log(2))


def test_without_labels_or_finite_predictions_there_are_no_scores():
    assert scored("class", [-1], two(0.5)) is None
    assert scored("real", [[1.0]], [[np.inf]]) is None


@pytest.mark.parametrize("seed", range(3))
def test_classes_match_scikit_learn_domain_by_domain(seed):
    rng = np.random.default_rng(seed)
    truth, domain = rng.integers(4, size=300), rng.choice(3, 300, p=[0.6, 0.25, 0.15])
    chances = rng.integers(1, 5, (300, 4)) + np.eye(4)[truth]
    chances /= chances.sum(1, keepdims=True)
    each = [
        [
            100 * metrics.balanced_accuracy_score(y, p.argmax(1)),
            metrics.f1_score(y, p.argmax(1), average="macro"),
            metrics.roc_auc_score(y, p, multi_class="ovr"),
            metrics.log_loss(y, p),
        ]
        for y, p in ((truth[domain == at], chances[domain == at]) for at in range(3))
    ]
    found = scored("class", truth, chances, domain)
    assert list(found.values())[:4] == pytest.approx(np.mean(each, 0))


def test_flags_count_alike():
    found = scored("binary", [[1.0, 0], [0, 1]], [[0.8, 0.6], [0.2, 0.4]])
    assert (found["balanced_accuracy"], found["auc"]) == (50, 0.5)
    assert found["log_loss"] == pytest.approx(-log(0.8 * 0.4) / 2)


def test_numbers_by_hand():
    truth, mean = [[1.0], [2], [6], [10], [np.nan]], [[2.0], [2], [4], [7], [0]]
    found = scored("real", truth, mean, [0, 0, 0, 1, 1], [[1.0], [1], [1], [1.6], [1]])
    assert found == pytest.approx(
        {"rmse": (sqrt(5 / 3) + 3) / 2, "mae": 2, "r2": 1 - 5 / 14, "coverage": (200 / 3 + 100) / 2}
    )


def test_a_constant_has_no_r2_and_a_point_no_coverage():
    found = scored("real", [[0.1]] * 3, [[1.1]] * 3)
    assert found == pytest.approx({"rmse": 1, "mae": 1, "r2": None, "coverage": None})
