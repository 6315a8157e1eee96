"""Data-parallel training under `torchrun`. Every rank holds all rows, and draws its own."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from attrs import frozen
from torch import Tensor, distributed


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
        if distributed.is_available() and distributed.is_initialized():
            return cls(distributed.get_rank(), distributed.get_world_size())
        return cls()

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


@contextmanager
def joined(device: torch.device) -> Iterator[torch.device]:
    """Join the processes that `torchrun` started, if it did. Gives this one's device."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield device
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device
    finally:
        distributed.destroy_process_group()
