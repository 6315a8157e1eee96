"""The update of the weights: clipping, the learning rate's schedule, and weight averaging."""

import math

import torch
from torch import Tensor, nn

from pgmuda.graph.settings import Settings
from pgmuda.runtime import Table

WARMUP = 0.02
"""The share of training over which the cosine schedule first rises."""


class Optimizer:
    def __init__(self, module: nn.Module, settings: Settings, device: torch.device) -> None:
        self.settings, choice = settings, settings.optimizer
        self.named = {name: p for name, p in module.named_parameters() if p.requires_grad}
        self.parameters = list(self.named.values())
        tables = {
            p for part in module.modules() if isinstance(part, Table) for p in part.parameters()
        }
        decayed = {p for p in self.parameters if choice.decay and p.dim() > 1 and p not in tables}
        groups = [
            {
                "params": [p for p in self.parameters if (p in decayed) == on],
                "weight_decay": choice.decay * on,
            }
            for on in (False, True)
        ]
        # A tensor, so that a captured step sees each new value.
        self.rate = torch.tensor(choice.lr, dtype=torch.float32, device=device)
        self.inner: torch.optim.Optimizer
        if choice.name == "adam":
            on_cuda = device.type == "cuda"
            self.inner = torch.optim.AdamW(
                groups, self.rate, choice.betas, fused=True, capturable=on_cuda
            )
        else:
            self.inner = torch.optim.SGD(groups, self.rate, choice.momentum, fused=True)
        self.averages = [p.detach().clone() for p in self.parameters] if settings.average else []

    def set_progress(self, done: int) -> None:
        if self.settings.schedule == "cosine":
            steps = self.settings.steps
            warm = min(1, (done + 1) / (WARMUP * steps))
            cosine = (1 + math.cos(math.pi * done / steps)) / 2
            self.rate.fill_(self.settings.optimizer.lr * warm * cosine)

    def ascend(self, objective: Tensor) -> None:
        self.inner.zero_grad()
        (-objective).backward()
        if self.settings.optimizer.clip:
            nn.utils.clip_grad_norm_(self.parameters, self.settings.optimizer.clip, foreach=True)
        self.inner.step()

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
        found = {f"average/{name}": a for name, a in zip(self.named, self.averages, strict=False)}
        for name, parameter in self.named.items():
            moments = self.inner.state.get(parameter, {})
            found |= {f"{key}/{name}": value for key, value in moments.items() if value is not None}
        return found

    def restore(self, state: dict[str, Tensor]) -> None:
        averages = dict(zip(self.named, self.averages, strict=False))
        for full, value in state.items():
            key, _, name = full.partition("/")
            if key == "average":
                averages[name].copy_(value)
            else:
                parameter = self.named[name]
                like = torch.empty_like(parameter if key != "step" else self.rate)
                self.inner.state[parameter][key] = like.copy_(value)
