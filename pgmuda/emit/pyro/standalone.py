"""Copies into a generated module just the parts of the runtime that it uses.

The runtime is read as text, so that compiling never imports torch.
"""

import ast
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from attrs import frozen

from pgmuda.emit.pyro.layout import lay_out

_RUNTIME = Path(__file__).parents[2] / "runtime"


@frozen
class _Definition:
    source: str
    uses: frozenset[str]
    is_import: bool = False


def runtime_names() -> set[str]:
    return {*_definitions(), "SimpleNamespace"}


def runtime_source(wanted: set[str], imports: Iterable[str]) -> str:
    """Imports, then definitions, then `rt` holding the `wanted` ones."""
    definitions = _definitions()
    found: dict[str, _Definition] = {}
    visited = set()

    def include(name: str) -> None:
        if name in definitions and name not in visited:
            visited.add(name)
            for other in sorted(definitions[name].uses):
                include(other)
            found[name] = definitions[name]

    registered = [
        name for name, definition in definitions.items() if "register_kl" in definition.source
    ]
    for name in sorted(wanted):
        include(name)
    for name in registered:
        if definitions[name].uses & wanted:
            include(name)
    own = [d.source for line in imports for _, d in _imported(ast.parse(line).body[0])]
    lines = {*own, "from types import SimpleNamespace"} | {
        d.source for d in found.values() if d.is_import
    }
    # In their files' own order, each definition follows those that it needs at import.
    blocks = ["\n".join(sorted(lines, key=lambda line: (line.startswith("from"), line)))]
    blocks += [d.source for name, d in definitions.items() if name in found and not d.is_import]
    members = ", ".join(f"{name}={name}" for name in sorted(wanted))
    return "\n\n\n".join([*blocks, lay_out([f"rt = SimpleNamespace({members})"]).rstrip()])


@cache
def _definitions() -> dict[str, _Definition]:
    """Every top-level name of the runtime, in an order in which they can be run."""
    found: dict[str, _Definition] = {}
    read = set()

    def visit(path: Path) -> None:
        read.add(path)
        text = path.read_text(encoding="utf-8")
        lines = text.split("\n")
        for node in ast.parse(text).body:
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("pgmuda."):
                sibling = _RUNTIME / f"{(node.module or '').rpartition('.')[2]}.py"
                if sibling not in read:
                    visit(sibling)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                found.update(_imported(node))
            elif name := _defined(node):
                start = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
                uses = frozenset(n.id for n in ast.walk(node) if isinstance(n, ast.Name))
                found[name] = _Definition("\n".join(lines[start - 1 : node.end_lineno]), uses)

    visit(_RUNTIME / "__init__.py")
    return found


def _imported(node: ast.stmt) -> Iterable[tuple[str, _Definition]]:
    assert isinstance(node, ast.Import | ast.ImportFrom)
    start = f"from {node.module} import" if isinstance(node, ast.ImportFrom) else "import"
    for alias in node.names:
        line = f"{start} {ast.unparse(alias)}"
        yield alias.asname or alias.name.partition(".")[0], _Definition(line, frozenset(), True)


def _defined(node: ast.stmt) -> str | None:
    match node:
        case ast.FunctionDef(name) | ast.ClassDef(name):
            return name
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return name
    return None
