"""The quickest way to repeat one recorded call on a CPU, writing into given tensors."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from pgmuda.training.tape import Operator, aten

Kernel = Callable[[], object]

_ARITHMETIC = {
    form
    for packet in (aten.add, aten.sub, aten.mul, aten.div)
    for form in (packet.Tensor, packet.Scalar)
}
_BOUND = _ARITHMETIC | {
    packet.default for packet in (aten.mm, aten.addmm, aten.neg, aten.log, aten.exp, aten.cat)
}
"""For these, `torch.<name>` takes the operator's arguments, and parses them twice as fast."""
_PLACEMENT = {"dtype", "layout", "device", "pin_memory", "memory_format"}
LARGE_PRODUCT = 1 << 21
"""From this many multiplications, oneDNN's wider vectors repay its overhead."""


def kernel(
    operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any], made: tuple[Any, ...]
) -> Kernel:
    """`made` holds a tensor for each new result, and None for any other."""
    if all(place is None for place in made):
        return partial(operator._op, *args, **kwargs)
    if operator in (aten.clone.default, aten._to_copy.default):
        return partial(made[0].copy_, args[0])
    if operator is aten.new_zeros.default:
        return made[0].zero_
    if operator is aten.sum.default:
        return partial(torch.sum, args[0], (), **kwargs, out=made[0])
    is_product = operator in (aten.mm.default, aten.addmm.default) and not kwargs
    if is_product and (product := _wide_product(*args)):
        return partial(_copy_results, product, made)
    if operator in _BOUND:
        operands = _as_tensors(args, made[0].dtype) if operator in _ARITHMETIC else args
        function = getattr(torch, operator.overloadpacket.__name__)
        return partial(function, *operands, **kwargs, out=made[0])
    if all(place is not None for place in made) and (found := _out_variant(operator)):
        variant, inputs, outputs = found
        options = {key: value for key, value in kwargs.items() if key in inputs}
        return partial(variant._op, *args, **options, **dict(zip(outputs, made, strict=True)))
    return partial(_copy_results, partial(operator._op, *args, **kwargs), made)


def _copy_results(compute: Callable[[], Any], places: tuple[Tensor | None, ...]) -> None:
    results = compute()
    results = [results] if isinstance(results, Tensor) else results
    for place, result in zip(places, results, strict=True):
        if place is not None:
            place.copy_(result)


def _as_tensors(args: tuple[Any, ...], dtype: torch.dtype) -> tuple[Any, ...]:
    """Two operands as the tensors that torch would otherwise make of them at every call."""
    exact = dtype in (torch.float32, torch.float64) and len(args) == 2
    if exact and all(one.dtype == dtype for one in args if isinstance(one, Tensor)):
        return tuple(torch.as_tensor(one, dtype=dtype) for one in args)
    return args


@cache
def _out_variant(operator: Operator) -> tuple[Operator, set[str], list[str]] | None:
    """The form of an operator that writes into given tensors, with its arguments' names."""
    if any(str(returned.type) != "Tensor" for returned in operator._schema.returns):
        return None
    own = [(one.name, str(one.type)) for one in operator._schema.arguments]
    for overload in operator.overloadpacket.overloads():
        variant = getattr(operator.overloadpacket, overload)
        outputs = [one.name for one in variant._schema.arguments if one.is_out]
        inputs = [(one.name, str(one.type)) for one in variant._schema.arguments if not one.is_out]
        names = {name for name, _ in inputs}
        matches = inputs == [one for one in own if one[0] in names or one[0] not in _PLACEMENT]
        # A generated variant only calls the operator and copies.
        if outputs and matches and torch.Tag.generated not in variant.tags:
            return variant, names, outputs
    return None


def _wide_product(*operands: Tensor) -> Callable[[], Tensor] | None:
    """torch multiplies with MKL, which runs at half of oneDNN's speed on AMD's AVX-512."""
    *biases, left, right = operands
    (rows, inner), columns = left.shape, right.shape[1]
    large = rows * inner * columns >= LARGE_PRODUCT and left.dtype == torch.float32
    if not (large and _is_wide_amd()):
        return None
    if left.is_contiguous() and min(inner, columns) >= 16:
        bias = biases[0] if biases else None
        if bias is not None and bias.stride() != (1,):
            return None
        linear = torch.ops.mkldnn._linear_pointwise.default._op
        if right.is_contiguous():
            return partial(linear, left, right.T, bias, "none", [], "")
        return lambda: linear(left, right.T.contiguous(), bias, "none", [], "")
    is_weight_gradient = left.T.is_contiguous() and right.is_contiguous() and not biases
    if is_weight_gradient and inner * min(rows, columns) >= 1 << 16:
        slopes, like = left.T, left.new_empty(rows, columns)
        gradient = torch.mkldnn_linear_backward_weights
        return lambda: gradient(slopes.to_mkldnn(), right.to_mkldnn(), like, False)[0]
    return None


@cache
def _is_wide_amd() -> bool:
    described: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    wide = torch.backends.mkldnn.is_available() and described.get("avx512_f", False)
    return bool(wide) and "AMD" in str(described.get("cpu_name"))
