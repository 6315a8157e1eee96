"""Where the evidence is known, the trained bound is below it and tight."""

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.special import logsumexp

from pgmuda.analysis import evidence as evidence_module
from pgmuda.api.train import train
from pgmuda.data.load import Request
from pgmuda.syntax.source import Source


def fit(text, columns, steps, **request):
    overrides = {"steps": steps, "lr": 0.03}
    run = train(Source("known", text), Request(columns, **request), overrides, save=False)
    return run, run.metrics["elbo"], run.metrics["elbo_error"]


def assert_tight(bound, error, evidence, gap):
    assert evidence - gap < bound < evidence + 3 * error + 1e-4


def test_linear_gaussian():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 2)) @ rng.normal(size=(2, 5)) + 0.5 * rng.normal(size=(600, 5)) + 1
    text = """latent z : real[2]
    z → x ~ Normal(scale = 0.5) via linear
    q { x → z ~ MultivariateNormal via linear }"""
    _, bound, error = fit(text, {f"x{i}": column for i, column in enumerate(x.T)}, 700)
    # The maximum of Tipping and Bishop (1999), for a known noise.
    values, vectors = np.linalg.eigh(np.cov(x.T, bias=True))
    best = (vectors * np.r_[[0.25] * 3, values[3:]]) @ vectors.T
    assert_tight(bound, error, stats.multivariate_normal(x.mean(0), best).logpdf(x).mean(), 0.04)


def test_gaussian_mixture_in_the_data_s_own_units():
    rng = np.random.default_rng(1)
    x = np.r_[rng.normal(1000, 20, 400), rng.normal(1200, 40, 200)]
    run, bound, error = fit("latent c : class[2]; c → x", {"size": x}, 400)
    with torch.no_grad():
        module = run.trained.module
        weights, parts = module.p_c().logits.numpy(), module.p_x(torch.arange(2)).base_dist
    means = run.trained.manifest.codec.decode("x", parts.loc.numpy())
    scales = run.trained.manifest.codec.decode_spread("x", parts.scale.numpy())
    evidence = logsumexp(weights[:, None] + stats.norm(means, scales).logpdf(x), 0).mean()
    assert_tight(bound, error, evidence, 1e-3)
    truth = np.log(2 / 3 * stats.norm(1000, 20).pdf(x) + stats.norm(1200, 40).pdf(x) / 3).mean()
    assert bound > truth - 0.01


def test_two_level_hierarchy_in_minibatches_of_unequal_groups():
    rng = np.random.default_rng(2)
    sizes = rng.integers(2, 30, 12)
    group = np.repeat(np.arange(12), sizes)
    x = 1.5 + rng.normal(size=12)[group] + 0.7 * rng.normal(size=len(group))
    text = """latent μ : real[1]
    plate groups by w { latent θ : real[1]; plate rows { input x } }
    μ ~ Normal(0, 2)
    μ → θ ~ Normal(μ, 1)
    θ → x ~ Normal(θ, 0.7)
    train { batch = 6; groups = 8 }"""
    _, bound, error = fit(text, {"value": x, "site": group}, 1200, domain="site")
    covariance = 4 + (group[:, None] == group) + 0.49 * np.eye(len(x))
    assert_tight(bound, error, stats.multivariate_normal(cov=covariance).logpdf(x) / len(x), 0.02)


def test_a_global_weight_is_paid_for_in_full_when_some_rows_lack_labels():
    rng = np.random.default_rng(3)
    x = rng.normal(size=(40, 1))
    y = 2 * x[:, 0] + 0.5 * rng.normal(size=40)
    text = """latent β : real[1]
    plate rows { input x; label y : real }
    β, x → y ~ Normal(sum(β * x), 0.5)"""
    columns = {"x": x[:, 0], "y": np.where(np.arange(40) < 8, y, np.nan)}
    _, bound, error = fit(text, columns, 600, label=("y",), holdout=0)
    evidence = stats.multivariate_normal(cov=x[:8] @ x[:8].T + 0.25 * np.eye(8)).logpdf(y[:8])
    assert_tight(bound, error, evidence / 40, 0.02)


def test_a_global_latent_s_noise_is_averaged_and_counted():
    y = np.array([-1.0, 2, 2.5, 7])
    text = "latent μ : real[1]; plate rows { observed y }\nμ ~ Normal(0, 2)\nμ → y ~ Normal(μ, 1)"
    _, bound, error = fit(text, {"y": y}, 600)
    evidence = stats.multivariate_normal(cov=4 + np.eye(4)).logpdf(y) / 4
    assert 0 < error < 0.02
    assert_tight(bound, error, evidence, 3 * error + 0.005)


@pytest.mark.parametrize(
    "text",
    [
        "latent a, b : real[1]; plate rows { observed y }; a → b; b → y ~ Normal(b, 1)",
        "latent a : binary[2]; plate rows { observed y }; a → y ~ Normal(sum(a), 1)",
        "latent a : class[120]; plate rows { observed y }; a → y; train { estimator = sample }",
        "plate g by d { latent a : real[1]; plate rows { observed y } }; a → y ~ Normal(a, 1)",
    ],
)
def test_the_error_is_the_spread_of_the_bound_over_seeds(text, monkeypatch):
    columns = {"y": np.arange(12.0) / 3} | ({"d": np.arange(12) % 3} if "by d" in text else {})
    run, _, error = fit(text, columns, 30, domain="d" if "by d" in text else None)
    bounds = []
    for seed in range(12):
        monkeypatch.setattr(evidence_module, "SEED", seed)
        bounds.append(evidence_module.plain_bound(run.trained, run.dataset().train)[0])
    assert error / 2 < np.std(bounds, ddof=1) < error * 2
