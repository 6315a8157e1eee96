"""Plate diagrams as files, or as SVG text."""

from pathlib import Path

from pgmuda.diagram.scene import Scene, Show, build_scene
from pgmuda.diagram.writers.dot import write_dot
from pgmuda.diagram.writers.svg import write_svg
from pgmuda.diagram.writers.tikz import write_tikz
from pgmuda.errors import PgmudaError
from pgmuda.objective.spec import Spec

SUFFIXES = (".svg", ".pdf", ".png", ".tex", ".dot")


def render(
    spec: Spec,
    path: str | Path,
    show: Show = "both",
    *,
    overlay: bool = False,
    parameters: bool = False,
    adversary: bool = False,
    standalone: bool = False,
) -> Path:
    """Draw `spec` in the format that the suffix of `path` names.

    `show="both"` gives two panels, or one with `overlay`. `parameters` adds constants and learned
    weights, and `adversary` the discriminators. `standalone` makes TikZ a whole document.
    """
    path = Path(path)
    if (suffix := path.suffix.lower()) not in SUFFIXES:
        raise PgmudaError(f"cannot tell the format of `{path}`; end it in {', '.join(SUFFIXES)}")
    scene = build_scene(spec, show, overlay=overlay, parameters=parameters, adversary=adversary)
    path.write_bytes(_encode(scene, suffix, standalone))
    return path


def render_svg(
    spec: Spec,
    show: Show = "both",
    *,
    overlay: bool = False,
    parameters: bool = False,
    adversary: bool = False,
    scale: float = 1,
) -> str:
    """An `<svg>` element to put in a page. At `scale` 1 its symbols are 10 pt."""
    scene = build_scene(spec, show, overlay=overlay, parameters=parameters, adversary=adversary)
    return write_svg(scene, scale)


def _encode(scene: Scene, suffix: str, standalone: bool) -> bytes:
    match suffix:
        case ".svg":
            return write_svg(scene).encode()
        case ".tex":
            return write_tikz(scene, standalone).encode()
        case ".dot":
            return write_dot(scene).encode()
    from pgmuda.diagram.writers.page import write_pdf, write_png  # Slow to import.

    return write_pdf(scene) if suffix == ".pdf" else write_png(scene)
