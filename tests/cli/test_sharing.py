"""Reports and tables are shared, so they hold no rare cell and no full path."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

DATA = ("--label", "outcome", "--domain", "hospital", "--target", "north")


def test_a_report_singles_no_row_out(cli, train, here, visits):
    visits = pd.concat([visits, visits], ignore_index=True)
    visits["doctor"] = [f"Secret{row // 9}" for row in range(len(visits))]
    visits["fee"] = np.nan
    visits.loc[[0, 2, 5], "fee"] = 7771, 7772, 7773
    visits.loc[[1, 3], "outcome"] = "Secret remark", "Secret aside"
    visits.loc[4, "ward"] = "SecretWard"
    visits.to_csv("visits.csv", index=False)
    assert train("--type", "doctor=class", data=here / "visits.csv")[0] == 0
    for more in ((), ("--data", here / "visits.csv")):
        assert cli("report", here / "runs/latest", *more)[0] == 0
        page = Path("runs/latest/report.html").read_text("utf-8")
        assert "Secret" not in page and ">777" not in page and here.name not in page
        assert "rare class 1" in page and ">well<" in page
    assert "ward = heart" in page


def test_a_report_drops_the_path_in_an_old_cure(cli, here, finished):
    path = shutil.copytree(finished, here / "run") / "metrics.json"
    cure = "The last good checkpoint, of step 5, is the run /home/Ann Lee/runs/a/last-good."
    metrics = json.loads(path.read_text("utf-8")) | {"status": "collapsed", "cure": cure}
    path.write_text(json.dumps(metrics))
    cli("report", "run")
    assert "of step 5, is the run last-good." in Path("run/report.html").read_text("utf-8")


def test_a_comparison_names_no_folder_and_quotes_no_cell(cli, here, visits):
    for folder in ("old", "new"):
        Path(folder).mkdir()
        visits.to_csv(f"{folder}/visits.csv", index=False)
    Path("counts.pgm").write_text("observed pulse : count\nx, pulse -> y")
    data = [part for f in ("old", "new") for part in ("--data", here / f / "visits.csv")]
    visits.assign(pulse=visits.pulse.round()).to_csv("old/visits.csv", index=False)
    specs = (here / "model.pgm", here / "counts.pgm@steps=2", f"{here}/model.pgm@lr=1")
    for format_ in ("markdown", "latex", "csv"):
        options = ("--seeds", 1, "--out", here / "runs", "--format", format_)
        code, table, told = cli("compare", *specs, *data, *DATA, *options)
        assert code == 0 and "new/visits.csv" in table and "n/a" in table
        assert here.name not in table.replace("\\", "")
        assert "data row" in told and "data row" not in table
