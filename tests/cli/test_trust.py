import shutil
import sys
from pathlib import Path

import pytest

NETWORK = """
from pathlib import Path
from torch import nn

Path("imported").touch()

class Mine(nn.LazyLinear):
    pass
"""


@pytest.fixture
def own_network(here, monkeypatch):
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    Path("my_nets.py").write_text(NETWORK)
    spec = 'x → y via python("my_nets:Mine", out_features = 4)\ntrain { steps = 3 }'
    Path("model.pgm").write_text(spec, encoding="utf-8")
    yield
    sys.modules.pop("my_nets", None)


def test_opening_a_run_executes_nothing_in_it(cli, here, finished, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished, "copy"))
    for name in ("model.py", "sitecustomize.py", "duckdb.py"):
        Path(name).write_text("open('executed', 'w').close()")
    before = list(sys.path)
    assert cli("predict", ".", "--data", here / "visits.csv", "-o", "scored.csv")[0] == 0
    assert not Path("executed").exists()
    assert sys.path == before


def test_a_network_in_the_working_directory_trains_and_reopens(train, cli, own_network):
    assert train()[0] == 0
    assert cli("evaluate", "runs/latest")[0] == 0


@pytest.mark.parametrize("opener", [("evaluate",), ("report",), ("predict", "-o", "scored.csv")])
def test_a_run_from_elsewhere_needs_trust(train, cli, own_network, opener):
    train("--out", "mine")
    shutil.copytree("mine", "theirs")
    Path("imported").unlink()
    del sys.modules["my_nets"]
    code, _, err = cli(*opener, "theirs", "--data", "visits.csv")
    assert code == 1 and "my_nets:Mine" in err and "--trust" in err
    assert not Path("imported").exists()
    assert cli(*opener, "theirs", "--data", "visits.csv", "--trust")[0] == 0


def test_a_changed_import_needs_trust_again(train, cli, own_network):
    train("--out", "mine")
    model = Path("mine/model.json")
    changed = model.read_text("utf-8").replace("my_nets:Mine", "torch.nn:LazyLinear")
    model.write_text(changed, "utf-8")
    assert "--trust" in cli("evaluate", "mine")[2]


@pytest.mark.parametrize("source", ["", "class Mine(", "import not_installed"])
def test_a_failed_import_says_what_to_do(train, own_network, source):
    Path("my_nets.py").write_text(source)
    code, _, err = train()
    assert code == 1 and "my_nets:Mine" in err and "working directory" in err
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    "text",
    [
        'x → y via python("my_nets:Mine")',
        'const path = "my_nets:Mine"\nnet f = python(path)\nh := f(x)\nh → y',
        'net f = linear\nx → y via f\nfor images { f = python("my_nets:Mine") }',
    ],
)
def test_check_names_imports_and_runs_none(cli, own_network, text):
    Path("base.pgm").write_text(text, encoding="utf-8")
    Path("model.pgm").write_text('extends "base"')
    code, _, err = cli("check", "model.pgm")
    assert code == 0 and "imports my_nets:Mine" in err
    assert not Path("imported").exists()


def test_training_names_imports_first(train, cli, own_network):
    Path("my_nets.py").write_text("import not_installed")
    compared = cli("compare", "model.pgm", "--data", "moons")
    tuned = cli("tune", "model.pgm", "--data", "moons", "--search", "lr=0.1,0.2")
    for code, _, err in (train(), compared, tuned):
        assert code == 1 and "imports my_nets:Mine" in err
    assert "imports" not in cli("check", "vdat_plus")[2]
