"""Train the generated module with Pyro's own SVI, on labelled and unlabelled rows in turn."""

import pyro
import torch
from pyro.infer import SVI, Trace_ELBO, TraceEnum_ELBO

import pgmuda

pyro.set_rng_seed(0)
y, d = torch.randint(2, (400,)), torch.arange(400) % 2
x = 0.3 * torch.randn(400, 2) + torch.stack([2.0 * y - 1, 0.5 * d], dim=-1)
source, target = d == 0, d == 1

# `pgmuda compile` writes this module's source, if you would rather keep a file.
spec = "latent z : real[1]; d → z; y, z → x ~ Normal(scale = 0.3) via linear"
module = pgmuda.parse(spec).build(x=2, y=2, d=2)

adam = pyro.optim.Adam({"lr": 0.02})
labelled = SVI(module.model, module.guide, adam, Trace_ELBO())
unlabelled = SVI(module.model, module.guide, adam, TraceEnum_ELBO())  # sums over y
for _ in range(60):
    labelled.step(x=x[source], d=d[source], y=y[source])
    unlabelled.step(x=x[target], d=d[target])

predicted = module.q_y(x=x[target], d=d[target]).probs.argmax(-1)
print(f"Target accuracy: {(predicted == y[target]).float().mean():.1%}")
