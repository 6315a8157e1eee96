"""One seed of the shipped specs, against bars that the linear models or the paper set."""

import pytest

import pgmuda
from benchmarks.path_tasks import all_tasks
from benchmarks.paths import measure


def test_gmdi_beats_the_best_linear_model_on_tpt48(data_dir):
    run = pgmuda.load("gmdi").fit("tpt48", data_dir=data_dir)
    assert run.metrics["target"] < 0.7
    latitude, _ = run.indices().agreement()
    assert latitude.fitted > 0.9


@pytest.mark.parametrize(
    ("name", "path", "published"), [("circle", "touching", 96.9), ("dg15", "separate", 96.5)]
)
def test_gmdi_plus_beats_the_published_scores_on_a_disguised_file(
    name, path, published, data_dir, tmp_path
):
    task = next(task for task in all_tasks(data_dir) if task.name == f"{name}-all-three")
    found = measure(task, 0, tmp_path, {})
    assert found["path"] == path and found["gmdi_plus"] > published
