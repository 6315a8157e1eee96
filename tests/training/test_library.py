"""Each model of the library trains."""

import numpy as np
import pytest

from pgmuda.api.train import train
from pgmuda.data.load import Request


@pytest.mark.parametrize("name", ["vae", "beta_vae", "vade", "gmm", "ppca"])
def test_a_density_model_beats_independent_columns(name):
    rng = np.random.default_rng(0)
    x = rng.choice([-3.0, 3.0], size=(300, 1)) * rng.normal(size=8) + 0.3 * rng.normal(
        size=(300, 8)
    )
    run = train(name, Request({"x": x}), {"steps": 250, "batch": 32, "lr": 0.02}, save=False)
    independent = -np.log(x.std(0) * np.sqrt(2 * np.pi * np.e)).sum()
    assert run.metrics["elbo"] > independent + 1


@pytest.mark.parametrize("name", ["m2", "diva", "vfae", "cvae"])
def test_a_labelled_model_learns_the_source(name):
    run = train(name, Request("moons"), {"steps": 250, "batch": 32}, save=False)
    assert run.metrics["source"] > 80
