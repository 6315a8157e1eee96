import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

OUTPUTS = ["prediction", "probability_ill", "probability_well"]


def test_the_output_is_the_input_with_predictions(predict, visits):
    scored = predict(visits)
    assert scored.drop(columns=OUTPUTS).equals(visits)
    assert np.allclose(scored.probability_ill + scored.probability_well, 1)
    assert ((scored.probability_ill > 0.5) == (scored.prediction == "ill")).all()
    assert (scored.prediction == visits.outcome).mean() > 0.85


def test_columns_are_matched_by_name_and_rows_stand_alone(predict, visits):
    expected = predict(visits).probability_ill.to_numpy()[::-7]
    other = visits[["hospital", "ward", "pulse"]][::-7].rename(columns={"pulse": " Pulse "})
    assert np.allclose(predict(other.assign(extra=1)).probability_ill, expected, atol=1e-6)


def test_a_missing_column_is_named(predict, visits):
    assert "`pulse`" in predict(visits.drop(columns="pulse"))
    assert "Add a column `hospital`" in predict(visits.drop(columns="hospital"))
    assert "data row 4 has no domain" in predict(
        visits.assign(hospital=visits.hospital.mask(visits.index == 3))
    )


def test_an_unseen_category_counts_as_blank(predict, visits):
    unseen, blank = (predict(visits.assign(ward=ward))[OUTPUTS] for ward in ("ear", ""))
    assert unseen.equals(blank)


def test_an_unseen_domain_is_refused_unless_it_stands_for_a_known_one(predict, visits):
    west = visits.assign(hospital="west")
    assert "training never saw the domain west" in predict(west)
    assert "did you mean `north`" in predict(west, "--as-domain", "nort")
    north = predict(visits.assign(hospital="north"))[OUTPUTS]
    assert predict(west, "--as-domain", "north")[OUTPUTS].equals(north)


def test_an_unseen_domain_is_fine_where_the_model_needs_none(train, predict, visits):
    Path("model.pgm").write_text("x → y\ntrain { steps = 3 }", encoding="utf-8")
    train()
    seen, unseen = (predict(visits.assign(hospital=h), run="runs/latest") for h in ("east", "west"))
    assert seen[OUTPUTS].equals(unseen[OUTPUTS])


def test_formulas_stay_text(predict, visits):
    assert (predict(visits.assign(remark="=1+1")).remark == "'=1+1").all()


def test_neither_input_nor_training_data_is_overwritten(train, cli, visits):
    train()
    visits.to_csv("new.csv", index=False)
    for name in ("new.csv", "visits.csv"):
        code, _, err = cli("predict", "runs/latest", "--data", "new.csv", "-o", name)
        assert code == 1 and "never overwritten" in err
        assert pd.read_csv(name).equals(visits)


def test_no_file_of_a_training_folder_or_of_the_run_is_overwritten(cli, here, visits):
    Path("sites").mkdir()
    for name, rows in visits.groupby("hospital"):
        rows.drop(columns="hospital").to_csv(f"sites/{name}.csv", index=False)
    cli("train", "model.pgm", "--data", "sites", "--label", "outcome", "--out", "run")
    for name in ("sites/east.csv", "run/history.csv"):
        assert (
            "never overwritten" in cli("predict", "run", "--data", "sites/north.csv", "-o", name)[2]
        )


def test_regression_comes_back_in_the_users_units(train, predict, visits):
    Path("model.pgm").write_text("x → y via linear\ntrain { steps = 80; lr = 0.1 }", "utf-8")
    visits["outcome"] = 5000 + 100 * visits.pulse + np.random.default_rng(0).normal(0, 300, 150)
    visits.to_csv("visits.csv", index=False)
    train()
    scored = predict(visits, run="runs/latest")
    assert np.abs(scored.prediction - (5000 + 100 * visits.pulse)).mean() < 120
    assert 200 < scored.spread.mean() < 450


@pytest.mark.parametrize(
    "name", ["weights.safetensors", "run.json", "metrics.json", "model.json", "history.csv"]
)
def test_a_damaged_file_is_named(predict, visits, finished, name):
    path = Path(shutil.copytree(finished, "copy"), name)
    if name == "history.csv":
        path.unlink()
    else:
        os.truncate(path, path.stat().st_size // 2)
    assert name in predict(visits, run="copy")


def test_evaluate_measures_the_runs_own_scores_again(cli, finished):
    stored = json.loads((finished / "metrics.json").read_text())
    assert json.loads(cli("evaluate", finished, "--json")[1]) == stored


def test_evaluate_agrees_with_the_predictions(cli, finished, predict, visits):
    scored = predict(visits.assign(pulse=visits.pulse + 8))
    right = 100 * (scored.prediction == scored.outcome).groupby(scored.hospital).mean()
    scores = json.loads(cli("evaluate", finished, "--data", "new.csv", "--json")[1])
    assert scores["domains"] == pytest.approx(dict(right))
    assert scores["target"] == pytest.approx(right["north"])
    assert "east (target)" in cli("evaluate", finished, "--data", "new.csv", "--target", "east")[1]


def test_evaluate_says_what_it_cannot_score(train, cli, visits):
    train()
    assert "training scores" in cli("evaluate", "runs/latest", "--data", "visits.csv")[2]
    visits.drop(columns="outcome").to_csv("new.csv", index=False)
    assert "no labels in outcome" in cli("evaluate", "runs/latest", "--data", "new.csv")[2]
    visits[1:].to_csv("visits.csv", index=False)
    assert "has changed since training" in cli("evaluate", "runs/latest")[2]
    Path("visits.csv").unlink()
    assert "visits.csv does not exist" in cli("evaluate", "runs/latest")[2]


def test_a_named_set_is_predicted_on_its_test_rows(cli, here):
    cli("train", "model.pgm", "--data", "moons")
    cli("predict", "runs/latest", "--data", "moons", "-o", "scored.csv")
    scored = pd.read_csv("scored.csv")
    right = 100 * (scored.prediction == scored.y).groupby(scored.domain).mean()
    metrics = json.loads(Path("runs/latest/metrics.json").read_text())
    assert metrics["domains"] == pytest.approx(dict(right))
