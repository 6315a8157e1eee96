"""Whole runs of specs that hold a mixture."""

import numpy as np
import pytest
from sklearn.mixture import GaussianMixture

import pgmuda
from pgmuda.graph.mixtures import conjugate_mixtures
from pgmuda.objective.spec import parse_spec

STICKS = "latent β : sticks[6]; plate rows { input x; latent c : class[6] }\n"
STICKS += "β ~ StickBreaking(1); β → c ~ Categorical(β); c → x"
DIRICHLET = STICKS.replace("sticks", "simplex").replace("StickBreaking", "Dirichlet")
PLAIN = "latent c : class[3]; c → x"


def clustered_domains(count, seed=0, domains=30, rows=20):
    """Domain k is in cluster k % count. The first half are labelled."""
    rng, domain = np.random.default_rng(seed), np.arange(domains).repeat(rows)
    angles = 2 * np.pi * (np.arange(domains) % count) / count
    centres = 4 * np.column_stack([np.cos(angles), np.sin(angles)])
    noise = rng.normal(size=(len(domain), 2))
    x = (centres + rng.normal(0, 0.3, centres.shape))[domain] + noise
    y = np.where(domain < domains // 2, np.where(noise[:, 0] > 0, "up", "down"), None)
    return {"x": x, "y": y, "w": np.array([f"d{k:02}" for k in domain])}


@pytest.mark.parametrize("count", [1, 3, 5])
def test_gmdi_finds_the_clusters_of_domains_and_places_new_ones(count):
    run = pgmuda.load("gmdi", steps=40).fit(clustered_domains(count), label="y", domain="w")
    assert run.metrics["clusters"] == {"v": count}
    known = run.indices()
    assert (known.cluster.reshape(-1, count) == known.cluster[:count]).all()

    new = clustered_domains(count, seed=1, domains=count)
    placed = run.indices({"x": new["x"], "w": np.char.add("new ", new["w"])})
    assert placed.cluster.tolist() == known.cluster[:count].tolist()
    same = clustered_domains(count)
    again = run.indices({"x": same["x"], "w": np.char.add("again ", same["w"])})
    # Training held a tenth of each source's rows out, so only the targets' rows are the same.
    np.testing.assert_allclose(again.mean[15:], known.mean[15:], atol=0.05)


@pytest.mark.parametrize("text", [PLAIN, STICKS, DIRICHLET])
def test_a_mixture_of_rows_reaches_the_likelihood_of_em(text):
    rng, label = np.random.default_rng(0), np.arange(1200) % 4 % 3
    x = np.array([[0, 0], [5, 100], [9, 0]])[label] + rng.normal(size=(1200, 2)) * [0.5, 10]
    run = pgmuda.parse(text, steps=100).fit({"x": x})
    assert run.metrics["clusters"] == {"c": 3}
    best = GaussianMixture(3, covariance_type="diag", random_state=0).fit(x).score(x)
    assert best - 0.04 < run.metrics["elbo"] < best + 0.005


@pytest.mark.parametrize(
    ("text", "setting", "found"),
    [
        (PLAIN, "auto", ["c"]),
        (PLAIN, "gradient", []),
        ("latent c : class[3]; c → z → x", "auto", []),
        ("latent c : class[3]; c → z → x", "conjugate", ["c"]),
        (PLAIN + "; c → y", "conjugate", []),
        (PLAIN + " via mlp(4)", "conjugate", []),
        (PLAIN + " ~ Normal(scale = 1)", "conjugate", []),
        (PLAIN + "; c ~ Uniform", "conjugate", []),
    ],
)
def test_which_mixtures_are_conjugate(text, setting, found):
    assert [m.name for m in conjugate_mixtures(parse_spec(text).model, setting)] == found
