"""Scores, as a user reads them."""

from collections.abc import Collection, Mapping
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

MOST_DOMAINS = 64


def print_scores(metrics: Mapping[str, Any], targets: Collection[str]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for label, scores in metrics.get("labels", {"": metrics}).items():
        if scores["domains"]:
            console.print(_table(label, scores, targets, metrics.get("protocol", "")))
        for line in _signs(scores.get("signs", {})):
            console.print(line, soft_wrap=True)
    if "elbo" in metrics:
        error = f" ± {metrics['elbo_error']:.2g}" if metrics["elbo_error"] is not None else ""
        timing = f"{metrics['steps']:,} steps in {metrics['seconds']:.1f} s"
        console.print(f"ELBO per row: {metrics['elbo']:.4f}{error} ({timing})")


def _table(label: str, scores: Mapping[str, Any], targets: Collection[str], protocol: str) -> Table:
    accuracy = scores["metric"] == "accuracy"
    title = " ".join([label, "accuracy, %" if accuracy else "squared error"]).strip()
    linear = scores.get("linear", {})
    table = Table(title + f" ({protocol})" * bool(protocol), box=box.SIMPLE_HEAD)
    for column in ("model", "linear")[: 1 + bool(linear)]:
        table.add_column(column, justify="right")

    def add(name: str, ours: float | None, theirs: float | None, style: str = "") -> None:
        pair = (ours, theirs)[: 1 + bool(linear)]
        cells = ("-" if v is None else f"{v:.2f}" if accuracy else f"{v:.4g}" for v in pair)
        table.add_row(name, *cells, style=style)

    for name in sorted(scores["domains"], key=targets.__contains__)[-MOST_DOMAINS:]:
        side = "target" if name in targets else "source"
        add(f"{name} ({side})", scores["domains"][name], linear.get("domains", {}).get(name))
    table.add_section()
    for name, value in scores.get("groups", {}).items():
        add(name, value, linear.get("groups", {}).get(name))
    add("source, mean", scores["source"], linear.get("source"))
    add("target, mean", scores["target"], linear.get("target"), "bold")
    return table


def _signs(signs: Mapping[str, Any]) -> list[str]:
    lines = []
    if shares := signs.get("predicted_shares"):
        largest = sorted(shares, key=shares.get, reverse=True)[:12]
        listed = [
            f"{n} {shares[n]:.0%} ({signs['source_shares'][n]:.0%})" for n in shares if n in largest
        ]
        lines.append(f"Predicted class shares (the source's): {', '.join(listed)}")
    if "baseline_agreement" in signs:
        lines.append(f"Agreement with the linear baseline: {signs['baseline_agreement']:.0%}")
    if "baseline_correlation" in signs:
        lines.append(f"Correlation with the linear baseline: {signs['baseline_correlation']:.2f}")
    return lines
