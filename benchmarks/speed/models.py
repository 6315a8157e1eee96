"""The timed models, on made-up rows. Their values do not change what a step costs."""

import sys
from pathlib import Path

import numpy as np
import torch

from pgmuda.data.dataset import Rows
from pgmuda.objective.spec import load_spec
from pgmuda.training.trainer import Trainer

SPECS = Path(__file__).parent / "specs"


def trainer_of(
    name: str, device: str = "cpu", per_domain: int = 100, **settings: object
) -> Trainer:
    """The first half of the domains are labelled sources."""
    spec = load_spec(SPECS / f"{name}.pgm", overrides=settings)
    model, rng = spec.model, np.random.default_rng(0)
    shapes = {name: variable.type.shape or () for name, variable in model.variables.items()}
    count = shapes[model.domain][0] if model.domain else 2
    domain = np.repeat(np.arange(count), per_domain)
    values = {
        "x": rng.random((len(domain), *shapes["x"]), dtype=np.float32),
        "y": rng.integers(shapes["y"][0], size=len(domain)),
    }
    target = domain >= count // 2
    rows = Rows(values, {"y": ~target}, domain, target)
    return Trainer(spec, rows, torch.device(device), tell=lambda text: print(text, file=sys.stderr))
