"""Summaries of whole groups of rows, for guides of group-level variables."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pgmuda.runtime.network import join_features
from pgmuda.runtime.spaces import Real, Space
from pgmuda.runtime.stage import require_choice


def group_means(rows: Tensor, group: Tensor, sizes: Tensor) -> Tensor:
    """(N, F) → (groups, F)."""
    sums = rows.new_zeros(len(sizes), rows.shape[1]).index_add_(0, group, rows)
    return sums / sizes.unsqueeze(1)


def normal_product(prior: Any, summary: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """The location and scale of a Normal `prior` after one noisy look at its value."""
    trust = prior.variance / (prior.variance + noise.square())
    return torch.lerp(prior.mean, summary, trust), noise * trust.sqrt()


class MeanSummary(nn.Module):
    """A group's mean row, and the log of its size over a typical group's.

    Every kind of summary has `fit`, which sets its frame from the trained groups and summarises
    them, and `place`, which summarises any groups in that frame. Both take rows (N, F), their
    groups (N,) and the groups' sizes.
    """

    typical_log_size: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.width = features + 1
        self.register_buffer("typical_log_size", torch.zeros(()))

    def fit(self, rows: Tensor, group: Tensor, sizes: Tensor) -> Tensor:
        self.typical_log_size.copy_(sizes.to(rows.dtype).log().mean())
        return self.place(rows, group, sizes)

    def place(self, rows: Tensor, group: Tensor, sizes: Tensor) -> Tensor:
        log_size = sizes.to(rows.dtype).log() - self.typical_log_size
        return torch.cat([group_means(rows, group, sizes), log_size.unsqueeze(1)], 1)


class DeepSetSummary(MeanSummary):
    """The mean summary of a learned function of each row (Zaheer et al., Deep Sets, 2017)."""

    reservoir: Tensor
    reservoir_mean: Tensor

    def __init__(self, features: int, groups: int, size: int, kept: int = 32) -> None:
        super().__init__(size)
        self.row_network = nn.Sequential(nn.Linear(features, 64), nn.SiLU(), nn.Linear(64, size))
        self.register_buffer("reservoir", torch.zeros(groups, kept, features))
        self.register_buffer("reservoir_mean", torch.zeros(groups, size))

    def fit(self, rows: Tensor, group: Tensor, sizes: Tensor) -> Tensor:
        shuffle = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))
        shuffle = shuffle.to(rows.device)
        order = shuffle[group[shuffle].argsort(stable=True)]
        within = torch.arange(self.reservoir.shape[1], device=rows.device) % sizes.unsqueeze(1)
        self.reservoir.copy_(rows[order[(sizes.cumsum(0) - sizes).unsqueeze(1) + within]])
        self.reservoir_mean.copy_(self.row_network(self.reservoir).mean(-2))
        return super().fit(rows, group, sizes)

    def place(self, rows: Tensor, group: Tensor, sizes: Tensor) -> Tensor:
        return super().place(self.row_network(rows), group, sizes)

    def drift(self, index: Tensor) -> Tensor:
        """How the summary has moved since `fit`, judged on the reservoir, with its gradient.

        Added to the whole-group summary, it leaves training none of the reservoir's sampling
        error, which evaluation would not share.
        """
        if index.numel() < len(self.reservoir):
            moved = self.row_network(self.reservoir[index]).mean(-2) - self.reservoir_mean[index]
        else:
            moved = self.row_network(self.reservoir).mean(-2) - self.reservoir_mean
            moved = nn.functional.embedding(index, moved)
        return nn.functional.pad(moved, (0, 1))


class TransportSummary(nn.Module):
    """Classical MDS of the sliced 2-Wasserstein distances between groups.

    That distance is the Euclidean one between the groups' quantile functions along many
    directions. So each group is embedded once, MDS is the PCA of the embeddings, and a new group
    is placed by the same projection. The coordinates have mean 0 and mean square 1.
    """

    slices = 64
    bins = 32
    directions: Tensor
    centre: Tensor
    axes: Tensor
    coordinates: Tensor
    distances: Tensor

    def __init__(self, features: int, groups: int, size: int) -> None:
        super().__init__()
        self.width = size
        # Orthonormal sets of directions measure a shift exactly.
        per_set = min(features, self.slices)
        shape = (math.ceil(self.slices / per_set), features, per_set)
        sets = torch.linalg.qr(torch.randn(shape, generator=torch.Generator().manual_seed(0))).Q
        self.register_buffer("directions", sets.mT.flatten(0, 1).contiguous())
        self.register_buffer("centre", torch.zeros(len(self.directions) * self.bins))
        self.register_buffer("axes", torch.zeros(len(self.centre), size))
        self.register_buffer("coordinates", torch.zeros(groups, size))
        self.register_buffer("distances", torch.zeros(groups, groups))

    def fit(self, rows: Tensor, group: Tensor, sizes: Tensor) -> Tensor:
        embedded = self._embed(rows, group, sizes)
        centred = embedded - self.centre.copy_(embedded.mean(0))
        gram = centred @ centred.T
        norms = gram.diagonal()
        self.distances.copy_((norms + norms.unsqueeze(1) - 2 * gram).clamp_min(0).sqrt())

        values, vectors = torch.linalg.eigh(gram)
        values, vectors = values[-self.width :].flip(0), vectors[:, -self.width :].flip(1)
        real = values > 1e-12 * embedded.square().sum()
        values, vectors = values[real], vectors[:, real]
        signs = vectors.gather(0, vectors.abs().argmax(0, keepdim=True)).sign()
        scale = (self.coordinates.numel() / values.sum()).sqrt()
        axes = centred.T @ (vectors * signs * scale / values.sqrt())
        axes = nn.functional.pad(axes, (0, self.width - len(values)))
        if self.coordinates.any():
            left, _, right = torch.linalg.svd((centred @ axes).T @ self.coordinates.double())
            axes = axes @ left @ right
        self.axes.copy_(axes)
        return self.coordinates.copy_(centred @ axes)

    def place(self, rows: Tensor, group: Tensor, sizes: Tensor) -> Tensor:
        return ((self._embed(rows, group, sizes) - self.centre) @ self.axes.double()).to(rows.dtype)

    def _embed(self, rows: Tensor, group: Tensor, sizes: Tensor) -> Tensor:
        """Each group's quantile function along each direction, averaged over equal bins."""
        rows = rows.double()
        edges = torch.linspace(0, 1, self.bins + 1, dtype=rows.dtype, device=rows.device)
        edges = (sizes.cumsum(0) - sizes).unsqueeze(1) + sizes.unsqueeze(1) * edges
        below = edges.long().clamp_max(len(rows) - 1)
        # Lifting each group clear of the one before lets one sort order them all.
        lift = group * (2 * rows.norm(dim=1).max() * 1.01)
        sorted_lift = lift.sort().values
        integrals = []
        for directions in self.directions.double().split(max(1, 2**22 // len(rows))):
            ordered = (directions @ rows.T + lift).sort().values - sorted_lift
            sums = ordered.cumsum(1)
            integrals.append(sums[:, below] + ordered[:, below] * (edges - below - 1))
        means = torch.cat(integrals).diff() * (self.bins / sizes.to(rows.dtype).unsqueeze(1))
        return means.transpose(0, 1).flatten(1) / math.sqrt(len(self.centre))


class Pool(nn.Module):
    """A cached summary of each group's rows. `pool(index)` gives index.shape + output.shape.

    "mean" is the mean encoded row and the group's log size. "deepset" is the same for a learned
    function of the row, with `size` or 16 features, whichever is more. "transport" is `size`
    coordinates whose distances follow the transport distances between groups.
    """

    summaries: Tensor
    extension: Tensor

    def __init__(
        self,
        spaces: Sequence[Space],
        kind: str = "mean",
        groups: int = 1,
        size: int = 2,
        reads: Sequence[str] = (),
    ) -> None:
        super().__init__()
        require_choice("a pool's kind", kind, ("mean", "deepset", "transport"))
        if not spaces or groups < 1 or size < 1:
            raise ValueError("a pool needs something to read, a group and a positive size")
        self.spaces, self.kind, self.groups, self.reads = tuple(spaces), kind, groups, tuple(reads)
        features = sum(math.prod(space.encoded_shape) for space in spaces)
        self.summary: MeanSummary | TransportSummary
        if kind == "transport":
            self.summary = TransportSummary(features, groups, size)
        elif kind == "deepset":
            self.summary = DeepSetSummary(features, groups, max(size, 16))
        else:
            self.summary = MeanSummary(features)
        self.output = Real(self.summary.width)
        self.register_buffer("summaries", torch.zeros(groups, self.summary.width))
        self.register_buffer("extension", torch.zeros(0, self.summary.width), persistent=False)

    def forward(self, index: Tensor) -> Tensor:
        known = self.summaries
        if len(self.extension):
            known = torch.cat([known, self.extension])
        summary = nn.functional.embedding(index, known)
        if self.training and isinstance(self.summary, DeepSetSummary):
            return summary + self.summary.drift(index)
        return summary

    @torch.no_grad()
    def refresh(self, values: Sequence[Tensor], group: Tensor) -> None:
        """Summarise every group, in place, from all its rows. Forgets any extension."""
        sizes = torch.bincount(group, minlength=self.groups)
        if len(sizes) > self.groups or not sizes.all():
            raise ValueError(f"pooling needs rows from each of {self.groups} groups and no other")
        with torch.autocast(group.device.type, enabled=False):
            self.summaries.copy_(self.summary.fit(self._rows(values, group), group, sizes))
        self.extension = self.extension[:0]

    @torch.no_grad()
    def extend(self, values: Sequence[Tensor], group: Tensor) -> None:
        """Summarise the groups numbered from `groups` up, each from its own rows, for evaluation.

        Rows of trained groups are ignored. This replaces any earlier extension, and a number
        that is skipped gets NaN.
        """
        new = group >= self.groups
        self.extension = self.extension[:0]
        if new.any():
            names, members, sizes = group[new].unique(return_inverse=True, return_counts=True)
            with torch.autocast(group.device.type, enabled=False):
                placed = self.summary.place(self._rows(values, group)[new], members, sizes)
            count = int(names[-1]) + 1 - self.groups
            self.extension = placed.new_full((count, self.summary.width), math.nan)
            self.extension[names - self.groups] = placed

    def _rows(self, values: Sequence[Tensor], group: Tensor) -> Tensor:
        pairs = zip(self.spaces, values, strict=True)
        encoded = [space.encode(value, self.summaries.dtype) for space, value in pairs]
        rows = join_features(encoded, [space.encoded_shape for space in self.spaces])
        if rows.shape[:-1] != group.shape:
            raise ValueError(f"pooling needs one value of {list(self.spaces)} for each row")
        if not rows.isfinite().all():
            raise ValueError("the values to pool aren't finite; try a lower learning rate")
        return rows
