"""No command writes over what it reads, over a spec or over a run."""

import os
import shutil
import stat
from pathlib import Path

import pytest

import pgmuda

DATA = ("--label", "outcome", "--domain", "hospital", "--target", "north")
ON_SPECS = ("compile", "elbo", "explain", "compare")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def refused(cli, here):
    """Asserts that a command fails and changes no file, and gives its message."""

    def refused(*arguments):
        before = contents(here)
        code, _, error = cli(*arguments)
        assert code == 1 and contents(here) == before
        return error

    return refused


@pytest.fixture
def run(here, finished):
    return Path(shutil.copytree(finished, "run"))


@pytest.fixture
def sites(here, visits):
    Path("sites").mkdir()
    for name, rows in visits.groupby("hospital"):
        rows.to_csv(f"sites/{name}.csv", index=False)
    return Path("sites")


@pytest.mark.parametrize("name", ON_SPECS)
def test_the_data_is_kept_under_any_spelling(refused, here, name):
    Path("soft.txt").symlink_to("visits.csv")
    Path("hard.txt").hardlink_to("visits.csv")
    Path("again").symlink_to(here)
    spellings = ("visits.csv", here / "visits.csv", "again/visits.csv", "new/../visits.csv")
    for output in (*spellings, "soft.txt", "hard.txt"):
        error = refused(name, "model.pgm", "--data", "visits.csv", *DATA, "-o", output)
        assert "is the input" in error


def test_a_link_with_a_harmless_suffix_does_not_reach_the_data(refused, run):
    for suffix in ("svg", "html", "csv"):
        Path(f"link.{suffix}").symlink_to("visits.csv")
    for command in (
        ("render", "model.pgm", *DATA, "-o", "link.svg"),
        ("report", run, "-o", "link.html"),
        ("index", run, "-o", "link.svg"),
        ("predict", run, "-o", "link.csv"),
        ("translate", run, "--from", "south", "--to", "north", "-o", "link.csv"),
    ):
        assert "is the input" in refused(*command, "--data", "visits.csv")


def test_a_folder_of_data_is_neither_changed_nor_added_to(refused, cli, sites, run):
    (sites / "east.csv").rename("raw.csv")
    (sites / "east.csv").symlink_to("../raw.csv")
    for output in ("sites/north.csv", "raw.csv"):
        assert "is the input" in refused("elbo", "model.pgm", "--data", sites, *DATA, "-o", output)
    assert "would be read" in refused("predict", run, "--data", sites, "-o", "sites/scored.csv")
    for _ in range(2):
        assert cli("predict", run, "--data", sites, "-o", "sites/out/scored.csv")[0] == 0
        assert cli("elbo", "model.pgm", "--data", sites, *DATA, "-o", "sites/bound.tex")[0] == 0


def test_specs_and_the_modules_that_they_import_are_kept(refused):
    Path("child.pgm").write_text('extends "model"')
    Path("link.tex").symlink_to("model.pgm")
    for output in ("child.pgm", "model.pgm", "link.tex"):
        assert "is a spec" in refused("elbo", "child.pgm", "-o", output)
    assert "is a spec" in refused("render", "child.pgm", "-o", "link.tex")
    Path("spec.txt").write_text('x -> y via python("nets:Mine")')
    Path("nets.py").write_text("class Mine: ...")
    for output in ("spec.txt", "nets.py"):
        assert "is the input" in refused("compile", "spec.txt", "-o", output)


def test_every_file_that_training_writes_is_kept(refused, cli, run):
    for path in run.iterdir():
        assert "run's own files" in refused("elbo", "model.pgm", "-o", path)
    assert "run's own files" in refused("sample", run, "-o", run / "history.csv")
    for _ in range(2):
        assert cli("sample", run, "-o", run / "mine.csv")[0] == 0
    (run / "spec.pgm").write_text("x->y")
    assert "run's own files" in refused("fmt", run / "spec.pgm")
    before = contents(run)
    assert cli("fmt", ".")[0] == 0 and contents(run) == before


def test_python_has_the_same_guard(run):
    opened, before = pgmuda.load_run(run), contents(run)
    Path("link.svg").symlink_to("model.pgm")
    with pytest.raises(pgmuda.PgmudaError, match="run's own files"):
        opened.sample(2).save(run / "history.csv")
    with pytest.raises(pgmuda.PgmudaError, match="is the input"):
        opened.translate("south", "north", "visits.csv").save("visits.csv")
    with pytest.raises(pgmuda.PgmudaError, match="is a spec"):
        pgmuda.load("model.pgm").render("link.svg")
    assert contents(run) == before


@pytest.mark.parametrize(
    ("output", "cause"), [(".", "a folder"), ("model.pgm/t.md", "not a folder")]
)
def test_compare_checks_its_output_before_it_trains(refused, output, cause):
    assert cause in refused("compare", "model.pgm", "--data", "moons", "-o", output)


def test_a_failed_write_keeps_the_old_file(refused, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    Path("old.tex").write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    for name in ("elbo", "render"):
        assert "No space left" in refused(name, "model.pgm", "-o", "old.tex")


def test_an_output_keeps_its_link_and_its_permissions(cli, here):
    Path("paper.tex").touch(0o600)
    Path("link.tex").symlink_to("paper.tex")
    assert cli("elbo", "model.pgm", "-o", "link.tex")[0] == 0
    assert Path("link.tex").is_symlink() and "begin" in Path("paper.tex").read_text("utf-8")
    assert stat.S_IMODE(Path("paper.tex").stat().st_mode) == 0o600


def test_a_link_in_a_run_folder_is_not_written_through(cli, run):
    Path("mine.html").write_text("mine")
    (run / "report.html").symlink_to("../mine.html")
    assert cli("report", run)[0] == 0
    assert Path("mine.html").read_text() == "mine"


def test_commands_say_which_run_is_the_latest(cli, train):
    train("--out", "first")
    for command in (("evaluate",), ("predict", "--data", "visits.csv", "-o", "scored.csv")):
        assert "runs/latest is the run first" in cli(*command, "runs/latest")[2]
    assert "runs/latest is the run first" in train("--resume")[2]
    assert "is the run" not in cli("evaluate", "first")[2]


def test_compare_leaves_the_latest_run_alone(cli, train, here):
    train("--out", "first")
    assert cli("compare", "model.pgm", "--data", "visits.csv", *DATA, "--seeds", 1)[0] == 0
    assert Path("runs/latest").resolve() == here / "first"


def test_tune_needs_no_links(cli, here, monkeypatch):
    def denied(*_, **__):
        raise OSError(1314, "A required privilege is not held by the client")

    monkeypatch.setattr(os, "symlink", denied)
    search = ("--search", "lr=0.01,0.1", "--trials", 1, "--score", "source", "--steps", 2)
    assert cli("tune", "source_only", "--data", "moons", *search, "--storage", "a/b.log")[0] == 0
    assert [path.name for path in Path("a").iterdir()] == ["b.log"] and not Path("runs").exists()
