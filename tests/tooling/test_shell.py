import pytest


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("fm", {"fmt"}),
        ("check --stri", {"--strict"}),
        ("check gm", {"gmdi", "gmine.pgm"}),
        ("compile gm", {"gmdi", "gmine.pgm"}),
        ("check vdat --data dg", {"dg15", "dg60", "dg.csv"}),
        ("check some/", set()),
    ],
)
def test_the_shell_is_offered_commands_specs_and_data(typed, offered, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("gmine.pgm", "gmine.txt", "dg.csv"):
        (tmp_path / name).touch()
    monkeypatch.setenv("_PGMUDA_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"pgmuda {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    words = cli()[1].split()
    assert offered <= set(words) and bool(words) == bool(offered) and "gmine.txt" not in words
