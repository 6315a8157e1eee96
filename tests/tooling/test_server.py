"""A real client talks to `pgmuda lsp` over pipes."""

import asyncio
import os
import sys

from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient

# The bold z takes two UTF-16 units, which moves every column after it.
FAULTY = 'latent 𝐳:real[4]\r\n𝐳->x~Nromal via python("named_module:Net")\r\n'
DUBIOUS = FAULTY.replace("Nromal", "Normal") + "const unused = 1\r\n"


def place(line, start, end):
    return lsp.Range(lsp.Position(line, start), lsp.Position(line, end))


async def converse(folder):
    client, published = LanguageClient("test", "1"), asyncio.Queue()

    @client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    def on_diagnostics(params):
        published.put_nowait(params.diagnostics)

    uri = (folder / "my spec.pgm").as_uri()
    document = lsp.TextDocumentIdentifier(uri)

    def change(version, text):
        changes = [lsp.TextDocumentContentChangeWholeDocument(text)]
        identifier = lsp.VersionedTextDocumentIdentifier(version, uri)
        client.text_document_did_change(lsp.DidChangeTextDocumentParams(identifier, changes))
        return published.get()

    def layout():
        params = lsp.DocumentFormattingParams(document, lsp.FormattingOptions(4, True))
        return client.text_document_formatting_async(params)

    environment = os.environ | {"PYTHONPATH": str(folder)}
    await client.start_io(sys.executable, "-m", "pgmuda", "lsp", "--stdio", env=environment)
    try:
        await client.initialize_async(lsp.InitializeParams(lsp.ClientCapabilities()))
        client.initialized(lsp.InitializedParams())
        item = lsp.TextDocumentItem(uri, "pgm", 1, FAULTY)
        client.text_document_did_open(lsp.DidOpenTextDocumentParams(item))
        (fault,) = await published.get()
        assert (fault.range, fault.severity) == (place(1, 6, 12), lsp.DiagnosticSeverity.Error)
        assert fault.message == "unknown family `Nromal`\nfix: did you mean `Normal`?"

        (warning,) = await change(2, DUBIOUS)
        assert warning.severity == lsp.DiagnosticSeverity.Warning
        hover = await client.text_document_hover_async(
            lsp.HoverParams(document, lsp.Position(1, 4))
        )
        assert "p(x | z) ~ Normal" in hover.contents.value
        params = lsp.DefinitionParams(document, lsp.Position(1, 0))
        found = await client.text_document_definition_async(params)
        assert found == lsp.Location(uri, place(0, 7, 9))
        (edit,) = await layout()
        assert edit.new_text.startswith("latent 𝐳 : real[4]\n𝐳 → x  ~ Normal  via python(")
        assert edit.range == lsp.Range(lsp.Position(0, 0), lsp.Position(3, 0))

        # While a line is half typed, names come from the last version that had no fault.
        assert await change(3, DUBIOUS + "x -> ")
        params = lsp.CompletionParams(document, lsp.Position(3, 5))
        offers = await client.text_document_completion_async(params)
        assert {offer.label for offer in offers} == {"unused", "z", "x"}
        assert await layout() is None

        client.text_document_did_save(lsp.DidSaveTextDocumentParams(document))
        assert await published.get()
        client.text_document_did_close(lsp.DidCloseTextDocumentParams(document))
        assert not await published.get()
    finally:
        await client.shutdown_async(None)
        client.exit(None)
        await client.stop()


def test_a_session_from_opening_to_closing(tmp_path):
    (tmp_path / "named_module.py").write_text("open(__file__ + '.ran', 'w').close()")
    asyncio.run(asyncio.wait_for(converse(tmp_path), 120))
    assert not list(tmp_path.glob("*.ran"))
