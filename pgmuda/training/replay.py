"""Replays a tape on a CPU, as a CUDA graph does on a GPU.

Each tensor has a fixed place in memory, so views are taken once, and a step is a flat list of
kernel calls, with no modules, distributions or autograd between them.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from pgmuda.training.tape import Call, Operator, Tape, View, aten, blocks_in, map_nested

_ALLOCATING = {aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty}
_ARITHMETIC = {aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor, aten.div.Tensor}
_BOUND = _ARITHMETIC | {aten.mm.default, aten.addmm.default, aten.neg.default, aten.log.default}
"""For these, `torch.<name>` takes the operator's arguments, and parses them twice as fast."""
_PLACEMENT = {"dtype", "layout", "device", "pin_memory", "memory_format"}
LARGE_PRODUCT = 1 << 21
"""From this many multiplications, oneDNN's wider vectors repay its overhead."""


class Replay:
    """Each call repeats the step, and overwrites the result of the call before."""

    def __init__(self, tape: Tape) -> None:
        constant, varying = _split_constants(tape)
        memory = _place(tape, constant, varying)

        @cache
        def tensor(view: View) -> Tensor:
            blank = torch.empty(0, dtype=view.dtype)
            return blank.set_(memory[view.block], view.offset, view.shape, view.strides)

        with torch.inference_mode():
            for call in constant:
                _kernel(call, tensor)()
            working = [call for call in varying if call.operator.overloadpacket not in _ALLOCATING]
            self.kernels = [_kernel(call, tensor) for call in working]
        self.result = tensor(tape.result)

    def __call__(self) -> Tensor:
        with torch.inference_mode():
            for kernel in self.kernels:
                kernel()
        return self.result


def _is_random(call: Call) -> bool:
    return torch.Tag.nondeterministic_seeded in call.operator.tags


def _split_constants(tape: Tape) -> tuple[list[Call], list[Call]]:
    """The calls that need run only once, and the rest. Those that nothing reads are dropped."""
    needed, live = {*tape.outside, *blocks_in(tape.result)}, []
    for call in reversed(tape.calls):
        if _is_random(call) or not needed.isdisjoint([*call.changed, *blocks_in(call.made)]):
            needed.update(blocks_in((call.args, call.kwargs)))
            live.append(call)
    unsteady = {*tape.outside, *(block for call in live for block in call.changed)}
    constant, varying = [], []
    for call in reversed(live):
        blocks = blocks_in((call.args, call.kwargs, call.made))
        if _is_random(call) or not unsteady.isdisjoint(blocks):
            unsteady.update(blocks_in(call.made))
            varying.append(call)
        else:
            constant.append(call)
    return constant, varying


def _place(tape: Tape, constant: list[Call], varying: list[Call]) -> dict[int, Any]:
    """Memory for each block. A dead block's is used again at once, while it is in the cache."""
    memory = dict(tape.outside)
    for block in blocks_in([call.made for call in constant]):
        memory[block] = torch.UntypedStorage(tape.sizes[block])
    kept = {*memory, *blocks_in(tape.result)}
    uses = [blocks_in((call.args, call.kwargs, call.made)) for call in varying]
    last_use = {block: at for at, blocks in enumerate(uses) for block in blocks}
    free = defaultdict(list)
    for at, call in enumerate(varying):
        for block in blocks_in(call.made):
            size = 1 << max(6, (tape.sizes[block] - 1).bit_length())
            memory[block] = free[size].pop() if free[size] else torch.UntypedStorage(size)
        for block in set(uses[at]) - kept:
            if last_use[block] == at:
                free[memory[block].nbytes()].append(memory[block])
    return memory


def _kernel(call: Call, tensor: Callable[[View], Tensor]) -> Callable[[], object]:
    operator = call.operator
    args, kwargs, made = map_nested(tensor, View, (call.args, call.kwargs, call.made))
    if not any(call.made):
        return partial(operator._op, *args, **kwargs)
    if operator in (aten.clone.default, aten._to_copy.default):
        return partial(made[0].copy_, args[0])
    if operator in (aten.mm.default, aten.addmm.default) and not kwargs and _suits_onednn(*args):
        *bias, left, right = args
        linear = torch.ops.mkldnn._linear_pointwise.default
        operands = (left, right.T, bias[0] if bias else None, "none", [], "")
        return partial(_copying, partial(linear._op, *operands), made)
    if operator in _BOUND:
        if operator in _ARITHMETIC:
            args = [_wrapped(value, args, made[0].dtype) for value in args]
        return partial(
            getattr(torch, operator.overloadpacket.__name__), *args, **kwargs, out=made[0]
        )
    if all(call.made) and (found := _out_variant(operator)):
        variant, inputs, outputs = found
        options = {key: value for key, value in kwargs.items() if key in inputs}
        return partial(variant._op, *args, **options, **dict(zip(outputs, made, strict=True)))
    return partial(_copying, partial(operator._op, *args, **kwargs), made)


def _copying(compute: Callable[[], Any], places: tuple[Tensor | None, ...]) -> None:
    results = compute()
    results = [results] if isinstance(results, Tensor) else results
    for place, result in zip(places, results, strict=True):
        if place is not None:
            place.copy_(result)


def _wrapped(value: Any, args: tuple[Any, ...], dtype: torch.dtype) -> Any:
    """A number as the tensor that torch would otherwise make of it at every call."""
    exact = dtype in (torch.float32, torch.float64)
    if exact and all(one.dtype == dtype for one in args if isinstance(one, Tensor)):
        return torch.as_tensor(value, dtype=dtype)
    return value


@cache
def _out_variant(operator: Operator) -> tuple[Operator, set[str], list[str]] | None:
    """The form of an operator that writes into given tensors, with its arguments' names."""
    if any(str(returned.type) != "Tensor" for returned in operator._schema.returns):
        return None
    wanted = [(one.name, str(one.type)) for one in operator._schema.arguments]
    for name in operator.overloadpacket.overloads():
        variant = getattr(operator.overloadpacket, name)
        outputs = [one.name for one in variant._schema.arguments if one.is_out]
        inputs = [(one.name, str(one.type)) for one in variant._schema.arguments if not one.is_out]
        names = {name for name, _ in inputs}
        # A generated variant only calls the operator and copies.
        native = outputs and torch.Tag.generated not in variant.tags
        if native and inputs == [
            one for one in wanted if one[0] in names or one[0] not in _PLACEMENT
        ]:
            return variant, names, outputs
    return None


def _suits_onednn(*operands: Tensor) -> bool:
    """MKL, which torch multiplies with, leaves AVX-512 unused on AMD's processors."""
    *bias, left, right = operands
    (rows, inner), columns = left.shape, right.shape[1]
    return (
        left.dtype == torch.float32
        and rows * inner * columns >= LARGE_PRODUCT
        and min(rows, inner, columns) >= (16 if left.is_contiguous() else 128)
        and all(one.shape == (columns,) and one.is_contiguous() for one in bias)
        and (right.is_contiguous() or right.T.is_contiguous())
        and _is_wide_amd()
    )


@cache
def _is_wide_amd() -> bool:
    return (
        torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and "AMD" in str(torch.cpu.get_capabilities().get("cpu_name"))
    )
