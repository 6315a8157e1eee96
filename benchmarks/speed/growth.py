"""How time and memory grow with the rows and the domains."""

import resource
import sys

import torch

from benchmarks.speed.models import trainer_of
from benchmarks.speed.timing import elapsed, median_seconds
from pgmuda.runtime import Pool, Real
from pgmuda.training.devices import tuned


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def time_epoch(domains: int, per_domain: int, steps: int) -> tuple[float, int]:
    """GMDI's seconds for as many rows as the data has, and its peak bytes beyond the imports."""
    imports = peak_bytes()
    trainer = trainer_of("gmdi", per_domain=per_domain, count=domains, refresh=steps)
    with tuned(trainer.device, trainer.threads):
        trainer.step()
        # These include one refresh of the pooled summaries.
        seconds = elapsed(lambda: [trainer.step() for _ in range(steps)])
    drawn = steps * sum(trainer.sampler.taken) * trainer.sampler.per_block
    return seconds * len(trainer.store) / drawn, peak_bytes() - imports


def time_distances(domains: int, budget: float) -> float:
    """All transport distances between domains of 100 rows of 8 features, and their embedding."""
    pool = Pool([Real(8)], "transport", groups=domains)
    group = torch.arange(domains).repeat(100)
    rows = torch.randn(len(group), 8, generator=torch.Generator().manual_seed(0))
    return median_seconds(lambda: pool.refresh([rows], group), budget)
