"""What `model()` and `guide()` need beyond Pyro's primitives."""

import weakref
from typing import Any

import pyro
from pyro.poutine.runtime import effectful
from torch import Tensor, nn


@effectful(type="param")
def parameter_site(site: str, value: Tensor) -> Tensor:
    return value


def expose(module: nn.Module) -> None:
    """Show `SVI` a module's parameters, as `pyro.module` does, but without the global store."""
    for name, parameter in module.named_parameters():
        if parameter.requires_grad:
            view = parameter.view_as(parameter)
            view.unconstrained = weakref.ref(parameter)  # type: ignore[attr-defined]
            parameter_site(f"module.{name}", view, name=f"module.{name}")


def simulate(name: str, distribution: Any) -> Tensor:
    """Draw a variable that integrates to one: `Predictive` sees it, and no bound counts it."""
    return pyro.deterministic(name, distribution.sample(), event_dim=distribution.event_dim)
