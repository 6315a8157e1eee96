"""SVG. Glyphs are outlines, so it looks the same everywhere; titles keep the names as text."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from matplotlib.path import Path

from pgmuda.diagram.ink import Mark, ink
from pgmuda.diagram.scene import Scene

_COMMANDS = {Path.MOVETO: "M", Path.LINETO: "L", Path.CURVE3: "Q", Path.CURVE4: "C"}


def write_svg(scene: Scene, scale: float = 1) -> str:
    width, height = scene.page.size.real, scene.page.size.imag
    root = Element(
        "svg",
        xmlns="http://www.w3.org/2000/svg",
        width=f"{_short(width * scale)}pt",
        height=f"{_short(height * scale)}pt",
        viewBox=f"0 0 {_short(width)} {_short(height)}",
        role="img",
    )
    SubElement(root, "title").text = scene.title
    # Black lines would vanish on a dark page.
    SubElement(root, "rect", width="100%", height="100%", fill="#ffffff")
    for group in ink(scene):
        element = SubElement(root, "g", {"class": group.role})
        SubElement(element, "title").text = group.title
        for mark in group.marks:
            SubElement(element, "path", _style(mark), d=_steps(mark.path, height))
    indent(root, " ")
    return tostring(root, encoding="unicode") + "\n"


def _style(mark: Mark) -> dict[str, str]:
    style = {"fill": mark.fill or "none"}
    if mark.stroke:
        style |= {"stroke": mark.stroke, "stroke-width": _short(mark.width)}
    if mark.dashes:
        style["stroke-dasharray"] = " ".join(map(_short, mark.dashes))
    return style


def _steps(path: Path, height: float) -> str:
    steps = []
    for numbers, code in path.iter_segments(simplify=False):
        points = (f"{_short(x)} {_short(height - y)}" for x, y in numbers.reshape(-1, 2))
        steps.append("Z" if code == Path.CLOSEPOLY else _COMMANDS[code] + " ".join(points))
    return "".join(steps)


def _short(number: float) -> str:
    return f"{round(number, 2):g}"
