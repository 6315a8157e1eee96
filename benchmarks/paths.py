"""`gmdi_plus` on plain CSV files of many domains, beside the baselines that don't adapt.

python -m benchmarks.paths FOLDER [--tasks PATTERN ...] [--seeds N] [--set NAME=VALUE ...]
"""

import argparse
import sys
import time
import warnings
from collections.abc import Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np

import pgmuda
from benchmarks.path_tasks import Task, all_tasks
from pgmuda.training.process import own_process

SCORES = ("linear", "boosting", "gmdi_plus")


def measure(task: Task, seed: int, folder: Path, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The seed draws the table, or its turn, scales and names, as well as the weights."""
    frame, targets = task.make(np.random.default_rng(seed))
    path = folder / f"{task.name}-{seed}.csv"
    frame.to_csv(path, index=False)
    kind = "number" if frame["label"].dtype.kind == "f" else "class"
    roles: dict[str, Any] = {"label": "label", "domain": "domain", "types": {"label": kind}}
    began = time.process_time()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pgmuda.DataWarning)
        model = pgmuda.load("gmdi_plus", **settings)
        metrics = model.fit(path, **roles, target=targets, seed=seed, verbose=False).metrics
    found = {"gmdi_plus": metrics["target"], "path": metrics["path"]["kind"], "kind": kind}
    return found | metrics["baselines"] | {"seconds": time.process_time() - began}


def row(task: Task, runs: Sequence[Mapping[str, Any]]) -> str:
    """Medians, and the spec's lowest and highest."""
    is_class = runs[0]["kind"] == "class"
    shown = ("{:.1f}" if is_class else "{:.4g}").format
    *peers, own = ([run[name] for run in runs] for name in SCORES)
    cells = [
        task.name + ("" if is_class else " ↓"),
        task.group,
        ", ".join(dict.fromkeys(run["path"] for run in runs)),
        *(shown(np.median(scores)) for scores in peers),
        f"{shown(np.median(own))} ({shown(min(own))}–{shown(max(own))})",
        f"{np.median([run['seconds'] for run in runs]):.0f}",
    ]
    return f"| {' | '.join(cells)} |"


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the CSV files are written")
    parser.add_argument("--tasks", nargs="+", default=["*"], help="names or groups, with wildcards")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=VALUE")
    parser.add_argument("--data-dir", type=Path, help="holds Circle, DG-15 and DG-60")
    options = parser.parse_args(argv)
    tasks = [
        task
        for task in all_tasks(options.data_dir)
        if any(fnmatch(task.name, one) or fnmatch(task.group, one) for one in options.tasks)
    ]
    if not tasks:
        parser.error(f"no task or group is called {', '.join(options.tasks)}")
    settings = dict(pair.partition("=")[::2] for pair in options.set)
    options.folder.mkdir(parents=True, exist_ok=True)
    print(f"| Task | Group | Path | {' | '.join(SCORES)} | CPU s |\n|---|---|---|{'--:|' * 4}")
    for task in tasks:
        runs = []
        for seed in range(options.seeds):
            runs.append(measure(task, seed, options.folder, settings))
            print(task.name, seed, runs[-1], file=sys.stderr)
        print(row(task, runs), flush=True)


if __name__ == "__main__":
    own_process()
    main()
