"""The page is built as a tree, so no name can be taken for markup."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element


def tag(name: str, /, *content: Element | str, **attributes: object) -> Element:
    """`class_` is `class`, and `text_anchor` is `text-anchor`."""
    named = {key.rstrip("_").replace("_", "-"): _written(v) for key, v in attributes.items()}
    element = Element(name, named)
    for part in content:
        if isinstance(part, Element):
            element.append(part)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + part
        else:
            element.text = (element.text or "") + part
    return element


def _written(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else str(value)


def figure(caption: str, *content: Element) -> Element:
    return tag("figure", tag("figcaption", caption), *content)


def grid(parts: Iterable[Element], size: str = "small") -> Element:
    return tag("div", *parts, class_=f"grid {size}")


def note(text: str) -> Element:
    return tag("p", text, class_="note")


def folded(title: str, text: str) -> Element:
    return tag("details", tag("summary", title), tag("pre", text))


def image(content: bytes, kind: str, description: str, **attributes: object) -> Element:
    source = f"data:image/{kind};base64,{b64encode(content).decode()}"
    return tag("img", src=source, alt=description, **attributes)


def table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], totals: Iterable[Sequence[str]] = ()
) -> Element:
    def line(cells: Sequence[str]) -> Element:
        return tag("tr", tag("th", cells[0]), *(tag("td", cell) for cell in cells[1:]))

    head = tag("thead", tag("tr", *(tag("th", heading) for heading in headings)))
    whole = tag("table", head, tag("tbody", *map(line, rows)), tag("tfoot", *map(line, totals)))
    return tag("div", whole, class_="scroll")


def columns(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Element:
    """A long table, as three side by side."""
    length = -(-len(rows) // 3)
    return grid(table(headings, rows[at : at + length]) for at in range(0, len(rows), length))
