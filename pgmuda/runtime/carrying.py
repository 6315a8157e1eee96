"""Carries labels from one domain's rows to another's, where the classes are separate clusters."""

import numpy as np

from pgmuda.runtime.fitted import Array
from pgmuda.runtime.neighbours import nearest, squared_distances
from pgmuda.runtime.whitening import whitening_of

LANDMARKS = 200
"""The rows of a domain that are matched. With more, a walk would cover less of a cluster."""
LINKS = 6
"""A walk follows links from each row to this many of the nearest."""
SETTLING_STEPS = 300
LEAST_VARIANCE = 1e-3


def transport_plan(first: Array, second: Array) -> Array:
    """How each of the first points is shared among the second, under squared distances."""
    import ot

    plan = ot.emd([], [], squared_distances(first, second), numItermax=10**8)
    return np.asarray(plan * len(first))


def within_cells(rows: Array, taught: Array, cells: Array) -> Array:
    """`rows`, in units of how the `taught` ones spread within their `cells`.

    A cell is one class of one domain. These units shrink the columns that hold only noise, and
    don't depend on how the table was turned or scaled.
    """
    _, cell, sizes = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
    cell, means = cell.ravel(), np.zeros((len(sizes), rows.shape[1]))
    np.add.at(means, cell, rows[taught] / sizes[cell, None])
    spread = rows.std(0)
    scale = np.where(spread > 0, spread, 1)
    if len(cell) < 2:
        return np.asarray(rows / scale)
    return whitening_of(rows[taught] - means[cell], scale, LEAST_VARIANCE)(rows)


def walked(points: Array, labels: Array, steps: int) -> Array:
    """The mean label at the end of a random walk from each point, which seldom leaves a cluster."""
    links = np.zeros((len(points), len(points)))
    np.put_along_axis(links, nearest(points, points, LINKS + 1)[0], 1, 1)
    links += links.T
    return np.asarray(np.linalg.matrix_power(links / links.sum(1, keepdims=True), steps) @ labels)


def carry_clusters(points: Array, lender: Array, labels: Array) -> Array:
    """One-hot labels for `points`, from those of the lender.

    Transport gives each class the lender's share. The walk then hands back the rows that a class
    took from another's cluster, so the shares may change from one domain to the next.
    """
    first = slice(LANDMARKS)
    carried = transport_plan(points[first], lender[first]) @ labels[first]
    settled = walked(points[first], carried, SETTLING_STEPS)
    # Where walks leak between clusters, the commonest class would otherwise take them all.
    classes = (settled / (settled.mean(0) + 1e-12)).argmax(1)
    return np.eye(labels.shape[1])[classes[nearest(points, points[first], 1)[0][:, 0]]]
