"""One seed of the shipped specs, against bars that the linear models or the paper set."""

import pytest

import pgmuda


def test_gmdi_beats_the_best_linear_model_on_tpt48(data_dir):
    run = pgmuda.load("gmdi").fit("tpt48", data_dir=data_dir)
    assert run.metrics["target"] < 0.7
    latitude, _ = run.indices().agreement()
    assert latitude.fitted > 0.9


@pytest.mark.parametrize(("data", "published"), [("circle", 96.9), ("dg15", 96.5)])
def test_gmdi_plus_beats_the_published_scores(data, published, data_dir):
    assert pgmuda.load("gmdi_plus").fit(data, data_dir=data_dir).metrics["target"] > published
