"""`python -m benchmarks.shifts FOLDER`: specs beside their peers, with nothing tuned to a task."""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from benchmarks.shifts.measuring import measure_peers, measure_spec
from benchmarks.shifts.tables import report
from benchmarks.shifts.tasks import GROUPS, Task, all_tasks


def measure(job: tuple[Task, str, int]) -> dict[str, Any]:
    """No spec stands for the peers, which draw nothing at random."""
    task, spec, seed = job
    with threadpool_limits(1):
        found = measure_spec(task, spec, seed) if spec else measure_peers(task)
    return {"task": task.name, "spec": spec, "seed": seed} | found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds tasks.json and the tables that it names")
    parser.add_argument(
        "--specs", nargs="+", default=["adapt"], help="shipped specs, files, or three-line"
    )
    parser.add_argument(
        "--harm", type=Path, help="a folder of CSV files and .npz images whose target is `t`"
    )
    parser.add_argument("--tasks", nargs="+", help="only these, by name")
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument(
        "--development", action="store_true", help="leave out the tables that are set aside"
    )
    parser.add_argument(
        "--out", type=Path, default=Path("runs/shifts.jsonl"), help="what it holds is not run again"
    )
    given = parser.parse_args()
    tasks = all_tasks(given.folder, given.groups, given.harm)
    if unknown := set(given.tasks or ()) - {task.name for task in tasks}:
        parser.error(f"these groups have no task {', '.join(sorted(unknown))}")
    tasks = [task for task in tasks if not given.tasks or task.name in given.tasks]
    tasks = [task for task in tasks if not (given.development and task.set_aside)]
    runs = [("", 0), *((spec, seed) for spec in given.specs for seed in range(given.seeds))]
    jobs = {(task.name, *run): (task, *run) for task in tasks for run in runs}
    given.out.parent.mkdir(parents=True, exist_ok=True)
    with given.out.open("a+", encoding="utf-8") as file, ProcessPoolExecutor(given.jobs) as pool:
        file.seek(0)
        done = {(one["task"], one["spec"], one["seed"]): one for one in map(json.loads, file)}
        waiting = [key for key in jobs if key not in done]
        for key, found in zip(waiting, pool.map(measure, map(jobs.get, waiting)), strict=True):
            done[key] = found
            print(json.dumps(found), file=file, flush=True)
    print(*report(tasks, [done[key] for key in jobs]), sep="\n")


if __name__ == "__main__":
    main()
