"""What reaches the terminal: in any encoding, and without users' control codes."""

import io
import json
import re
import sys
from pathlib import Path

import pytest

import pgmuda
from pgmuda.cli.main import app, main
from pgmuda.terminal import visible

CODES = "\x1b]0;title\x07\x1b[2J\x9b31m\u202e"
RAW = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")


@pytest.fixture
def on_windows(monkeypatch):
    """Runs a command with the streams that Windows gives a redirected program."""

    def run(*arguments):
        streams = [io.TextIOWrapper(io.BytesIO(), "cp1252") for _ in range(2)]
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
            patch.setattr(sys, "stdout", streams[0])
            patch.setattr(sys, "stderr", streams[1])
            main([str(argument) for argument in arguments])
        for stream in streams:
            stream.flush()
        return int(stop.value.code or 0), *(s.buffer.getvalue().decode() for s in streams)

    return run


def test_redirected_results_are_the_files_that_o_writes(on_windows, here):
    for command in (("elbo",), ("compile",), ("explain", "--expand")):
        on_windows(*command, "model.pgm", "-o", "written")
        assert on_windows(*command, "model.pgm")[:2] == (0, Path("written").read_text("utf-8"))


def test_help_tables_and_errors_survive_redirection(on_windows, here):
    for command in app.registered_commands:
        assert on_windows(command.name, "--help")[0] == 0
    assert "8×8" in on_windows("data")[1]
    Path("bad.pgm").write_text("θ → → x", encoding="utf-8")
    assert "θ → → x" in on_windows("check", "bad.pgm")[2]


def test_codes_are_spelled_out_as_json_reads_them():
    text = CODES + "é\n\t\\漢"
    assert json.loads(visible(json.dumps(text, ensure_ascii=False))) == text
    assert not RAW.search(visible(text)) and visible("é\n\t漢 می‌خواهم") == "é\n\t漢 می‌خواهم"


@pytest.fixture
def marked(visits):
    marks = {"outcome": visits.outcome + CODES, "hospital": visits.hospital + CODES}
    return visits.assign(**marks).rename(columns={"pulse": "pulse" + CODES})


def test_no_command_passes_codes_on(cli, here, marked):
    data, spec = f"visits{CODES}.csv", Path("model.pgm").rename(f"model{CODES}.pgm")
    marked.to_csv(data, index=False)
    options = ("--data", data, "--label", "outcome", "--domain", "hospital")
    options += ("--target", "north" + CODES)
    for expected, *command in (
        (0, "check", spec),
        (0, "fmt", spec),
        (0, "train", spec, *options, "--steps", 60, "--out", "run" + CODES),
        (0, "evaluate", "runs/latest", "--json"),
        (0, "predict", "runs/latest", "--data", data, "-o", f"out{CODES}.csv"),
        (0, "compare", spec, *options, "--seeds", 1),
        (1, "train", spec, *options, "--target", "nowhere"),
        (1, "fmt", f"gone{CODES}.pgm"),
    ):
        code, out, error = cli(*command)
        assert code == expected and out + error and not RAW.search(out + error), command
    assert CODES in Path(f"out{CODES}.csv").read_text("utf-8")


def test_python_passes_no_codes_on(here, marked, capsys):
    model, options = pgmuda.load("model.pgm"), {"label": "outcome", "domain": "hospital"}
    model.fit(marked, target="north" + CODES, steps=2, **options)
    shown = capsys.readouterr().err
    assert "\\u001b[2J" in shown and not RAW.search(shown)
    with pytest.raises(pgmuda.DataError) as raised:
        model.fit(marked, target="nowhere", **options)
    assert not RAW.search(str(raised.value))


def test_encoding_reaches_training_and_prediction(cli, train, visits):
    visits.replace({"ill": "łóżko"}).to_csv("visits.csv", index=False, encoding="cp1250")
    assert "łóżko" in train("--encoding", "cp1250")[2]
    visits.replace({"eye": "oczy, ż"}).to_csv("new.csv", index=False, encoding="cp852")
    options = ("--data", "new.csv", "--encoding", "cp852", "-o", "scored.csv")
    code, _, told = cli("predict", "runs/latest", *options)
    assert code == 0 and "oczy, ż" in Path("scored.csv").read_text("utf-8")
    assert told.count("oczy, ż") == 1
