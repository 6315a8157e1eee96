"""Follows classes that have drifted away from where the source has them."""

import numpy as np

from pgmuda.runtime.fitted import Array
from pgmuda.runtime.learners import normalized, softmax
from pgmuda.runtime.neighbours import nearest, neighbourhoods
from pgmuda.runtime.weighted import mean_over

DRIFT_AXES = 40
DRIFT_ROUNDS = 30
DRIFT_NEIGHBOURS = 7
SMOOTHING = 0.9


def follow_clusters(
    rows: Array, chances: Array, shares: Array, weights: Array | None = None
) -> tuple[Array, Array]:
    """Landmarks among a domain's rows, and the class probabilities at each.

    EM fits a Gaussian to each class, with one covariance, in the rows' leading principal
    components. The predictor's `chances` are a second opinion in each round, near rows are drawn
    to agree, and the classes' shares are held halfway to the source's `shares`.
    """
    from scipy import sparse

    centre = rows.mean(0)
    axes = np.linalg.svd(rows - centre, full_matrices=False)[2][:DRIFT_AXES]
    points, count = (rows - centre) @ axes.T, len(rows)
    near = nearest(points, points, DRIFT_NEIGHBOURS + 1)[0][:, 1:]
    starts = np.repeat(np.arange(count), near.shape[1])
    links = sparse.csr_array((np.ones(near.size), (starts, near.ravel())), shape=(count, count))
    links = links + links.T
    walk = sparse.diags_array(1 / links.sum(1)) @ links
    beliefs = opinion = with_shares(chances, shares, weights)
    for _ in range(DRIFT_ROUNDS):
        beliefs = softmax(class_scores(points, beliefs, weights) + np.log(opinion + 0.01))
        beliefs = own = with_shares(beliefs, (mean_over(beliefs, weights) + shares) / 2, weights)
        for _ in range(5):
            beliefs = SMOOTHING * (walk @ beliefs) + (1 - SMOOTHING) * own
    groups = neighbourhoods(points, count)
    return points[groups].mean(1) @ axes + centre, beliefs[groups].mean(1)


def class_scores(points: Array, beliefs: Array, weights: Array | None = None) -> Array:
    """Log-likelihoods, up to a constant for each row, under Gaussians fitted to `beliefs`."""
    weighed = points
    if weights is not None:
        beliefs, weighed = beliefs * weights[:, None], points * weights[:, None]
    counts = beliefs.sum(0)[:, None]
    means = beliefs.T @ points / (counts + 1e-6)
    covariance = (weighed.T @ points - means.T @ (means * counts)) / len(points)
    covariance += np.eye(len(covariance)) * (0.1 * covariance.diagonal().mean() + 1e-9)
    slopes = np.linalg.solve(covariance, means.T)
    return points @ slopes - (means.T * slopes).sum(0) / 2


def with_shares(chances: Array, shares: Array, weights: Array | None = None) -> Array:
    """With each class's odds scaled until the mean over the rows is `shares`."""
    chances = chances + 1e-4
    for _ in range(50):
        chances = normalized(chances * (shares + 1e-6) / (mean_over(chances, weights) + 1e-6))
    return chances
