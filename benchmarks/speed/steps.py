"""Times one contender's training step: the batch, both passes, clipping and the update."""

import platform
from typing import Any

import torch

from benchmarks.speed import with_pyro
from benchmarks.speed.models import trainer_of
from benchmarks.speed.timing import median_seconds
from pgmuda.training.devices import tuned

NEVER = 1_000_000


def hardware() -> dict[str, Any]:
    name = getattr(torch.cpu, "get_capabilities", dict)().get("cpu_name", platform.machine())
    return {
        "cpu": f"{name}, {torch.get_num_threads()} threads",
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        "torch": str(torch.__version__),
    }


def time_step(
    contender: str, name: str, device: str, budget: float, **settings: Any
) -> tuple[float, int]:
    """Seconds, and the GPU's peak bytes. Pooled summaries are refreshed once, beforehand."""
    trainer = trainer_of(name, device, refresh=NEVER, **settings)
    wait = torch.cuda.synchronize if device == "cuda" else torch.cpu.synchronize
    if contender == "numpyro":
        from benchmarks.speed.with_numpyro import Stepper

        stepper = Stepper(name, trainer)
        return median_seconds(stepper, budget, stepper.wait), 0
    if contender == "pgmuda":
        step, choices = trainer.step, [trainer.threads]
    else:
        trainer.refresh(torch.arange(len(trainer.store), device=device))
        # Pyro gets the better of one thread and all of them.
        step, choices = with_pyro.step_of(name, trainer, contender), [trainer.threads, None]
    times = []
    for threads in dict.fromkeys(choices):
        with tuned(trainer.device, threads):
            times.append(median_seconds(step, budget, wait))
    return min(times), torch.cuda.max_memory_reserved() if device == "cuda" else 0
