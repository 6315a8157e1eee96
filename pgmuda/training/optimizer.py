"""The update of the weights: clipping, the learning rate's schedule, and weight averaging."""

import math

import torch
from torch import Tensor, nn

from pgmuda.graph.settings import Settings
from pgmuda.runtime import Table
from pgmuda.training.ranks import Ranks
from pgmuda.training.stride import Strides

WARMUP = 0.02
"""The share of training over which the cosine schedule first rises."""


class Optimizer:
    """AdamW or SGD, through the fused kernels that `torch.optim` calls.

    `torch.optim` takes seconds to import, and spends longer on its lists than a small model does
    on its gradients. All state exists from the start and changes in place, so a step can be
    captured.
    """

    def __init__(self, module: nn.Module, settings: Settings, device: torch.device) -> None:
        self.settings, choice = settings, settings.optimizer
        self.ranks = Ranks.current()
        self.named = {name: p for name, p in module.named_parameters() if p.requires_grad}
        self.parameters = list(self.named.values())
        for parameter in self.parameters:
            # The kernels walk a weight and its gradient in memory order.
            parameter.data = parameter.data.contiguous()
        tables = {
            p for part in module.modules() if isinstance(part, Table) for p in part.parameters()
        }
        self.decay = {p: choice.decay * (p.dim() > 1 and p not in tables) for p in self.parameters}
        self.rate = torch.tensor(choice.lr, dtype=torch.float32, device=device)
        self.counts = self.rate.new_zeros(len(self.parameters))
        self.moments = {"step": dict(zip(self.parameters, self.counts, strict=True))}
        kinds = ["exp_avg", "exp_avg_sq"] if choice.name == "adam" else ["momentum_buffer"]
        self.moments |= {kind: {p: torch.zeros_like(p) for p in self.parameters} for kind in kinds}
        grows = choice.name == "adam" and settings.far == "grow"
        self.strides = Strides(module.modules() if grows else (), choice.lr)
        self.averages = [p.detach().clone() for p in self.parameters] if settings.average else []
        self._masks: dict[tuple[bool, ...], Tensor] = {}

    def set_progress(self, done: int) -> None:
        if self.settings.schedule == "cosine":
            steps = self.settings.steps
            warm = min(1, (done + 1) / (WARMUP * steps))
            cosine = (1 + math.cos(math.pi * done / steps)) / 2
            self.rate.fill_(self.settings.optimizer.lr * warm * cosine)

    def ascend(self, objective: Tensor) -> None:
        """Weights that are frozen, or that the objective doesn't read, are left as they are."""
        if not objective.requires_grad:
            return
        free = [parameter for parameter in self.parameters if parameter.requires_grad]
        slopes = torch.autograd.grad(objective, free, allow_unused=True)
        found = {p: slope for p, slope in zip(free, slopes, strict=True) if slope is not None}
        with torch.no_grad():
            flat = self.ranks.mean(torch.cat([slope.reshape(-1) for slope in found.values()]))
            if clip := self.settings.optimizer.clip:
                flat.div_(((flat.square().sum().sqrt() + 1e-6) / clip).clamp_min(1))
            pieces = flat.split([parameter.numel() for parameter in found])
            found = {p: piece.view_as(p) for p, piece in zip(found, pieces, strict=True)}
            for parameter in [p for p in found if p in self.strides.state]:
                self.strides.ascend(parameter, found.pop(parameter), self.rate)
            self._update(found)

    def _update(self, slopes: dict[nn.Parameter, Tensor]) -> None:
        choice = self.settings.optimizer
        moved = tuple(parameter in slopes for parameter in self.parameters)
        if moved not in self._masks:
            self._masks[moved] = self.counts.new_tensor(moved)
        self.counts += self._masks[moved]
        for decay in sorted({self.decay[parameter] for parameter in slopes}):
            group = [parameter for parameter in slopes if self.decay[parameter] == decay]
            counts, *moments = ([kept[p] for p in group] for kept in self.moments.values())
            lists = (group, [slopes[parameter] for parameter in group])
            shared = {"lr": self.rate, "weight_decay": decay, "maximize": True}
            if choice.name == "adam":
                options = {"beta1": choice.betas[0], "beta2": choice.betas[1], "eps": 1e-8}
                torch.ops.aten._fused_adamw_.tensor_lr(
                    *lists, *moments, [], counts, amsgrad=False, **options, **shared
                )
            else:
                options = {"momentum": choice.momentum, "dampening": 0, "is_first_step": False}
                torch.ops.aten._fused_sgd_.tensor_lr(
                    *lists,
                    moments[0] if choice.momentum else [],
                    nesterov=False,
                    **options,
                    **shared,
                )

    @torch.no_grad()
    def average(self, done: int) -> None:
        """A moving average whose memory starts short, so that it forgets the initial weights."""
        if self.averages:
            memory = min(self.settings.average, done / (done + 9))
            torch._foreach_lerp_(self.averages, list(self.parameters), 1 - memory)

    @torch.no_grad()
    def adopt_average(self) -> None:
        torch._foreach_copy_(list(self.parameters), self.averages)

    def state(self) -> dict[str, Tensor]:
        """The live tensors, as in a module's `state_dict`."""
        found = {f"average/{name}": a for name, a in zip(self.named, self.averages, strict=False)}
        for kind, kept in (self.moments | {"stride": self.strides.state}).items():
            found |= {f"{kind}/{name}": kept[p] for name, p in self.named.items() if p in kept}
        return found

    def restore(self, state: dict[str, Tensor]) -> None:
        tensors = self.state()
        # An earlier release may have trained a weight that is now fixed.
        for key in state.keys() & tensors.keys():
            tensors[key].copy_(state[key])
