import csv
import io
import shutil
import subprocess

import pytest

from pgmuda.analysis.comparison import Result, Task, tabulate
from pgmuda.analysis.comparison_formats import as_csv, as_latex, as_markdown
from pgmuda.analysis.published import published

FAILED = {"status": "failed", "error": "not finite"}
HOSTILE = r"=[a]|<b>*c* \input{d} 100% & $e_"


def run(target, metric="accuracy", status="finished", **more):
    return {"status": status, "metric": metric, "target": target, "source": 1, "elbo": -2, **more}


def lines(table):
    rows = [line.split("|")[1:-1] for line in as_markdown(table).splitlines() if line[:1] == "|"]
    return {row[0].strip(): [cell.strip() for cell in row[1:]] for row in rows}


@pytest.mark.parametrize(
    ("runs", "shown"),
    [
        ([run(70), run(90), run(80)], "80.00 (70.00–90.00)"),
        ([run(70), run(90), FAILED], "70.00 (70.00–90.00), 1 of 3 failed"),
        (
            [run(1, "squared_error"), run(3, "squared_error"), FAILED],
            "3.000 (1.000–3.000), 1 of 3 failed",
        ),
        ([run(90), FAILED, FAILED], "2 of 3 failed"),
        ([run(10, status="collapsed")], "10.00, 1 of 1 collapsed"),
    ],
)
def test_cells(runs, shown):
    assert lines(tabulate([Result("a", Task("data"), tuple(runs))]))["a"] == [shown]


def test_levels_the_linear_row_and_published_rows():
    levels = {"groups": {"level 1": 0.5, "level 2": 1.5, "level 3": 2.5}}
    own = run(2, "squared_error", **levels, linear=run(1, "squared_error", **levels))
    table = lines(tabulate([Result("gmdi", Task("tpt48", "tpt48:w-e"), (own,), "gmdi")]))
    assert list(table)[2:5] == ["linear, source only", "gmdi", "*gmdi (published)*"]
    assert table[""] == ["tpt48 error", "level 1", "level 2", "level 3"]
    assert table["linear, source only"] == ["1.000", "0.5000", "1.500", "2.500"]
    assert table["*gmdi (published)*"] == ["*2.087*", "*1.346*", "*2.393*", "*2.122*"]


def test_published_scores_on_other_data_are_marked():
    table = lines(tabulate([Result("a", Task("s", "svhn:mnist", ("A subset.",)), (run(1),))]))
    assert table["*joint (ceiling, published)*"] == ["*98.96, not comparable*"]
    assert table["*vdat (published)*"] == ["*did not converge*"]


@pytest.mark.parametrize(("data", "sizes"), [("tpt48:w-e", (4, 6, 32)), ("tpt48:n-s", (10, 6, 8))])
def test_published_levels_add_up(data, sizes):
    """The paper's own means are off by up to 0.1, so this catches only gross slips."""
    for total, *levels in (scores.values() for scores in published(data).scores.values()):
        mean = sum(size * level for size, level in zip(sizes, levels, strict=True)) / sum(sizes)
        assert float(mean) == pytest.approx(float(total), abs=0.1)


def test_text_stays_text():
    table = tabulate([Result(HOSTILE, Task(HOSTILE), (run(1), FAILED))])
    assert r"=\[a\]\|\<b\>\*c\* \\input{d} 100% \& \$e\_" in as_markdown(table).splitlines()[2]
    (row,) = csv.DictReader(io.StringIO(as_csv(table)))
    assert row["spec"] == row["data"] == f"'{HOSTILE}"
    assert r"\input" not in as_latex(table)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(tmp_path):
    task = Task(HOSTILE, "circle")
    table = tabulate([Result(title, task, (run(1), run(2))) for title in (HOSTILE, "[λ]")])
    body = rf"\documentclass{{article}}\begin{{document}}{as_latex(table)}\end{{document}}"
    (tmp_path / "table.tex").write_text(body, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=batchmode", "table.tex"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0
