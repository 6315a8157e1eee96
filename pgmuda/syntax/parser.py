"""Text to statements, or to every syntax fault in it."""

from functools import cache
from pathlib import Path
from typing import Any

from attrs import evolve
from lark import Lark, Token, UnexpectedCharacters, UnexpectedInput, UnexpectedToken

from pgmuda.errors import suggest
from pgmuda.syntax.builder import build
from pgmuda.syntax.diagnostics import Diagnostic, SpecError, fault
from pgmuda.syntax.lexing import Statements, TokenError
from pgmuda.syntax.names import ROLE_WORDS
from pgmuda.syntax.source import MAX_BYTES, NOWHERE, Source, Span
from pgmuda.syntax.tree import Expr, Node

KEYWORDS = ("model", "extends", "const", "net", "plate", "for", "maximize", "train", "diagram")
MAX_SYNTAX_FAULTS = 10

_WORDS = {"NAME": "a name", "NUMBER": "a number", "STRING": "a quoted text", "_ARROW": "`→`"}
_WORDS |= {"_END": "the end of the line", "COMMA": "`,`", "EQUAL": "`=`", "COLON": "`:`"}
_WORDS |= {"RPAR": "`)`", "RSQB": "`]`", "LBRACE": "`{`", "TILDE": "`~`", "VIA": "`via`"}


@cache
def lark_parser() -> Lark:
    return Lark(
        Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8"),
        parser="lalr",
        start=["start", "value"],
        postlex=Statements(),
        propagate_positions=True,
    )


def parse(source: Source) -> tuple[Node, ...]:
    if len(source.text) > MAX_BYTES:
        message = f"a spec may have at most {MAX_BYTES:,} characters"
        raise fault(message, evolve(NOWHERE, source=source), "check that this file is a spec")
    lines = source.text.split("\n")
    faults: list[Diagnostic] = []
    while len(faults) < MAX_SYNTAX_FAULTS:
        try:
            statements = _parse("\n".join(lines), source, "start")
        except SpecError as error:
            faults += error.diagnostics
            # A line that stands alone can be left out, to find the faults after it.
            at = faults[-1].span.line - 1
            if not lines[at].strip() or not _stands_alone(lines, at):
                break
            lines[at] = ""
        else:
            if not faults:
                return statements
            break
    raise SpecError(faults)


def parse_value(text: str, origin: str = "<default>") -> Expr:
    """One expression, as `--set` and the defaults give them."""
    return _parse(text, Source(origin, text), "value")


def _stands_alone(lines: list[str], at: int) -> bool:
    before = "".join(line.partition("#")[0] for line in lines[:at])
    line = lines[at].partition("#")[0]
    pairs = [(before, "()"), (before, "[]"), (line, "()"), (line, "[]"), (line, "{}")]
    return all(text.count(pair[0]) == text.count(pair[1]) for text, pair in pairs)


def _parse(text: str, source: Source, start: str) -> Any:
    try:
        return build(lark_parser().parse(text, start=start), source)
    except TokenError as error:
        raise fault(error.message, _span(error.token, source), error.fix) from None
    except UnexpectedInput as error:
        raise _explain(error, source) from None


def _span(token: Token, source: Source) -> Span:
    line, column = token.line or 1, token.column or 1
    return Span(source, line, column, line, column + len(token))


def _explain(error: UnexpectedInput, source: Source) -> SpecError:
    if isinstance(error, UnexpectedCharacters):
        span = Span(source, error.line, error.column, error.line, error.column + 1)
        fix = {'"': "close the quotes on the same line"}.get(error.char, "remove it")
        if error.char in "'‘’“”":
            fix = 'write text in straight double quotes, as in "vdat"'
        elif error.char in "<>←⇒⟶➔":
            fix = "write an arrow from parents to child, as `→` or `->`"
        return fault(f"unexpected character {error.char!r}", span, fix)
    assert isinstance(error, UnexpectedToken)
    token, span = error.token, _span(error.token, source)
    found = "the end of the line" if token.type in ("_END", "$END") else f"`{token}`"
    before = source.text.split("\n")[span.line - 1][: span.column - 1].split()
    if len(before) == 1 and before[0] in (*KEYWORDS, *ROLE_WORDS):
        fix = f"`{before[0]}` is not followed by what it takes; see the language reference"
    elif len(before) == 1 and before[0].isalpha() and token.type in ("NAME", "LBRACE", "STRING"):
        hint = suggest(before[0], (*KEYWORDS, *ROLE_WORDS))
        fix = hint if hint.startswith("did") else "put `,` or `→` between names"
    else:
        accepted = error.accepts or error.expected
        fix = " or ".join(word for name, word in _WORDS.items() if name in accepted)
        fix = f"write {fix}" if fix else "remove it"
    return fault(f"did not expect {found} here", span, fix)
