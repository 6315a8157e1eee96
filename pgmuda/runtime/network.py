"""A network from values in some spaces to parameters in others."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pgmuda.runtime.dense import LinearHead
from pgmuda.runtime.spaces import Real, Shape, Space, flatten_event
from pgmuda.runtime.stage import Block, Socket, Stage


class Network(nn.Module):
    """A chain of stages and a linear head.

    `net(*values, domain=None)` takes one value per input, with batch dims that broadcast, and
    returns one tensor per output (bare, if there is one) of shape batch + output.shape, in the
    parameters' dtype even under autocast. Without outputs it returns the last stage's flat
    features, whose space is `output`. `domain` is read by batch norm alone.
    """

    dtype_marker: Tensor

    def __init__(
        self,
        *stages: Stage,
        inputs: Sequence[Space],
        outputs: Sequence[Space] = (),
        domains: int | None = None,
    ) -> None:
        super().__init__()
        if not inputs:
            raise ValueError("a network needs an input; a free parameter is a Table")
        self.inputs, self.outputs = tuple(inputs), tuple(outputs)
        shapes: Sequence[Shape] = [space.encoded_shape for space in inputs]
        blocks: list[Block] = []
        for place, stage in enumerate(stages, 1):
            ends = outputs if place == len(stages) else ()
            blocks.append(stage.build(Socket(shapes, ends, domains)))
            shapes = blocks[-1].shapes
        if outputs and not (blocks and blocks[-1].is_head):
            blocks.append(LinearHead(shapes, outputs, muted=blocks[-1].muted if blocks else 0))
        self.blocks = nn.ModuleList(blocks)
        self.feature_shapes = shapes
        self.output = outputs[0] if outputs else Real(sum(map(math.prod, shapes)))
        self.register_buffer("dtype_marker", torch.empty(0), persistent=False)

    def forward(self, *values: Tensor, domain: Tensor | None = None) -> Any:
        if len(values) != len(self.inputs):
            raise ValueError(f"this network reads {list(self.inputs)}, not {len(values)} values")
        dtype = self.dtype_marker.dtype
        flow = []
        for space, value in zip(self.inputs, values, strict=True):
            encoded = space.encode(value, dtype)
            if encoded.shape[encoded.dim() - len(space.encoded_shape) :] != space.encoded_shape:
                raise ValueError(f"a value of shape {tuple(value.shape)} is not in {space}")
            flow.append(encoded)
        for block in self.blocks:
            flow = block(flow, domain)
        flow = [part if part.dtype == dtype else part.to(dtype) for part in flow]
        if not self.outputs:
            return join_features(flow, self.feature_shapes)
        results = [space.constrain(raw) for space, raw in zip(self.outputs, flow, strict=True)]
        return results[0] if len(results) == 1 else tuple(results)


def join_features(values: Sequence[Tensor], shapes: Sequence[Shape]) -> Tensor:
    """Flatten each value's event, broadcast the batches and concatenate."""
    flats = [flatten_event(value, shape) for value, shape in zip(values, shapes, strict=True)]
    if len(flats) == 1:
        return flats[0]
    batch = torch.broadcast_shapes(*(flat.shape[:-1] for flat in flats))
    return torch.cat([flat.expand(*batch, -1) for flat in flats], -1)
