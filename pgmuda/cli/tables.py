"""Scores in the terminal."""

from collections.abc import Collection

from rich import box
from rich.table import Table

from pgmuda.analysis.readout import (
    Metrics,
    ScoreTable,
    bound_line,
    by_label,
    score_table,
    sign_lines,
)
from pgmuda.terminal import plain_console

MOST_DOMAINS = 64


def print_scores(metrics: Metrics, targets: Collection[str]) -> None:
    console = plain_console()
    for label, scores in by_label(metrics).items():
        if scores["domains"]:
            console.print(_table(score_table(label, scores, targets, metrics.get("protocol", ""))))
        for line in sign_lines(scores):
            console.print(line, soft_wrap=True)
    for name, count in metrics.get("clusters", {}).items():
        console.print(f"Clusters of {name} in use: {count}")
    if "elbo" in metrics:
        console.print(bound_line(metrics))


def _table(scores: ScoreTable) -> Table:
    table = Table(scores.headings[0], box=box.SIMPLE_HEAD)
    for heading in scores.headings[1:]:
        table.add_column(heading, justify="right")
    if (left_out := len(scores.domains) - MOST_DOMAINS) > 0:
        table.add_row(f"({left_out:,} more domains)")
    for row in scores.domains[-MOST_DOMAINS:]:
        table.add_row(*row)
    table.add_section()
    for row in scores.means:
        table.add_row(*row, style="bold" if row is scores.means[-1] else "")
    return table
