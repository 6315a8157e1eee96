"""Normalisation layers that never share statistics between hypothetical branches.

They take channels-last values: batch + (C,), or batch + (H, W, C) for images.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from pgmuda.runtime.stage import require_choice

NORM_EPSILON = 1e-5
Shrink = Callable[[Tensor], Tensor]


def unshrunk(values: Tensor) -> Tensor:
    return values


class Norm(nn.Module):
    """No normalisation, and the interface of the others.

    `shrink` is a max pool that follows the layer. Taking it here lets a layer do part of its
    work on a quarter of the pixels.
    """

    #: True if a bias in the layer before would be subtracted again.
    cancels_bias = False

    def forward(self, values: Tensor, domain: Tensor | None, shrink: Shrink = unshrunk) -> Tensor:
        return shrink(values)


class RowNorm(Norm):
    """Layer norm (one group of channels) or instance norm (a group per channel)."""

    def __init__(self, channels: int, groups: int, image: bool) -> None:
        super().__init__()
        self.groups, self.image = groups, image
        self.cancels_bias = groups == channels
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))

    def forward(self, values: Tensor, domain: Tensor | None, shrink: Shrink = unshrunk) -> Tensor:
        if not self.image:
            return functional.layer_norm(values, self.weight.shape, self.weight, self.bias)
        images = values.reshape(-1, *values.shape[-3:]).permute(0, 3, 1, 2)
        images = torch.group_norm(images, self.groups, self.weight, self.bias, NORM_EPSILON)
        return shrink(images.permute(0, 2, 3, 1).reshape(values.shape))


class BatchNorm(Norm):
    """Batch norm within each branch, and within each domain if `domains` is given.

    `domain.dim()` says how many trailing batch dims are real rows (one, if it is None). When its
    last size is 1, each block of rows is one domain and is normalised on its own. The affine map
    comes after `shrink`, which is the same as before it while the weights are positive.
    """

    cancels_bias = True
    momentum = 0.1
    running_mean: Tensor
    running_var: Tensor
    updates: Tensor

    def __init__(self, channels: int, domains: int | None, image: bool) -> None:
        super().__init__()
        self.per_domain = domains is not None
        self.event_dim = 3 if image else 1
        size = (domains or 1, channels)
        self.weight = nn.Parameter(torch.ones(size))
        self.bias = nn.Parameter(torch.zeros(size))
        self.register_buffer("running_mean", torch.zeros(size))
        self.register_buffer("running_var", torch.ones(size))
        self.register_buffer("updates", torch.zeros(size[0], 1))

    def forward(self, values: Tensor, domain: Tensor | None, shrink: Shrink = unshrunk) -> Tensor:
        row_dims = 1 if domain is None else max(domain.dim(), 1)
        if not self.per_domain:
            domain = None
        elif domain is None:
            raise ValueError("this network normalises per domain: call it with domain=...")
        if not self.training:
            return self._affine(shrink(values), *self._frozen_affine(), domain)

        event = values.shape[-self.event_dim :]
        batch = (1,) * (row_dims + self.event_dim - values.dim()) + values.shape[: -self.event_dim]
        if domain is None:
            standard = self._by_block(values, math.prod(batch[-row_dims:]), None)
        else:
            rows = tuple(map(max, batch[-row_dims:], domain.shape or (1,)))
            values = values.expand(batch[:-row_dims] + rows + event)
            if domain.shape[-1:] in ((), (1,)):
                standard = self._by_block(values, rows[-1], domain.expand(*rows[:-1], 1).flatten())
            else:
                standard = self._by_row(values, domain.expand(rows).flatten())
        return self._affine(shrink(standard), self.weight, self.bias, domain)

    def _affine(
        self, values: Tensor, weight: Tensor, bias: Tensor, domain: Tensor | None
    ) -> Tensor:
        if domain is None:
            weight, bias = weight[0], bias[0]
        else:
            index = domain.reshape(domain.shape + (1,) * (self.event_dim - 1))
            weight, bias = functional.embedding(index, weight), functional.embedding(index, bias)
        return torch.addcmul(bias.to(values.dtype), values, weight.to(values.dtype))

    def _frozen_affine(self) -> tuple[Tensor, Tensor]:
        """The whole layer as one map per domain. A domain never trained on takes the average."""
        weight = self.weight * (self.running_var + NORM_EPSILON).rsqrt()
        maps = torch.stack([weight, self.bias - self.running_mean * weight])
        shares = (self.updates + 1e-20) / (self.updates + 1e-20).sum()
        maps = torch.where(self.updates > 0, maps, (maps * shares).sum(1, keepdim=True))
        return maps[0], maps[1]

    def _by_block(self, values: Tensor, rows: int, domain: Tensor | None) -> Tensor:
        channels = values.shape[-1]
        count = rows * math.prod(values.shape[-self.event_dim : -1])
        if count < 2:
            raise ValueError("batch norm needs two or more rows in training; use layer norm here")
        standard, mean, var = standardise_slices(values.reshape(-1, count, channels))
        if domain is None:
            domain = torch.zeros(1, dtype=torch.int64, device=values.device)
        with torch.no_grad():
            moments = torch.cat([mean, var * (count / (count - 1))], -1).to(self.updates.dtype)
            moments = moments.view(-1, len(domain), 2 * channels).mean(0)
            blocks = self._sum_by_domain(moments.new_ones(len(domain), 1), domain)
            self._track(self._sum_by_domain(moments, domain) / blocks.clamp_min(1), blocks > 0)
        return standard.view(values.shape)

    def _by_row(self, values: Tensor, domain: Tensor) -> Tensor:
        pixels = math.prod(values.shape[-self.event_dim : -1])
        rows = values.reshape(-1, len(domain), pixels, values.shape[-1]).to(self.updates.dtype)
        sizes = self._sum_by_domain(rows.new_ones(len(domain), 1), domain).clamp_min(1e-20)
        mean = self._sum_by_domain(rows.mean(2), domain) / sizes
        centred = rows - mean.index_select(1, domain).unsqueeze(2)
        var = self._sum_by_domain(centred.square().mean(2), domain) / sizes
        with torch.no_grad():
            count = sizes * pixels
            unbiased = var * (count / (count - 1).clamp_min(1))
            self._track(torch.cat([mean, unbiased], -1).mean(0), count > 1)
        standard = centred * (var + NORM_EPSILON).rsqrt().index_select(1, domain).unsqueeze(2)
        return standard.to(values.dtype).reshape(values.shape)

    def _sum_by_domain(self, rows: Tensor, domain: Tensor) -> Tensor:
        sums = rows.new_zeros(*rows.shape[:-2], len(self.updates), rows.shape[-1])
        return sums.index_add(-2, domain, rows)

    def _track(self, moments: Tensor, present: Tensor) -> None:
        """A plain average of the first batches, so no trace of the initial values remains."""
        self.updates += present
        rate = self.updates.clamp(1, 1 / self.momentum).reciprocal() * present
        mean, var = moments.chunk(2, -1)
        self.running_mean.lerp_(mean, rate)
        self.running_var.lerp_(var, rate)


def standardise_slices(slices: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Standardise (S, N, C) over N. Also returns the (S, C) means and biased variances."""
    precise = slices.to(torch.promote_types(slices.dtype, torch.float32))
    var, mean = torch.var_mean(precise, 1, correction=0, keepdim=True)
    standard = (precise - mean) * (var + NORM_EPSILON).rsqrt()
    return standard.to(slices.dtype), mean.squeeze(1), var.squeeze(1)


def build_norm(kind: str | None, channels: int, domains: int | None, image: bool) -> Norm:
    require_choice("norm", kind, (None, "batch", "domain", "layer", "instance"))
    if kind is None:
        return Norm()
    if kind == "domain" and domains is None:
        raise ValueError("per-domain batch norm needs the number of domains: pass domains=...")
    if kind == "instance" and not image:
        raise ValueError("instance norm is for images; use layer norm in an MLP")
    if kind in ("layer", "instance"):
        return RowNorm(channels, 1 if kind == "layer" else channels, image)
    return BatchNorm(channels, domains if kind == "domain" else None, image)
