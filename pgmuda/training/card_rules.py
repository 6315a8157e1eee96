"""What a CUDA graph cannot hold, beyond what no recording can.

A graph replays the card's kernels alone. Whatever the host computed during the capture stays as it
was then, without a word, and a kernel that makes the host wait for the card breaks the capture.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from pgmuda.training.tape import MASKS, KernelWatch, NotRepeatable, Operator, aten, map_nested

_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_COPYING = {aten.copy_, aten._to_copy, aten._foreach_copy_, aten.where}
"""These copy even one number from the host. Other kernels take it as an argument."""
_CHECKED_ON_HOST = {
    "_linalg_check_errors",
    "_linalg_eigh",
    "_linalg_eigvals",
    "_linalg_svd",
    "histc",
    "linalg_eig",
    "linalg_eigvals",
    "linalg_matrix_exp",
    "linalg_pinv",
}
"""They read a result or an error code back, though their tags don't say so."""


def with_card_rules(step: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """The same step, which raises `NotRepeatable` at the first thing that a graph can't hold."""

    def checked() -> Tensor:
        with _waits_raise(), _CardRules():
            return step()

    return checked


@contextmanager
def _waits_raise() -> Iterator[None]:
    """torch itself notices most waits, also those inside a kernel, though it can't name them."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # It calls itself a prototype.
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)


class _CardRules(KernelWatch):
    def __init__(self) -> None:
        super().__init__()
        self.constants: set[StorageWeakRef] = set()
        """The host's tensors that this step made from Python's numbers, which a tape compares."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name, read = func.overloadpacket.__name__, _tensors((args, kwargs))
        on_host = [one for one in read if not one.is_cuda]
        destination = getattr(kwargs.get("device"), "type", None)
        constant = func is aten.lift_fresh.default or self.constants >= _storages(on_host)
        if len(on_host) < len(read) or destination == "cuda":
            _require_no_wait(func, args, destination == "cpu", on_host)
            if not constant:
                reason = f"it keeps a tensor on the host, which `{name}` reads"
                raise NotRepeatable(f"{reason}; register that as a buffer")
        elif torch.Tag.nondeterministic_seeded in func.tags:
            reason = f"it draws random numbers on the host, through `{name}`"
            raise NotRepeatable(f"{reason}; draw them on its input's device")
        result = func(*args, **kwargs)
        results = _storages([one for one in _tensors(result) if not one.is_cuda])
        self.constants = self.constants | results if constant else self.constants - results
        return result


def _require_no_wait(
    operator: Operator, args: tuple[Any, ...], to_host: bool, on_host: list[Tensor]
) -> None:
    packet = operator.overloadpacket
    if packet in _INDEXING:
        waits = bool(on_host) or any(one.dtype in MASKS for one in _tensors(args[1]))
    elif packet in _COPYING:
        waits = bool(on_host) or to_host
    else:
        # A literal that is made on the card has just been copied there. `normal` checks its spread.
        hidden = (aten.lift_fresh.default, aten.normal.Tensor_Tensor, aten.normal.float_Tensor)
        waits = operator in hidden or packet.__name__ in _CHECKED_ON_HOST
    if waits:
        name = packet.__name__.replace("lift_fresh", "tensor").replace("_to_copy", "to")
        raise NotRepeatable(f"the GPU and the host wait for each other in `{name.strip('_')}`")


def _tensors(value: Any) -> list[Tensor]:
    found: list[Tensor] = []
    map_nested(found.append, Tensor, value)
    return found


def _storages(tensors: list[Tensor]) -> set[StorageWeakRef]:
    return {StorageWeakRef(tensor.untyped_storage()) for tensor in tensors}
