import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

from benchmarks import paths
from benchmarks.path_tasks import all_tasks


def test_turning_keeps_distances_and_renaming_keeps_the_sources(data_dir):
    tasks = {task.name: task for task in all_tasks(data_dir)}
    plain, turned, renamed = (
        tasks[f"dg15-{variant}"].make(np.random.default_rng(0))
        for variant in ("plain", "turned", "renamed")
    )
    before, after = (table.frame[["c0", "c1"]][:50].to_numpy() for table in (plain, turned))
    assert not np.allclose(before, after) and np.allclose(pdist(before), pdist(after))
    assert renamed.targets != plain.targets
    kept = [sorted(frame["c0"][~frame["domain"].isin(names)]) for frame, names in (plain, renamed)]
    assert kept[0] == kept[1]


def test_it_writes_the_files_and_prints_a_row_for_each_task(tmp_path, capsys):
    paths.main([str(tmp_path), "--tasks", "wheel-3-*", "--seeds", "1", "--set", "steps=2"])
    _, _, row = capsys.readouterr().out.splitlines()
    assert row.startswith("| wheel-3-classes | development | separate |")
    assert pd.read_csv(tmp_path / "wheel-3-classes-0.csv").shape == (2000, 4)
