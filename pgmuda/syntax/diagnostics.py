"""Faults with their places, and how they are shown."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

from attrs import define, field, frozen

from pgmuda.errors import PgmudaError
from pgmuda.syntax.source import Span

SHOWN_COLUMNS = 120


@frozen
class Diagnostic:
    message: str
    span: Span
    fix: str = ""
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        span = self.span
        lines = span.source.text.split("\n")
        line = lines[span.line - 1] if span.line <= len(lines) else ""
        start = max(0, span.column - SHOWN_COLUMNS // 2) if len(line) > SHOWN_COLUMNS else 0
        shown = "".join(c if c.isprintable() else " " for c in line[start : start + SHOWN_COLUMNS])
        end = span.end_column if span.end_line == span.line else len(line) + 1
        caret = " " * (span.column - 1 - start) + "^" * max(1, end - span.column)
        parts = [f"{span}: {self.severity}: {self.message}", f"    {shown}".rstrip()]
        parts.append(f"    {caret[:SHOWN_COLUMNS]}")
        return "\n".join([*parts, f"  fix: {self.fix}"] if self.fix else parts)


class SpecError(PgmudaError):
    """Every fault found in a spec."""

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        super().__init__(tuple(diagnostics))
        self.diagnostics = tuple(diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


def fault(message: str, span: Span, fix: str = "") -> SpecError:
    return SpecError([Diagnostic(message, span, fix)])


@define
class Faults:
    """Gathers faults, so that one run reports them all."""

    found: list[Diagnostic] = field(factory=list)

    def add(self, message: str, span: Span, fix: str = "") -> None:
        self.found.append(Diagnostic(message, span, fix))

    @contextmanager
    def caught(self) -> Iterator[None]:
        """Note a fault raised in the block, and carry on after the block."""
        try:
            yield
        except SpecError as error:
            self.found.extend(error.diagnostics)

    def raise_any(self) -> None:
        if self.found:
            unique = dict.fromkeys(self.found)
            raise SpecError(
                sorted(unique, key=lambda d: (d.span.source.name, d.span.line, d.span.column))
            )
