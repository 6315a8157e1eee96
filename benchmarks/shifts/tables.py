"""The figures as Markdown: single tasks, then the means and worst cases of each group."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import geometric_mean, mean, median
from typing import Any

from benchmarks.shifts.tasks import Task

HARMED_POINTS, HARMED_RATIO = 3, 1.1
Results = Sequence[dict[str, Any]]
Scores = dict[str, dict[str, list[float]]]
"""By task and method, for each seed."""


def report(tasks: Sequence[Task], results: Results) -> Iterator[str]:
    seeds: Scores = defaultdict(lambda: defaultdict(list))
    for result in results:
        for method, score in result["scores"].items():
            seeds[result["task"]][method].append(score)
    for kind, title in (("class", "Accuracy, %"), ("number", "Squared error over linear's")):
        if own := [task for task in tasks if task.kind == kind]:
            scores = {task.name: _comparable(kind, seeds[task.name]) for task in own}
            yield from _table(title, kind, own, scores)
    scored = [result for result in results if result["scores"]]
    yield from _further(scored)
    if aside := {task.name for task in tasks if task.set_aside}:
        yield "On the tables that are set aside:"
        yield from _further([result for result in scored if result["task"] in aside])


def _comparable(kind: str, scores: dict[str, list[float]]) -> dict[str, list[float]]:
    unit = scores["linear"][0] if kind == "number" else 1
    return {method: [score / unit for score in own] for method, own in scores.items()}


def _table(title: str, kind: str, tasks: Sequence[Task], scores: Scores) -> Iterator[str]:
    methods = list(dict.fromkeys(method for own in scores.values() for method in own))
    digits, average = (1, mean) if kind == "class" else (2, geometric_mean)

    def cell(seeds: list[float] | None) -> str:
        if not seeds:
            return ""
        low, middle, high = (f"{pick(seeds):.{digits}f}" for pick in (min, median, max))
        return middle + f" ({low} to {high})" * (low != high)

    def against_linear(method: str, chosen: Sequence[Task]) -> dict[str, float]:
        """By task: the points lost to linear, or the ratio of the errors. Higher is worse."""
        own = {t.name: median(scores[t.name][method]) for t in chosen if method in scores[t.name]}
        return {n: scores[n]["linear"][0] - own[n] for n in own} if kind == "class" else own

    def mean_cell(method: str, chosen: Sequence[Task]) -> str:
        """Empty unless the method ran on them all, since the mean would not compare."""
        if any(method not in scores[task.name] for task in chosen):
            return ""
        return cell([average(median(scores[task.name][method]) for task in chosen)])

    def worst_cell(method: str, chosen: Sequence[Task]) -> str:
        losses = against_linear(method, chosen)
        if method == "linear" or not losses:
            return ""
        name = max(losses, key=losses.__getitem__)
        return (
            f"{-losses[name]:+.1f} ({name})" if kind == "class" else f"{losses[name]:.2f} ({name})"
        )

    def means(name: str, chosen: Sequence[Task]) -> Iterator[str]:
        if chosen:
            yield _row(f"**{name}** ({len(chosen)})", (mean_cell(m, chosen) for m in methods))

    yield _row(title, methods)
    yield "|---|" + "--:|" * len(methods)
    groups = {task.group: [one for one in tasks if one.group == task.group] for task in tasks}
    for group, total in (("real", "All of those"), ("harm", "Nothing to adapt to")):
        for task in groups.get(group, []):
            yield _row(task.name, (cell(scores[task.name].get(method)) for method in methods))
        yield from means(total, groups.get(group, []))
    for set_aside, suffix in ((False, "in development"), (True, "set aside")):
        for group, members in groups.items():
            chosen = [task for task in members if task.set_aside == set_aside]
            if group not in ("real", "harm"):
                yield from means(f"{group.capitalize()}, {suffix}", chosen)
    for group, members in groups.items():
        yield _row(f"Worst against linear, {group}", (worst_cell(m, members) for m in methods))
    limit = HARMED_POINTS if kind == "class" else HARMED_RATIO
    harmed = (sum(loss > limit for loss in against_linear(m, tasks).values()) for m in methods)
    yield _row(f"Tasks clearly worse than linear, of {len(tasks)}", map(str, harmed))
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
        for name, kind in (("accuracy", True), ("squared error", False)):
            own = (run for run in runs if ("calibration" in run) == kind)
            if expected := [one for run in own for one in run["expected"]]:
                share = mean(one["low"] <= one["true"] <= one["high"] for one in expected)
                yield f"  The range of the expected {name} holds the truth in {share:.0%} of cases."
        if covered := [run["coverage"] for run in runs if run.get("coverage") is not None]:
            yield f"  95% intervals cover {mean(covered):.1f}% of held-out source rows."


def _row(name: str, cells: Iterable[str]) -> str:
    return f"| {' | '.join([name, *cells])} |"
