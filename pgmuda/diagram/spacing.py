"""From grid places to points: draws the plates, and stretches the grid until they have room."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
from attrs import evolve, frozen

from pgmuda.diagram.content import Plate
from pgmuda.diagram.geometry import Box
from pgmuda.diagram.shapes import DIAMETER, Shape
from pgmuda.diagram.typeset import Text, typeset
from pgmuda.errors import PgmudaError

ARROW = 18
"""The gap between neighbouring circles."""
PADDING = 6
"""Between a plate's border and anything on either side of it."""
LABEL_INSET = 3.5
LABEL_POINTS = 8
MAX_STRETCHES = 2000


@frozen(eq=False)
class Frame:
    """A plate, placed."""

    plate: Plate
    text: Text
    box: Box

    @property
    def label_box(self) -> Box:
        corner = complex(self.box.right - LABEL_INSET, self.box.bottom + LABEL_INSET)
        return Box.at(corner - self.text.size.conjugate() / 2, self.text.size)


@frozen
class _Apart:
    """Two things that must not touch: their boxes in points, and on the grid."""

    names: tuple[str, str]
    boxes: tuple[Box, Box]
    cells: tuple[Box, Box]
    gap: float


class _Axis:
    """The grid lines in use along x (0) or y (1), and where each has got to."""

    def __init__(self, index: int, lines: Sequence[float], step: float) -> None:
        self.index = index
        self.lines = np.unique(lines)
        self.points = self.lines * step

    def at(self, line: float) -> float:
        return float(np.interp(line, self.lines, self.points))

    def remedy(self, pair: _Apart) -> tuple[float, float, float] | None:
        """The room that would part `pair` along this axis, and the lines to add it between."""
        low, high = self.index, self.index + 2
        for a, b in ((0, 1), (1, 0)):
            first, last = pair.cells[a].sides[high], pair.cells[b].sides[low]
            if first < last:
                return pair.gap + pair.boxes[a].sides[high] - pair.boxes[b].sides[low], first, last
        return None

    def stretch(self, room: float, first: float, last: float) -> None:
        self.points = self.points + room * np.clip((self.lines - first) / (last - first), 0, 1)


def spread(
    shapes: Mapping[str, Shape], places: Mapping[str, complex], plates: Sequence[Plate]
) -> tuple[dict[str, Shape], list[Frame]]:
    circles = [s.size.real for s in shapes.values() if s.node.kind in ("latent", "observed")]
    step = max([DIAMETER, *circles]) + ARROW
    xs = _Axis(0, [place.real for place in places.values()], step)
    ys = _Axis(1, [place.imag for place in places.values()], step)
    texts = [typeset(plate.label, LABEL_POINTS) for plate in plates]
    for _ in range(MAX_STRETCHES):
        centres = {name: complex(xs.at(p.real), ys.at(p.imag)) for name, p in places.items()}
        placed = {name: evolve(shape, centre=centres[name]) for name, shape in shapes.items()}
        frames: list[Frame] = []
        for plate, text in zip(plates, texts, strict=True):
            frames.append(_frame(plate, text, placed, frames))
        pair = next(_too_close(placed, frames, places), None)
        if pair is None:
            return placed, frames
        remedies = [(remedy, axis) for axis in (xs, ys) if (remedy := axis.remedy(pair))]
        if not remedies:
            break
        remedy, axis = min(remedies, key=lambda choice: choice[0][0])
        axis.stretch(*remedy)
    assert pair is not None
    raise PgmudaError(
        f"found no layout that keeps {' clear of '.join(pair.names)}. "
        "Move or add pins in `diagram { }`, or let fewer plates cross."
    )


def _too_close(
    shapes: Mapping[str, Shape], frames: Sequence[Frame], places: Mapping[str, complex]
) -> Iterator[_Apart]:
    things = [(f"`{n}`", {n}, shape.box, Box.at(places[n], 0)) for n, shape in shapes.items()]
    for frame in frames:
        cells = Box.around(Box.at(places[name], 0) for name in frame.plate.members)
        things.append((f"the plate `{frame.plate.name}`", {*frame.plate.members}, frame.box, cells))
    for (i, a), (j, b) in combinations(enumerate(things), 2):
        gap = ARROW * 0.6 if max(i, j) < len(shapes) else PADDING
        if a[1].isdisjoint(b[1]) and a[2].grown(gap - 0.01).meets(b[2]):
            yield _Apart((a[0], b[0]), (a[2], b[2]), (a[3], b[3]), gap)


def _frame(
    plate: Plate, text: Text, shapes: Mapping[str, Shape], earlier: Sequence[Frame]
) -> Frame:
    inner = [frame.box for frame in earlier if frame.plate.name in plate.inner]
    held = [*inner, *(shapes[name].box for name in plate.members)]
    box = Box.around(held).grown(PADDING)
    if (short := text.size.real + 2 * LABEL_INSET - box.size.real) > 0:
        box = evolve(box, left=box.left - short / 2, right=box.right + short / 2)
    frame = Frame(plate, text, box)
    crossed = [f for f in earlier if f.plate.members & plate.members and f.box not in inner]
    # Every change moves a border outwards past an obstacle, so this ends.
    while True:
        box = _past_crossed(_past_held(frame, held), crossed)
        if box == frame.box:
            return frame
        frame = evolve(frame, box=box)


def _past_held(frame: Frame, held: Sequence[Box]) -> Frame:
    """Lower the label until it is below whatever shares its corner."""
    label = frame.label_box
    under = [box.bottom - 1.5 for box in held if box.grown(1.4).meets(label)]
    bottom = frame.box.bottom - (label.top - min(under) if under else 0)
    return evolve(frame, box=evolve(frame.box, bottom=bottom))


def _past_crossed(frame: Frame, crossed: Sequence[Frame]) -> Box:
    """Crossing plates share no border, and no border cuts a label."""
    sides, label = list(frame.box.sides), frame.label_box.grown(LABEL_INSET - 0.1)
    for other in crossed:
        theirs = other.label_box.grown(LABEL_INSET - 0.1)
        for side, outwards in enumerate((-1, -1, 1, 1)):
            axis = side % 2
            bands = [(at - PADDING, at + PADDING) for at in other.box.sides[axis::2]]
            if frame.box.meets(theirs):
                bands.append((theirs.sides[axis], theirs.sides[axis + 2]))
            for low, high in bands:
                if low + 0.01 < sides[side] < high - 0.01:
                    sides[side] = high if outwards > 0 else low
        # A label that lay in the other plate could be taken for that plate's.
        if label.meets(other.box):
            down, right = label.top - other.box.bottom, other.box.right - label.left
            if down <= right:
                sides[1] = min(sides[1], frame.box.bottom - down - 0.1)
            else:
                sides[2] = max(sides[2], frame.box.right + right + 0.1)
    return Box(*sides)
