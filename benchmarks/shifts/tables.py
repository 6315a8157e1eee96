"""The figures as Markdown: each real task, then the means of each group."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import geometric_mean, mean, median
from typing import Any

from benchmarks.shifts.tasks import Task

HARMED_POINTS, HARMED_RATIO = 3, 1.1
Results = Sequence[dict[str, Any]]


def report(tasks: Sequence[Task], results: Results) -> Iterator[str]:
    seeds: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        for method, score in result["scores"].items():
            seeds[result["task"]][method].append(score)
    for kind, title in (("class", "Accuracy, %"), ("number", "Squared error over linear's")):
        if own := [task for task in tasks if task.kind == kind]:
            scores = {task.name: _comparable(kind, seeds[task.name]) for task in own}
            yield from _table(title, kind, own, scores)
    yield from _further(results)


def _comparable(kind: str, scores: dict[str, list[float]]) -> dict[str, list[float]]:
    unit = scores["linear"][0] if kind == "number" else 1
    return {method: [score / unit for score in own] for method, own in scores.items()}


def _table(
    title: str, kind: str, tasks: Sequence[Task], scores: dict[str, dict[str, list[float]]]
) -> Iterator[str]:
    methods = list(scores[tasks[0].name])
    digits, average = (1, mean) if kind == "class" else (2, geometric_mean)

    def cell(seeds: list[float]) -> str:
        low, middle, high = (f"{pick(seeds):.{digits}f}" for pick in (min, median, max))
        return middle + f" ({low} to {high})" * (low != high)

    def is_harmed(task: Task, method: str) -> bool:
        own, linear = median(scores[task.name][method]), scores[task.name]["linear"][0]
        return own < linear - HARMED_POINTS if kind == "class" else own > HARMED_RATIO

    def means(name: str, chosen: list[Task]) -> Iterator[str]:
        if chosen:
            values = (average(median(scores[t.name][m]) for t in chosen) for m in methods)
            yield _row(f"**{name}** ({len(chosen)})", (f"{one:.{digits}f}" for one in values))

    yield _row(title, methods)
    yield "|---|" + "--:|" * len(methods)
    real = [task for task in tasks if task.group == "real"]
    for task in real:
        yield _row(task.name + " †" * task.set_aside, (cell(scores[task.name][m]) for m in methods))
    yield from means("All of those", real)
    for set_aside, suffix in ((False, "in development"), (True, "set aside")):
        for group in dict.fromkeys(task.group for task in tasks):
            chosen = [task for task in tasks if (task.group, task.set_aside) == (group, set_aside)]
            yield from means(f"{group.capitalize()}, {suffix}", chosen)
    harmed = (str(sum(is_harmed(task, method) for task in tasks)) for method in methods)
    yield _row(f"Tasks clearly worse than linear, of {len(tasks)}", harmed)
    yield ""


def _further(results: Results) -> Iterator[str]:
    for spec in dict.fromkeys(result["spec"] for result in results if result["spec"]):
        runs = [result for result in results if result["spec"] == spec]
        seconds = [run["seconds"] for run in runs]
        yield f"{spec}: median {median(seconds):.1f} CPU seconds a run, at most {max(seconds):.0f}."
        if errors := [run["calibration"] for run in runs if "calibration" in run]:
            share = mean(own <= min(baselines) for own, *baselines in errors)
            yield f"  Calibration error no worse than both baselines' in {share:.0%} of runs."
        if held := [run["shares held"] for run in runs if run.get("shares held") is not None]:
            yield f"  The ranges of class shares hold the truth in {mean(held):.0%} of cases."
        if covered := [run["coverage"] for run in runs if run.get("coverage") is not None]:
            yield f"  95% intervals cover {mean(covered):.1f}% of held-out source rows."


def _row(name: str, cells: Iterable[str]) -> str:
    return f"| {' | '.join([name, *cells])} |"
