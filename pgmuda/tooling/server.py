"""The language server: the protocol around `Document`."""

from importlib.metadata import version
from pathlib import Path

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from pgmuda.syntax.diagnostics import Diagnostic, SpecError
from pgmuda.syntax.formatter import format_spec
from pgmuda.syntax.source import Source, Span
from pgmuda.tooling.completion import complete
from pgmuda.tooling.document import Document

server = LanguageServer("pgmuda", version("pgmuda"), lsp.TextDocumentSyncKind.Full)
documents: dict[str, Document] = {}

_ICONS = {
    "constant": lsp.CompletionItemKind.Constant,
    "variable": lsp.CompletionItemKind.Variable,
    "option": lsp.CompletionItemKind.Property,
    "keyword": lsp.CompletionItemKind.Keyword,
    **dict.fromkeys(("family", "type"), lsp.CompletionItemKind.Class),
    **dict.fromkeys(("spec", "data"), lsp.CompletionItemKind.File),
    **dict.fromkeys(("network", "term", "function"), lsp.CompletionItemKind.Function),
}


@server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
def opened(params: lsp.DidOpenTextDocumentParams) -> None:
    _check(params.text_document.uri)


@server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
def changed(params: lsp.DidChangeTextDocumentParams) -> None:
    _check(params.text_document.uri)


@server.feature(lsp.TEXT_DOCUMENT_DID_SAVE)
def saved(_: lsp.DidSaveTextDocumentParams) -> None:
    # Any open spec may extend the one that was saved.
    for uri in documents:
        _check(uri)


@server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
def closed(params: lsp.DidCloseTextDocumentParams) -> None:
    documents.pop(params.text_document.uri, None)
    _publish(params.text_document.uri, [])


@server.feature(lsp.TEXT_DOCUMENT_HOVER)
def hover(params: lsp.HoverParams) -> lsp.Hover | None:
    document, position = _cursor(params)
    if (text := document.hover(*position)) is None:
        return None
    return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.Markdown, f"```pgm\n{text}\n```"))


@server.feature(lsp.TEXT_DOCUMENT_COMPLETION, lsp.CompletionOptions(["~", "(", '"']))
def completion(params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
    document, position = _cursor(params)
    offers = complete(document.before(*position), document.spec.model if document.spec else None)
    return [
        lsp.CompletionItem(word, kind=_ICONS[what], detail=what)
        for what, words in offers.items()
        for word in words
    ]


@server.feature(lsp.TEXT_DOCUMENT_DEFINITION)
def definition(params: lsp.DefinitionParams) -> lsp.Location | None:
    document, position = _cursor(params)
    if (span := document.definition(*position)) is None:
        return None
    path = span.source.path
    elsewhere = path and path != document.source.path
    uri = path.resolve().as_uri() if path and elsewhere else params.text_document.uri
    return lsp.Location(uri, _range(span))


@server.feature(lsp.TEXT_DOCUMENT_FORMATTING)
def formatting(params: lsp.DocumentFormattingParams) -> list[lsp.TextEdit] | None:
    source = documents[params.text_document.uri].source
    try:
        text = format_spec(source)
    except SpecError:
        return None
    whole = Span(source, 1, 1, source.text.count("\n") + 1, len(source.text) + 1)
    return [lsp.TextEdit(_range(whole), text)] if text != source.text else []


def _check(uri: str) -> None:
    text = server.workspace.get_text_document(uri).source.replace("\r\n", "\n")
    path = to_fs_path(uri)
    document = documents.setdefault(uri, Document())
    document.update(Source(path or uri, text, Path(path) if path else None))
    _publish(uri, document.diagnostics)


def _publish(uri: str, found: list[Diagnostic]) -> None:
    diagnostics = [
        lsp.Diagnostic(
            _range(diagnostic.span),
            f"{diagnostic.message}\nfix: {diagnostic.fix}",
            lsp.DiagnosticSeverity[diagnostic.severity.title()],
            source="pgmuda",
        )
        for diagnostic in found
    ]
    server.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, diagnostics))


def _cursor(
    params: lsp.HoverParams | lsp.CompletionParams | lsp.DefinitionParams,
) -> tuple[Document, tuple[int, int]]:
    document = documents[params.text_document.uri]
    lines = [f"{line}\n" for line in document.source.text.split("\n")]
    position = server.workspace.position_codec.position_from_client_units(lines, params.position)
    return document, (position.line + 1, position.character + 1)


def _range(span: Span) -> lsp.Range:
    """Editors count columns in UTF-16 units, unless they ask for others."""
    lines, units = span.source.text.split("\n"), server.workspace.position_codec.client_num_units
    ends = ((span.line, span.column), (span.end_line, span.end_column))
    return lsp.Range(*(lsp.Position(n - 1, units(lines[n - 1][: c - 1])) for n, c in ends))
