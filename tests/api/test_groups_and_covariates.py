"""Specs with covariates, group plates and free guides, on a user's table."""

import numpy as np
import pytest

from pgmuda.analysis.prediction import estimate
from pgmuda.api.train import Observer, train
from pgmuda.data.load import Request
from pgmuda.errors import DataError
from pgmuda.syntax.source import Source


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    site, age, x = np.arange(120) % 4, rng.normal(50, 10, 120), rng.normal(size=120)
    return {"site": np.array(list("abcd"))[site], "age": age, "x": x, "y": x + age}


def fit(text, table, observer=None, **request):
    request = Request(table, domain="site", **request)
    return train(Source("mine", text), request, {"steps": 2}, save=False, observer=observer)


def test_the_baseline_reads_the_covariates_that_the_model_does(table):
    run = fit("observed age; age, x → y", table, target="d")
    assert run.metrics["baselines"]["linear"] < 0.1


def test_a_group_s_variable_must_be_constant_within_each_group(table):
    text = "plate sites by site { observed age; plate rows { input x; label y } }; age, x → y"
    with pytest.raises(DataError, match=r"`age` .* differs between the rows of a"):
        fit(text, table)
    assert fit(text, table | {"age": np.arange(120) % 4 + 0.5}).metrics["status"] == "finished"


def test_a_guide_that_cannot_predict_is_refused_before_training(table):
    class Untrained(Observer):
        def started(self, trainer, folder):
            pytest.fail("training started")

    with pytest.raises(DataError, match="free parameters for each training row"):
        fit("z → x; z → y; q { z ~ Normal }", table, Untrained())


def test_a_guide_that_always_had_labels_to_pool_says_nothing_of_a_new_group(table):
    text = "plate sites by site { latent a : real; plate rows { input x; label y } }; a, x → y"
    fresh = table | {"site": np.full(120, "new")}
    with pytest.raises(DataError, match="never met a domain without"):
        fit(text, table).predict(fresh)
    assert len(fit(text, table, target="d").predict(fresh)["prediction"]) == 120


def test_a_label_that_the_spec_has_no_use_for_is_noted(table):
    summary = fit("z → x", table, label="y").loaded.summary
    assert any("the spec has no label" in line for line in summary)


def test_a_free_guide_s_means_can_be_read_back(table):
    text = """plate sites by site { latent a : real[2]; plate rows { input x } }
    a → x; latent μ : real; μ → a; q { a ~ Normal }"""
    run = fit(text, table)
    found = estimate(run.trained, run.loaded.train, method="infer")
    assert found["μ"].mean.shape == (120, 1)


def test_measurements_are_not_taken_for_classes(table):
    with pytest.raises(DataError, match=r"makes `y` a class, but `y` holds \d+ numbers"):
        fit("y ~ Uniform; y → x", table)


def test_half_given_labels_are_noted(table):
    table["age"][::2] = np.nan
    summary = fit("x → y", table, label=["y", "age"]).loaded.summary
    assert any("only some of y, age count as unlabelled" in line for line in summary)
