"""`metrics.json` as a reader wants it, for the terminal and the report alike."""

from collections.abc import Collection, Mapping
from typing import Any

from attrs import frozen

Metrics = Mapping[str, Any]
COMMON, VANISHED = 0.02, 0.05
"""A lost class has the first share of the source, and under the second of that in the target."""


@frozen
class ScoreTable:
    """Each row is a name, then a cell for each heading after the first."""

    headings: list[str]
    domains: list[list[str]]
    """Sources first."""
    means: list[list[str]]
    """The target's last."""


def by_label(metrics: Metrics) -> Mapping[str, Metrics]:
    """A sole label has no name."""
    return metrics.get("labels", {"": metrics})


def score_table(label: str, scores: Metrics, targets: Collection[str], protocol: str) -> ScoreTable:
    accuracy = scores["metric"] == "accuracy"
    title = f"{label} {'accuracy, %' if accuracy else 'squared error'}".strip()
    beside = {"linear": "linear", "given_other_labels": "model, given other labels"}
    columns = {"model": scores} | {name: scores[k] for k, name in beside.items() if scores.get(k)}

    def row(title: str, key: str, name: str | None = None) -> list[str]:
        values = (
            c.get(key) if name is None else c.get(key, {}).get(name) for c in columns.values()
        )
        return [
            title,
            *("-" if v is None else f"{v:{'.2f' if accuracy else '.4g'}}" for v in values),
        ]

    return ScoreTable(
        [title + f" ({protocol})" * bool(protocol), *columns],
        [
            row(f"{name} ({'target' if name in targets else 'source'})", "domains", name)
            for name in sorted(scores["domains"], key=targets.__contains__)
        ],
        [
            *(row(name, "groups", name) for name in scores.get("groups", {})),
            row("source, mean", "source"),
            row("target, mean", "target"),
        ],
    )


def sign_lines(scores: Metrics) -> list[str]:
    signs, lines = scores.get("signs", {}), []
    if shares := signs.get("predicted_shares"):
        largest = sorted(shares, key=shares.get, reverse=True)[:12]
        listed = [
            f"{n}: {shares[n]:.0%} ({signs['source_shares'][n]:.0%})"
            for n in shares
            if n in largest
        ]
        lines.append(f"Predicted class shares (the source's): {', '.join(listed)}")
        source = signs["source_shares"]
        if lost := [n for n in shares if source[n] >= COMMON and shares[n] < source[n] * VANISHED]:
            lines.append(
                f"Almost never predicted: {', '.join(lost)}. Unless the target lacks such rows, "
                "another class has taken them; try another seed, or a `balance` term that lasts."
            )
    if "baseline_agreement" in signs:
        lines.append(f"Agreement with the linear baseline: {signs['baseline_agreement']:.0%}")
    if "baseline_correlation" in signs:
        lines.append(f"Correlation with the linear baseline: {signs['baseline_correlation']:.2f}")
    return lines


def bound_line(metrics: Metrics) -> str:
    error = f" ± {metrics['elbo_error']:.2g}" if metrics["elbo_error"] is not None else ""
    timing = f"{metrics['steps']:,} steps in {metrics['seconds']:.1f} s"
    return f"ELBO per row: {metrics['elbo']:.4f}{error} ({timing})"
