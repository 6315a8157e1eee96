"""Data-parallel training under `torchrun`. Every rank holds all rows, and draws its own."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from attrs import frozen
from torch import Tensor, distributed

from pgmuda.errors import PgmudaError
from pgmuda.training.devices import choose_device


class _SumOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, value: Tensor) -> Tensor:
        total = value.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _SumOverRanks.apply(gradient)


@frozen
class Ranks:
    """With one rank, nothing here touches torch.distributed."""

    own: int = 0
    count: int = 1

    @classmethod
    def current(cls) -> "Ranks":
        """One, outside `joined`: a process group that the calling program made is not ours."""
        return _JOINED.get(cls())

    def sum(self, value: Tensor) -> Tensor:
        return _SumOverRanks.apply(value) if self.count > 1 else value

    def mean(self, value: Tensor) -> Tensor:
        return self.sum(value) / self.count if self.count > 1 else value

    def any(self, flag: bool, device: torch.device) -> bool:
        return bool(self.sum(torch.tensor(int(flag), device=device))) if self.count > 1 else flag

    def follow(self, *tensors: Tensor) -> None:
        """Overwrite `tensors` with the first rank's."""
        for tensor in tensors if self.count > 1 else ():
            shared = tensor.detach().contiguous()
            distributed.broadcast(shared, 0)
            tensor.detach().copy_(shared)

    def announce(self, message: Any = None) -> Any:
        """The first rank's `message`, on every rank."""
        box = [message]
        if self.count > 1:
            distributed.broadcast_object_list(box, 0)
        return box[0]


_JOINED: ContextVar[Ranks] = ContextVar("joined")


@contextmanager
def joined(device: torch.device) -> Iterator[torch.device]:
    """Join the processes that a launcher such as `torchrun` started. Gives this one's device."""
    if _number("WORLD_SIZE", 1) <= 1:
        yield device
        return
    if unset := [name for name in ("RANK", "MASTER_ADDR", "MASTER_PORT") if not os.getenv(name)]:
        raise PgmudaError(
            f"WORLD_SIZE asks for several processes, but {', '.join(unset)} must be set too. "
            "Start them with torchrun, or unset WORLD_SIZE to train in one."
        )
    if device.type == "cuda":
        device = choose_device(f"cuda:{_own_card()}")
    with torch.cuda.device(device if device.type == "cuda" else -1):
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        token = _JOINED.set(Ranks(distributed.get_rank(), distributed.get_world_size()))
        try:
            yield device
        finally:
            _JOINED.reset(token)
            distributed.destroy_process_group()


def _own_card() -> int:
    cards = torch.cuda.device_count()
    if (processes := _number("LOCAL_WORLD_SIZE", 1)) > cards:
        raise PgmudaError(
            f"each process needs a GPU of its own, and this machine has {cards} for {processes}. "
            f"Use --nproc-per-node {cards}, or --device cpu."
        )
    # Only torchrun sets LOCAL_RANK. Other launchers may also show each process its one card alone.
    return _number("LOCAL_RANK", _number("SLURM_LOCALID", _number("RANK", 0))) % cards


def _number(variable: str, default: int) -> int:
    text = os.getenv(variable, "").strip()
    if text and not text.isdecimal():
        raise PgmudaError(f"{variable} is `{text}`, which is not a count; correct it or unset it")
    return int(text) if text else default
