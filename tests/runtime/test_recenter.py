from types import SimpleNamespace

import pytest
import torch

from pgmuda import runtime as rt


class Survey(SimpleNamespace):
    def __getitem__(self, name):
        return self.rows


def survey(*domains):
    group = torch.cat([torch.full((len(rows),), at) for at, rows in enumerate(domains)])
    return Survey(rows=torch.cat(domains), group=group, target=group > 0, progress=0)


def correlated(rows=4000):
    torch.manual_seed(0)
    x = torch.randn(rows, 3) @ torch.randn(3, 12) + 0.3 * torch.randn(rows, 12)
    return x / x.std(0)


def recentered(source, target):
    module = rt.Recenter("x", source.shape[1], domains=2)
    module.review(survey(source, target))
    torch.testing.assert_close(module(source, torch.zeros(len(source)).long()), source)
    return module, module(target, torch.ones(len(target)).long()).detach()


def test_an_instrument_s_offset_and_scale_are_taken_out():
    source, clean = correlated().chunk(2)
    measured = clean * (0.3 * torch.randn(12)).exp() + torch.randn(12)
    assert (recentered(source, measured)[1] - clean).square().mean() < 0.05


@pytest.mark.parametrize("make", [correlated, lambda: correlated().normal_()])
def test_a_selected_population_is_left_alone(make):
    x = make()
    source, target = x[(x[:, 0] + torch.randn(len(x))).argsort()].chunk(2)
    shift = (target.mean(0) - source.mean(0)).norm()
    assert (recentered(source, target)[1] - target).mean(0).norm() < 0.15 * shift


def test_an_unseen_domain_is_treated_as_if_it_had_been_a_target():
    source, target = correlated().chunk(2)
    target = target + torch.randn(12)
    module, expected = recentered(source, target)
    module.extend(Survey(rows=target, group=torch.full((len(target),), 2)))
    torch.testing.assert_close(module(target, torch.full((len(target),), 2)), expected)


def test_the_weights_prior_spares_the_linear_path():
    network = rt.Network(rt.MLP(4, skip=True), inputs=[rt.Real(3)], outputs=[rt.Real(2)])
    for parameter in network.parameters():
        torch.nn.init.ones_(parameter)
    assert rt.log_prior(network, 10).item() == pytest.approx(-(10 * (12 + 8) + 6) / 2)
