"""The peers' networks: ordinary layers, written once over the primitives of torch or JAX.

They read the weights of pgmuda's module by name, so all contenders compute the same functions.
Images are batch + (H, W, C), and batch dims broadcast.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from itertools import count, takewhile
from typing import Any

from pgmuda.runtime import Cholesky, Positive

Array = Any


class Layers(ABC):
    xp: Any
    """`torch` or `jax.numpy`."""
    nn: Any
    """`torch.nn.functional` or `jax.nn`."""

    def __init__(self, weights: Mapping[str, Array]) -> None:
        self.weights = weights

    @abstractmethod
    def linear(self, rows: Array, weight: Array, bias: Array) -> Array: ...

    @abstractmethod
    def conv(self, images: Array, kernel: Array) -> Array:
        """The kernel is (out, 3, 3, in)."""

    @abstractmethod
    def norm(self, images: Array, weight: Array, bias: Array) -> Array:
        """Batch norm of (..., domains, rows, H, W, C), within each branch and domain."""

    @abstractmethod
    def halve(self, images: Array) -> Array: ...

    @abstractmethod
    def double(self, images: Array) -> Array: ...

    @abstractmethod
    def single(self, value: Array) -> Array:
        """In single precision."""

    @abstractmethod
    def eye(self, size: int) -> Array: ...

    def join(self, *parts: Array) -> Array:
        batch = self.xp.broadcast_shapes(*(part.shape[:-1] for part in parts))
        whole = [self.xp.broadcast_to(part, (*batch, part.shape[-1])) for part in parts]
        return self.xp.concatenate(whole, -1)

    def dense(self, name: str, rows: Array) -> Array:
        return self.linear(rows, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def head(self, net: str, block: int, rows: Array) -> Array:
        return self.single(self.dense(f"{net}.blocks.{block}.linear", rows))

    def mlp(self, net: str, rows: Array, block: int = 0, act: str = "silu") -> Array:
        for layer in self._numbered(f"{net}.blocks.{block}.linears"):
            rows = getattr(self.nn, act)(self.dense(layer, rows))
        return self.head(net, block + 1, rows)

    def encoder(self, net: str, x: Array, domains: slice, one_hot: Array = None) -> Array:
        images = self.xp.moveaxis(x, -3, -1)
        if one_hot is not None:
            plane = self.single(self.dense(f"{net}.blocks.0.plane", one_hot))
            images = self.join(images, plane.reshape(*plane.shape[:-1], *x.shape[-2:], 1))
        for layer in self._numbered(f"{net}.blocks.0.convolutions"):
            images = self.conv(images, self.weights[f"{layer}.weight"])
            images = self.nn.leaky_relu(self.halve(self._norm_after(layer, images, domains)))
        return self.xp.moveaxis(images, -1, -3).reshape(*images.shape[:-3], -1)

    def decoder(self, net: str, code: Array, domains: slice) -> Array:
        block = f"{net}.blocks.0"
        first, *rest = self._numbered(f"{block}.convolutions")
        kernel, seed = self.weights[f"{first}.weight"], self.dense(f"{block}.seed", code)
        side = math.isqrt(seed.shape[-1] // len(kernel))
        images = self.conv(seed.reshape(*seed.shape[:-1], side, side, -1), kernel)
        images = self.nn.leaky_relu(self._norm_after(first, images, domains))
        for layer in rest:
            images = self.nn.leaky_relu(self._norm_after(layer, self._up(layer, images), domains))
        images = self.single(self._up(f"{block}.head", images)) + self.weights[f"{block}.head.bias"]
        return self.nn.sigmoid(self.xp.moveaxis(images, -1, -3))

    def positive(self, raw: Array, **options: float) -> Array:
        space = Positive(1, **options)
        return self.nn.sigmoid(raw + space.offset) * space.span + space.floor

    def diagonal(self, raw: Array, start: float = 1.0) -> tuple[Array, Array]:
        """A Normal's mean and scale."""
        size = raw.shape[-1] // 2
        return raw[..., :size], self.positive(raw[..., size:], start=start)

    def full(self, loc: Array, raw: Array) -> tuple[Array, Array]:
        """A Normal's mean and Cholesky factor."""
        xp, size = self.xp, loc.shape[-1]
        space = Cholesky(size)
        square = xp.concatenate([raw[..., size:], xp.flip(raw, (-1,))], -1)
        scales = self.positive(square[..., :: size + 1], ceiling=1e3)
        below = xp.tril(xp.tanh(square * space.slope).reshape(*loc.shape, size), -1)
        return loc, scales[..., None] * (self.eye(size) + space.bound * below)

    def _up(self, layer: str, images: Array) -> Array:
        kernel = self.xp.swapaxes(self.weights[f"{layer}.weight"], 0, 2)
        return self.conv(self.double(images), kernel.reshape(len(kernel), 3, 3, -1))

    def _norm_after(self, layer: str, images: Array, domains: slice) -> Array:
        name = layer.replace("convolutions", "norms")
        weight, bias = (self.weights[f"{name}.{part}"][domains] for part in ("weight", "bias"))
        return self.norm(images, weight, bias)

    def _numbered(self, prefix: str) -> list[str]:
        names = (f"{prefix}.{number}" for number in count())
        return list(takewhile(lambda name: f"{name}.weight" in self.weights, names))
