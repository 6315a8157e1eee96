"""Each spec here is faulty, or in `warnings/` dubious. The `.out` beside it is what `check` says.

After changing a message, run these with UPDATE_MESSAGES=1 and read the diff.
"""

import os
import re
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SPECS = sorted(path.relative_to(HERE).as_posix() for path in HERE.glob("*/*.pgm"))


@pytest.mark.parametrize("name", SPECS)
def test_check_says_what_is_expected(name, cli, monkeypatch):
    monkeypatch.chdir(HERE)
    code, _, printed = cli("check", name)
    expected = Path(name).with_suffix(".out")
    if os.environ.get("UPDATE_MESSAGES"):
        expected.write_text(printed, encoding="utf-8")
    assert printed == expected.read_text(encoding="utf-8")

    severity = "warning" if name.startswith("warnings/") else "error"
    assert code == (severity == "error")
    located = rf"\S+\.pgm:\d+:\d+: {severity}: .+\n.*\n +\^+\n  fix: .+\n"
    assert re.fullmatch(f"({located})+", printed)


def test_strict_fails_on_a_warning(cli):
    assert cli("check", "--strict", HERE / "warnings/unused_constant.pgm")[0] == 1


def test_a_faulty_spec_does_not_stop_the_others(cli):
    code, out, err = cli("check", HERE / "factors/cycle.pgm", "no-such-spec", "vdat")
    assert (code, out) == (1, "vdat: ok\n")
    assert "has a cycle" in err and "neither a file nor a shipped spec" in err


def test_control_characters_do_not_reach_the_terminal(cli, tmp_path):
    (tmp_path / "a.pgm").write_text('z → x via "\x1b[2J\x07"\n', encoding="utf-8")
    code, _, err = cli("check", tmp_path / "a.pgm")
    assert code == 1 and "[2J" in err and "\x1b" not in err and "\x07" not in err


def test_a_file_that_is_not_text_is_refused(cli, tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5\n2 2\n255\n\xff\xfe\x00\x80")
    code, _, err = cli("check", tmp_path / "a.pgm")
    assert code == 1 and "not UTF-8" in err
