"""The estimators for discrete variables, against the exact sum."""

import itertools

import pytest
import torch

from pgmuda import runtime as rt
from pgmuda.graph.schema import Schema, Type
from pgmuda.objective.spec import parse_spec
from tests.tiny import Tiny

pytestmark = pytest.mark.usefixtures("doubles")

SCHEMA = Schema(types={"x": Type("real", (2,)), "y": Type("class", (4,)), "d": Type("class", (2,))})


def assert_unbiased(draws, exact):
    error = draws.std(0) / len(draws) ** 0.5
    assert ((draws.mean(0) - exact).abs() <= 4.5 * error + 1e-9).all()
    assert error.max() > 0


@pytest.mark.parametrize("labelled", [False, True])
def test_sum_and_sample_is_unbiased_in_value_and_gradient(labelled):
    torch.manual_seed(0)
    copies, scores = 20_000, torch.randn(6) * 3
    logits = torch.randn(6).repeat(1, copies, 1).requires_grad_()
    label = (torch.full((1, copies), 2), torch.tensor([[True]])) if labelled else ()
    value, weight = rt.sum_and_sample(rt.Categorical(logits=logits), *label, dim=-3)
    estimates = rt.expect(scores[value], weight, dim=-3).flatten()
    (gradients,) = torch.autograd.grad(estimates.sum(), logits)

    chances = logits[0, 0].softmax(0).detach()
    mean = chances @ scores
    assert_unbiased(estimates.detach(), mean)
    assert_unbiased(gradients[0], chances * (scores - mean))
    assert (value[0] == (2 if labelled else chances.argmax())).all()


def test_sum_and_sample_stays_finite_when_the_guide_is_certain():
    logits = torch.tensor([[[500.0, -500.0, 0.0]]], requires_grad=True)
    _, weight = rt.sum_and_sample(rt.Categorical(logits=logits), dim=-3)
    assert weight.flatten().tolist() == pytest.approx([1, 0])
    assert torch.autograd.grad(weight[1].sum(), logits)[0].isfinite().all()


def test_a_whole_sampled_objective_is_unbiased():
    # With only classes unobserved, the exact objective has no noise of its own.
    text = """latent c : class[3]; y → c; y, c, d → x
    q { x → y via linear; x, y → c via linear }
    maximize { elbo(source); elbo(source, hide = y); elbo(target) }"""
    exact = Tiny.of(parse_spec(text, SCHEMA), jitter=0.5)
    sampled = Tiny.of(parse_spec(text, SCHEMA, {"estimator": "sample"}), jitter=0.5)
    draws = torch.stack([sampled.with_gradient(sampled.objective()) for _ in range(400)])
    assert_unbiased(draws, exact.with_gradient(exact.objective()))


def test_a_binary_latent_s_estimate_is_unbiased():
    text = "latent b : binary[2]; b → x ~ Normal(scale = 1) via linear; q { x → b via linear }"
    tiny = Tiny.of(parse_spec(text, SCHEMA), jitter=0.5)
    module, x = tiny.module, tiny.batch["x"]
    every = torch.tensor(list(itertools.product([0.0, 1.0], repeat=2))).view(4, 1, 1, 2)
    log_q = module.q_b(x).log_prob(every)
    joint = module.p_b().log_prob(every) + module.p_x(every).log_prob(x)
    exact = tiny.with_gradient((log_q.exp() * (joint - log_q)).sum(0).mean())
    assert_unbiased(torch.stack([tiny.with_gradient(tiny.objective()) for _ in range(400)]), exact)


def test_gumbel_draws_give_the_exact_value_on_average_and_reach_the_predictor():
    text = "y → x; q { x → y via linear }; maximize { elbo }"
    exact = Tiny.of(parse_spec(text, SCHEMA), jitter=0.5)
    relaxed = Tiny.of(parse_spec(text, SCHEMA, {"estimator": "gumbel"}), jitter=0.5)
    draws = torch.stack([relaxed.objective().detach() for _ in range(300)])
    assert_unbiased(draws, exact.objective().detach())
    fit = relaxed.module.terms(relaxed.batch)["elbo: loglik(x)"]
    gradients = torch.autograd.grad(fit, list(relaxed.module.q_y_net.parameters()))
    assert all(gradient.abs().max() > 0 for gradient in gradients)
