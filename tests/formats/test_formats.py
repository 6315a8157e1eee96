"""A run folder written by a release opens, whole, in every later one.

Each numbered folder holds runs of that format, with the predictions that they gave at the time.
They are never written again: a change that breaks one needs a migration.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import pgmuda
from pgmuda.training.folder import FORMAT

HERE = Path(__file__).parent
RUNS = sorted(path.parent for path in HERE.glob("*/*/run.json"))


def test_the_present_format_has_runs():
    assert any(run.parent.name == str(FORMAT) for run in RUNS)


@pytest.mark.parametrize("folder", RUNS, ids=lambda run: f"{run.parent.name}/{run.name}")
def test_a_released_run_opens_and_predicts_as_it_did(folder):
    run = pgmuda.load_run(folder, device="cpu")
    assert run.metrics == json.loads((folder / "metrics.json").read_text(encoding="utf-8"))
    assert run.history[-1]["step"] == run.metrics["steps"]
    then = json.loads(folder.with_suffix(".json").read_text(encoding="utf-8"))
    now = run.predict({name: np.array(column) for name, column in then["rows"].items()})
    assert now.keys() == then["predictions"].keys()
    for name, expected in then["predictions"].items():
        classes = isinstance(expected[0], str)
        assert list(now[name]) == (expected if classes else pytest.approx(expected, abs=1e-3))
