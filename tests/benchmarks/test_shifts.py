import numpy as np
import pandas as pd
import pytest

pytest.importorskip("skada")

from benchmarks.shifts.measuring import measure_spec
from benchmarks.shifts.tables import report
from benchmarks.shifts.tasks import harm_tasks

IMAGES = np.random.default_rng(0).integers(256, size=(4, 1, 2, 3), dtype=np.uint8)


@pytest.fixture
def tasks(tmp_path):
    domain = list("sstt")
    for name, label in (("classes", [0, 1, 0, 1]), ("numbers", [0.5, 1, 2, 3])):
        frame = pd.DataFrame({"a": range(4), "label": label, "domain": domain})
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    np.savez(tmp_path / "images.npz", x=IMAGES, label=[0, 1, 0, 1], domain=domain)
    (tmp_path / "notes.txt").write_text("not a task")
    return {task.name: task for task in harm_tasks(tmp_path)}


def test_a_folder_of_files_becomes_tasks(tasks):
    kinds = {name: (task.kind, task.image) for name, task in tasks.items()}
    assert kinds == {
        "classes": ("class", None),
        "images": ("class", (1, 2, 3)),
        "numbers": ("number", None),
    }
    pixels = tasks["images"].frame().drop(columns=["label", "domain"])
    assert np.array_equal(pixels, IMAGES.reshape(4, 6))
    assert measure_spec(tasks["images"], "adapt", 0) == {"scores": {}}


def test_the_report_names_each_specs_worst_case(tasks):
    scores = {
        "classes": {"linear": 90, "one": 85, "two": 91},
        "images": {"linear": 80, "two": 78},
        "numbers": {"linear": 4, "one": 6, "two": 2},
    }
    results = [{"task": name, "spec": "", "scores": own} for name, own in scores.items()]
    lines = list(report(list(tasks.values()), results))
    assert "| images | 80.0 |  | 78.0 |" in lines
    assert "| **Nothing to adapt to** (2) | 85.0 |  | 84.5 |" in lines
    assert "| Worst against linear, harm |  | -5.0 (classes) | -2.0 (images) |" in lines
    assert "| Worst against linear, harm |  | 1.50 (numbers) | 0.50 (numbers) |" in lines
    assert "| Tasks clearly worse than linear, of 2 | 0 | 1 | 0 |" in lines
