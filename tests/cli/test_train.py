import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from pgmuda.training.store import Store


def weights(run):
    return Path(run, "weights.safetensors").read_bytes()


def test_it_says_what_it_read_and_writes_the_promised_metrics(train):
    code, out, err = train()
    metrics = json.loads(Path("runs/latest/metrics.json").read_text())
    assert code == 0
    assert "150 rows" in err and "Targets: north (50)" in err
    assert "Agreement with the linear baseline" in out
    assert (metrics["metric"], metrics["steps"]) == ("accuracy", 12)
    assert metrics["target"] == metrics["domains"]["north"]
    assert metrics["source"] == (metrics["domains"]["south"] + metrics["domains"]["east"]) / 2
    assert metrics["baselines"]["linear"] > 90


@pytest.mark.parametrize("change", ["shuffled", "blank", "new class"])
def test_target_labels_change_no_prediction(train, cli, visits, change):
    north = visits.hospital == "north"
    shuffled = np.random.default_rng(0).permutation(visits.outcome[north].to_numpy())
    visits.loc[north, "outcome"] = {"shuffled": shuffled, "blank": "", "new class": "x"}[change]
    visits.to_csv("changed.csv", index=False)
    for name in ("visits", "changed"):
        assert train("--out", name, data=f"{name}.csv")[0] == 0
        assert cli("predict", name, "--data", "visits.csv", "-o", f"{name}.out.csv")[0] == 0
    assert weights("visits") == weights("changed")
    assert Path("visits.out.csv").read_bytes() == Path("changed.out.csv").read_bytes()


def test_a_seed_fixes_the_result(train):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        train("--out", name, "--seed", seed)
    assert weights("a") == weights("b") != weights("c")


def test_a_run_is_never_overwritten(train):
    train("--out", "run")
    before = weights("run")
    code, _, err = train("--out", "run", "--seed", 5)
    assert code == 1 and "never overwritten" in err
    code, _, err = train("--out", "run", "--seed", 5, "--resume")
    assert code == 1 and "another seed" in err
    assert "already finished" in train("--out", "run", "--resume")[2]
    assert weights("run") == before


def test_latest_follows_every_run(train, here):
    train("--resume")
    first = Path("runs/latest").resolve()
    train()
    assert Path("runs/latest").resolve() not in (first, here / "runs/latest")
    train("--out", "elsewhere/run")
    assert Path("runs/latest").resolve() == here / "elsewhere/run"


def test_a_folder_named_latest_is_kept_and_mentioned(train):
    Path("runs/latest").mkdir(parents=True)
    assert "can't be made a link" in train()[2]
    assert not Path("runs/latest").is_symlink()


def test_warnings_are_printed(train):
    with Path("model.pgm").open("a") as spec:
        spec.write("const idle = 1\n")
    assert "warning: the constant `idle` is never used" in train()[2]


def test_faults_are_found_before_torch_is_imported(here):
    Path("bad.pgm").write_text("y → → x", encoding="utf-8")
    script = """
import contextlib, sys
from pgmuda.cli.main import main
for line in (
    "train bad.pgm --data visits.csv", "train model.pgm --data gone.csv",
    "train model.pgm --data visits.csv --label typo", "predict gone --data visits.csv -o a.csv",
):
    with contextlib.suppress(SystemExit):
        main(line.split())
print("torch" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "False\n"
    for cause in ("bad.pgm:1:", "gone.csv does not exist", "`typo`", "gone is not a run folder"):
        assert cause in done.stderr


@pytest.mark.parametrize(
    ("change", "more", "message"),
    [
        ({}, ("--device", "cuda:99"), "there is no device `cuda:99`"),
        ({}, ("--device", "abacus"), "not a device"),
        ({"outcome": "ill"}, (), "one class only"),
        ({"pulse": np.inf}, (), "pulse"),
    ],
)
def test_a_refusal_leaves_nothing_behind(train, visits, change, more, message):
    visits.assign(**change).to_csv("visits.csv", index=False)
    code, _, err = train(*more)
    assert code == 1 and message in err
    assert not Path("runs").exists()


def test_a_constant_column_changes_nothing(train, visits):
    visits.assign(site=7.5).to_csv("wider.csv", index=False)
    train("--out", "a")
    assert "`site` (constant)" in train("--out", "b", data="wider.csv")[2]
    assert weights("a") == weights("b")


def test_images_that_stream_give_the_same_run_as_images_in_memory(cli, here, monkeypatch):
    rng = np.random.default_rng(0)
    for number in range(36):
        place = here / "photos" / ("day/cat", "day/dog", "night")[number % 3]
        place.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(255, size=(8, 8), dtype=np.uint8)).save(
            place / f"{number}.png"
        )
    Path("images.pgm").write_text("x → y via conv(4)\ntrain { steps = 4 }", encoding="utf-8")
    assert cli("train", "images.pgm", "--data", "photos", "--out", "held")[0] == 0

    monkeypatch.setattr("pgmuda.data.sources.images.IN_MEMORY_BYTES", 0)
    streamed, read = set(), Store.read
    monkeypatch.setattr(
        Store, "read", lambda store, *a: streamed.add(store.streams_from_disk) or read(store, *a)
    )
    assert cli("train", "images.pgm", "--data", "photos", "--out", "streamed")[0] == 0
    assert cli("predict", "streamed", "--data", "photos", "-o", "scored.csv")[0] == 0
    assert cli("report", "streamed")[0] == 0
    assert streamed == {True}
    assert weights("held") == weights("streamed")
    assert set(pd.read_csv("scored.csv").prediction) <= {"cat", "dog"}


def test_tensorboard_gets_the_history(train):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    train("--tensorboard")
    logged = EventAccumulator("runs/latest/tensorboard").Reload().Scalars("objective")
    history = pd.read_csv("runs/latest/history.csv")
    assert [event.step for event in logged] == list(history.step)
    assert [event.value for event in logged] == pytest.approx(list(history.objective))


def test_tensorboard_says_how_to_install_it(train, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard", None)
    assert "pip install tensorboard" in train("--tensorboard")[2]
    assert not Path("runs").exists()


def test_data_lists_and_fetches(cli, data_dir):
    assert "tpt48:n-s" in cli("data")[1]
    assert Path(cli("data", "circle", "--data-dir", data_dir)[1].strip()).is_file()
    assert "did you mean `circle`" in cli("data", "circel")[2]
