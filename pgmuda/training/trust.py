"""A run whose spec imports Python opens only for the user who trained it, or who says so."""

import hashlib
from pathlib import Path

from platformdirs import user_cache_path

from pgmuda.errors import PgmudaError
from pgmuda.objective.spec import Spec
from pgmuda.syntax import tree as t
from pgmuda.syntax.printer import show


def imports_of(spec: Spec) -> list[str]:
    """Every `python(...)` call, wherever the spec has it."""
    model = spec.model
    written = [factor.via for factor in (*model.p.values(), *model.q.values()) if factor.via]
    written += [*(binding.value for binding in model.nets.values()), *model.values.values()]
    written += [weighted.term.call for weighted in spec.objective]
    parts = (part for expr in written for part in t.walk(expr))
    return sorted({show(p) for p in parts if isinstance(p, t.Call) and p.function.text == "python"})


def remember(spec: Spec, text: str) -> None:
    if imports_of(spec):
        _receipt(text).parent.mkdir(parents=True, exist_ok=True)
        _receipt(text).touch()


def require_trust(spec: Spec, text: str) -> None:
    if (imports := imports_of(spec)) and not _receipt(text).exists():
        raise PgmudaError(
            f"this run was trained elsewhere, and opening it would run {', '.join(imports)}. "
            "If you trust its author, pass --trust (in Python, trust=True)."
        )


def _receipt(text: str) -> Path:
    return user_cache_path("pgmuda") / "trusted" / hashlib.sha256(text.encode()).hexdigest()
