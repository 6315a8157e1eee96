"""How badly a layout reads. Many layouts are scored at once: arrays are (things, layouts)."""

from itertools import combinations

import numpy as np

from pgmuda.diagram.problem import Problem

CROWDED = 30.0
"""For two things less than a step apart."""
OVERLAP = 1000.0
"""For two things that no stretching of the grid can part."""

LENGTH, SLANT, SIDEWAYS, BACKWARDS = 1.0, 0.25, 0.75, 3.0
THROUGH_NODE, THROUGH_PLATE, CROSSING = 4.0, 2.0, 3.0
EXTENT, PLATE_AREA, OUT_OF_ORDER = 0.13, 0.15, 0.01
OTHERS = 0.45
"""The weight of an arrow that is not in `p`."""
CLEARANCE = 0.44


class Cost:
    def __init__(self, problem: Problem) -> None:
        arrows, nodes = [*problem.generative, *problem.others], range(problem.count)
        self.generative = len(problem.generative)
        self.tails, self.heads = _columns(arrows)
        self.weights = np.where(np.arange(len(arrows)) < self.generative, 1, OTHERS).astype("f4")
        self.passes = np.array(
            [w * (n not in a) for a, w in zip(arrows, self.weights, strict=True) for n in nodes],
            dtype="f4",
        )
        self.pairs = _columns(list(combinations(nodes, 2)))
        apart = combinations(range(len(arrows)), 2)
        self.crossers = _columns([(a, b) for a, b in apart if not {*arrows[a]} & {*arrows[b]}])
        self.plates = [
            (
                sorted(members),
                [node for node in nodes if node not in members],
                [i for i, other in enumerate(problem.plates[:number]) if not members & other],
                [i for i, arrow in enumerate(arrows) if members.isdisjoint(arrow)],
            )
            for number, members in enumerate(problem.plates)
        ]

    @property
    def work(self) -> int:
        """Roughly the operations that one layout takes."""
        return 20 + len(self.passes) + len(self.crossers[0]) + len(self.pairs[0])

    def __call__(self, places: np.ndarray) -> np.ndarray:
        x, y = np.ascontiguousarray(places.real), np.ascontiguousarray(places.imag)
        total = self._nodes(x, y) + self._arrows(x, y) + self._plates(x, y)
        # Rounding keeps the last bits of a sum from choosing between equal layouts.
        return total.round(3)

    def _nodes(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        first, second = self.pairs
        dx, dy = x[first] - x[second], y[first] - y[second]
        extent = np.ptp(x, axis=0) ** 2 + np.ptp(y, axis=0) ** 2
        order = ((dx > 0) & (dy == 0)).sum(axis=0)
        return _crowding(abs(dx), abs(dy)) + EXTENT * extent + OUT_OF_ORDER * order

    def _arrows(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        tails, heads, weights = self.tails, self.heads, self.weights
        dx, dy = x[heads] - x[tails], y[heads] - y[tails]
        length = np.sqrt(dx * dx + dy * dy) + 1e-6
        along = dy[: self.generative]
        total = weights @ (LENGTH * length + SLANT * ((dx != 0) & (dy != 0)))
        total += SIDEWAYS * (along == 0).sum(axis=0) + BACKWARDS * (along < 0).sum(axis=0)

        # Each node in each arrow's own frame: (arrows, nodes, layouts).
        ux, uy = (dx / length)[:, None], (dy / length)[:, None]
        nx, ny = x - x[tails][:, None], y - y[tails][:, None]
        ahead, aside = nx * ux + ny * uy, ny * ux - nx * uy
        hit = (ahead > 0) & (ahead < length[:, None]) & (abs(aside) < CLEARANCE)
        total += THROUGH_NODE * (self.passes @ hit.reshape(-1, x.shape[1]))

        a, b = self.crossers
        parts_b = aside[a, tails[b]] * aside[a, heads[b]] < -1e-4
        parts_a = aside[b, tails[a]] * aside[b, heads[a]] < -1e-4
        return total + CROSSING * ((weights[a] * weights[b]) @ (parts_a & parts_b))

    def _plates(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        total = np.zeros(x.shape[1])
        boxes: list[tuple[np.ndarray, ...]] = []
        for members, outsiders, disjoint, passing in self.plates:
            box = x[members].min(0), y[members].min(0), x[members].max(0), y[members].max(0)
            total += PLATE_AREA * (box[2] - box[0] + 1) * (box[3] - box[1] + 1)
            if outsiders:
                total += _crowding(*_gaps(box, (x[outsiders], y[outsiders]) * 2))
            for other in disjoint:
                total += _crowding(*(gap[None] for gap in _gaps(box, boxes[other])))
            if passing:
                tails, heads = self.tails[passing], self.heads[passing]
                middles = (x[tails] + x[heads]) / 2, (y[tails] + y[heads]) / 2
                total += THROUGH_PLATE * (np.maximum(*_gaps(box, middles * 2)) <= 0.5).sum(axis=0)
            boxes.append(box)
        return total


def _columns(pairs: list[tuple[int, int]]) -> tuple[np.ndarray, np.ndarray]:
    table = np.array(pairs, dtype=int).reshape(-1, 2)
    return table[:, 0], table[:, 1]


def _gaps(a: tuple[np.ndarray, ...], b: tuple[np.ndarray, ...]) -> tuple[np.ndarray, np.ndarray]:
    return np.maximum(a[0] - b[2], b[0] - a[2]), np.maximum(a[1] - b[3], b[1] - a[3])


def _crowding(across: np.ndarray, along: np.ndarray) -> np.ndarray:
    gap = np.maximum(across, along)
    return CROWDED * (gap < 0.999).sum(axis=0) + OVERLAP * (gap < 0.001).sum(axis=0)
