"""The course of each arrow: straight if it can be, else an arc, else a spline from Graphviz."""

from __future__ import annotations

import cmath
import math
from collections.abc import Mapping, Sequence

import numpy as np
import pygraphviz
from attrs import frozen

from pgmuda.diagram.content import Arrow
from pgmuda.diagram.geometry import Box, Curve, line, sample, unit
from pgmuda.diagram.problem import point
from pgmuda.diagram.shapes import Shape

BENDS = (0, *(sign * degrees for degrees in (15, 25, 35, 45, 60, 75) for sign in (1, -1)))
LOOSENESS = 0.3915
"""TikZ's, so that `bend left` draws the same arc."""
NODE_CLEARANCE, LABEL_CLEARANCE = 3.5, 2.0
ARROW_CLEARANCE = 4.0


@frozen(eq=False)
class Route:
    arrow: Arrow
    curve: Curve
    """From border to border."""
    bend: int | None
    """Degrees to the left, or None for a spline."""


def route(
    arrows: Sequence[Arrow], shapes: Mapping[str, Shape], labels: Sequence[Box], bounds: Box
) -> list[Route]:
    """The arrows of `p` and the short ones choose first. They would rather stay in `bounds`."""

    def priority(arrow: Arrow) -> tuple[bool, float]:
        return arrow.style != "p", abs(shapes[arrow.head].centre - shapes[arrow.tail].centre)

    routes: dict[Arrow, Route] = {}
    drawn: list[np.ndarray] = []
    for arrow in sorted(arrows, key=priority):
        others = [shape for name, shape in shapes.items() if name not in (arrow.tail, arrow.head)]
        best, lowest = None, math.inf
        for bend in BENDS:
            if (cost := abs(bend) / 15) >= lowest:
                break
            curve = _arc(shapes[arrow.tail], shapes[arrow.head], bend)
            points = sample(curve)
            if _is_clear(points, others, labels):
                cost += _clutter(points, drawn) + 3 * bool(bounds.distance(points).any())
                if cost < lowest:
                    best, lowest = Route(arrow, curve, bend), cost
        routes[arrow] = best or Route(arrow, _spline(arrow, shapes, labels), None)
        drawn.append(sample(routes[arrow].curve, 3))
    return [routes[arrow] for arrow in arrows]


def _arc(tail: Shape, head: Shape, bend: int) -> Curve:
    forwards, turn = unit(head.centre - tail.centre), cmath.rect(1, math.radians(bend))
    start, end = tail.border(forwards * turn), head.border(-forwards / turn)
    if not bend:
        return line(start, end)
    reach = LOOSENESS * (end - start)
    return start, start + reach * turn, end - reach / turn, end


def _is_clear(points: np.ndarray, shapes: Sequence[Shape], labels: Sequence[Box]) -> bool:
    near = Box(points.real.min(), points.imag.min(), points.real.max(), points.imag.max())
    near = near.grown(NODE_CLEARANCE)
    return all(
        shape.distance(points).min() >= NODE_CLEARANCE for shape in shapes if near.meets(shape.box)
    ) and all(box.distance(points).min() >= LABEL_CLEARANCE for box in labels)


def _clutter(points: np.ndarray, drawn: Sequence[np.ndarray]) -> float:
    """Grows with the length that runs close to other arrows, and most where their ends meet."""
    if not drawn:
        return 0
    close = abs(points[:, None] - np.concatenate(drawn)).min(axis=1) < ARROW_CLEARANCE
    return float(0.4 * close.sum() + 2 * close[0] + 3 * close[-1])


def _spline(arrow: Arrow, shapes: Mapping[str, Shape], labels: Sequence[Box]) -> Curve:
    graph = pygraphviz.AGraph(directed=True, splines="true", esep="+2.5", notranslate="true")
    graph.node_attr.update(fixedsize="true", label="")
    boxes = [*(shape.box for shape in shapes.values()), *labels]
    for number, box in enumerate(boxes):
        inches, place = box.size / 72, f"{box.centre.real},{box.centre.imag}"
        graph.add_node(number, shape="box", pos=place, width=inches.real, height=inches.imag)
    ends = [list(shapes).index(name) for name in (arrow.tail, arrow.head)]
    graph.add_edge(*ends, dir="none")
    graph.layout("nop2")
    _, *middle, _ = map(point, graph.get_edge(*ends).attr["pos"].split())
    tail, head = shapes[arrow.tail], shapes[arrow.head]
    start = tail.border(unit(middle[0] - tail.centre))
    return start, *middle, head.border(unit(middle[-1] - head.centre))
