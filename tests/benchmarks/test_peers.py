"""A comparison is only fair if the peers compute what pgmuda computes."""

import pytest
import torch

from benchmarks.speed import with_pyro
from benchmarks.speed.models import trainer_of
from pgmuda.training.devices import tuned

SMALL = {"vdat": {"width": 1, "side": 16, "classes": 3}, "m2": {}, "gmdi": {"count": 4}}
DRAWS = 16


def prepared(name):
    """A trainer, a batch, and draws of pgmuda's objective on it."""
    trainer = trainer_of(name, per_domain=32, batch=8, precision="fp32", **SMALL[name])
    module, batch = trainer.module, trainer.sampler.draw()
    with torch.no_grad():
        # Many weights start at zero, where a mistake could hide.
        for parameter in module.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.1)
        trainer.refresh(torch.arange(len(trainer.store)))
        ours = [module.objective(module.terms(batch), batch.progress) for _ in range(DRAWS)]
    return trainer, batch, torch.stack(ours)


def assert_same_mean(theirs, ours):
    """The peers sample their KL terms, so only the expectations agree."""
    error = ((theirs.var() + ours.var()) / DRAWS).sqrt()
    assert (theirs.mean() - ours.mean()).abs() < 4 * error < 0.06 * ours.mean().abs()


@pytest.mark.parametrize(
    ("name", "enumeration"), [*((name, "parallel") for name in SMALL), ("vdat", "sequential")]
)
def test_pyro_has_the_same_objective(name, enumeration):
    trainer, batch, ours = prepared(name)
    objective = with_pyro.objective_of(name, trainer, enumeration)
    with tuned(trainer.device):
        assert_same_mean(torch.stack([objective(batch).detach() for _ in range(DRAWS)]), ours)


def test_the_peers_convolutions_are_the_same_functions():
    trainer, batch, _ = prepared("vdat")
    layers, module, both = with_pyro.TorchLayers(trainer), trainer.module, slice(None)
    (h, z), x, d = torch.randn(2, 2, 8, 32), batch["x"], batch["d"]
    decoded = layers.decoder("p_x_net", layers.join(h, z), both)
    torch.testing.assert_close(decoded, module.p_x_net(h, z, domain=d), atol=1e-4, rtol=0)
    raw = layers.head("q_z_net", 1, layers.encoder("q_z_net", x, both, layers.eye(2)[d]))
    encoded = layers.full(raw[..., :32], raw[..., 32:])
    torch.testing.assert_close(encoded, module.q_z_net(x, d, domain=d), atol=1e-4, rtol=0)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", ["vdat", "m2"])
def test_numpyro_has_the_same_objective(name):
    pytest.importorskip("numpyro", reason="needs the bench extra")
    import jax

    from benchmarks.speed.with_numpyro import arrays_of, objective_of

    trainer, batch, ours = prepared(name)
    objective = jax.jit(objective_of(name, bf16=False))
    given = arrays_of(trainer.module.named_parameters()), arrays_of(batch.values.items())
    theirs = [float(objective(*given, jax.random.key(seed))) for seed in range(DRAWS)]
    assert_same_mean(torch.tensor(theirs), ours)
