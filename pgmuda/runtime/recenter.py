"""Takes out of a variable the part of each domain's offset and scale that its instruments add.

A domain's mean can move for two reasons. Its population may differ, which moves the mean along
the directions in which rows already vary together, and should change the predictions. Or its
columns may be measured differently, which moves each on its own, and should not. Empirical Bayes
splits the shift between the two, and training learns how far to act on that.
"""

from typing import Any

import torch
from torch import Tensor, nn

from pgmuda.runtime.summaries import group_means

SAMPLED_VALUES = 4_000_000
"""The covariance is estimated from at most this many values."""
DOUBT = 4.0
"""The log prior odds against instruments. Where columns are independent the two reasons look
alike, and leaving a shift in can never do worse than not adapting."""


class Recenter(nn.Module):
    """`recenter(value, domain)` for vectors. `reads` names the variable in a survey."""

    moments: Tensor
    reference: Tensor
    axes: Tensor
    variances: Tensor

    def __init__(self, reads: str, size: int, domains: int, rank: int = 64) -> None:
        super().__init__()
        self.reads, self.domains = reads, domains
        self.trust = nn.Parameter(torch.zeros(()))
        # For each domain: its mean, its instruments' offset and log scale, and if it is one of
        # several sources.
        self.register_buffer("moments", torch.zeros(domains, 4, size))
        self.register_buffer("reference", torch.zeros(2, size))
        self.register_buffer("axes", torch.zeros(size, min(size, rank)))
        self.register_buffer("variances", torch.zeros(min(size, rank) + 1))
        self.extension: Tensor | None = None

    def forward(self, value: Tensor, domain: Tensor) -> Tensor:
        moments = self.moments if self.extension is None else self.extension
        mean, offset, log_scale, labelled = moments.unbind(1)
        # At −1 nothing is taken out, at 0 the instruments' part, and at 1 the whole shift.
        trust = (self.trust * 3).tanh()
        # Only labels can tell: the bound alone would always prefer to make the domains alike.
        trust = torch.lerp(trust.detach(), trust, labelled)
        less, more = trust.clamp_max(0), trust - trust.clamp_max(0)
        removed = offset * (1 + less) + (mean - self.reference[0] - offset) * more
        gain = (-(1 + less) * log_scale).exp()
        table = torch.cat([gain, mean * (1 - gain) - removed], 1)
        gain, shift = nn.functional.embedding(domain, table).chunk(2, -1)
        return torch.addcmul(shift, value, gain)

    def review(self, survey: Any) -> None:
        """The data does not change, so once is enough."""
        if survey.progress > 0:
            return
        rows, group = survey[self.reads].double(), survey.group
        counts, means, variances = domain_moments(rows, group, self.domains)
        source = torch.zeros_like(counts).index_add_(0, group, (~survey.target).to(counts.dtype))
        share = source / source.sum() if source.any() else counts / counts.sum()
        self.reference.copy_(
            torch.stack([share @ means, (share @ variances).sqrt().clamp_min(0.1)])
        )
        keep = torch.nonzero(~survey.target if source.any() else group >= 0).flatten()
        keep = keep[:: 1 + keep.numel() * rows.shape[1] // SAMPLED_VALUES]
        within = (rows[keep] - means[group[keep]]) / self.reference[1] / len(keep) ** 0.5
        _, spreads, axes = torch.linalg.svd(within, full_matrices=False)
        found = min(len(spreads), self.axes.shape[1])
        self.axes[:, :found] = axes[:found].T
        self.variances[:found] = spreads[:found].square()
        self.variances[-1] = spreads[found:].square().sum() / max(1, rows.shape[1] - found)
        self.moments.copy_(self._split(counts, means, variances))
        self.moments[:, 3] = ((source > 0) & (share < 1)).unsqueeze(1)

    def extend(self, survey: Any) -> None:
        """Add the domains that training never saw, each from its own rows."""
        count = max(self.domains, int(survey.group.max()) + 1)
        new = self._split(*domain_moments(survey[self.reads].double(), survey.group, count))
        self.extension = torch.cat([self.moments, new[self.domains :].to(self.moments)])

    def _split(self, counts: Tensor, means: Tensor, variances: Tensor) -> Tensor:
        (centre, spread), axes = self.reference.double(), self.axes.double()
        eigen, size = self.variances.double(), len(centre)
        counts = counts.clamp_min(1).unsqueeze(1)
        shift = (means - centre) / spread
        along = shift @ axes
        rest = shift - along @ axes.T
        squares = torch.cat([along.square(), rest.square().sum(1, keepdim=True)], 1)
        repeats = torch.ones_like(eigen)
        repeats[-1] = size - axes.shape[1]
        ratio = ((variances + 0.01 * spread**2) / (1.01 * spread**2)).log() / 2
        # Instruments that rescale most columns probably offset them too. But in a population,
        # spreads follow the means of skewed columns, so such a pattern is no sign of instruments.
        many = ratio.abs().median(1, keepdim=True).values > 0.05 + counts.rsqrt()
        follows = nn.functional.cosine_similarity(ratio, shift).unsqueeze(1) > 0.5
        doubt = DOUBT * torch.where(many, follows.double() - 1, 1)
        share = instrument_share(squares, repeats, eigen, counts, doubt)
        offset = (along * share[:, :-1]) @ axes.T + rest * share[:, -1:]
        trusted = (share * repeats).sum(1, keepdim=True) / size
        log_scale = ratio * trusted * many
        return torch.stack([means, offset * spread, log_scale, torch.zeros_like(means)], 1)


def domain_moments(rows: Tensor, group: Tensor, domains: int) -> tuple[Tensor, Tensor, Tensor]:
    counts = torch.bincount(group, minlength=domains).to(rows.dtype)
    means = group_means(rows, group, counts.clamp_min(1))
    return counts, means, group_means((rows - means[group]).square(), group, counts.clamp_min(1))


def instrument_share(
    squares: Tensor, repeats: Tensor, eigen: Tensor, counts: Tensor, doubt: Tensor
) -> Tensor:
    """The posterior share of each domain's shift, along each axis, that instruments explain.

    Along an axis of variance λ, the shift has variance a λ² from the population, b from the
    instruments, and λ / n from sampling. The prior on a and b is flat in their logarithms.
    """
    levels = torch.logspace(-5, 4, 19, dtype=eigen.dtype, device=eigen.device)
    population, instrument = torch.cartesian_prod(levels, levels).T.unsqueeze(-1)
    # Variances near 1 differ by chance, or by the selection itself, and tell nothing.
    reach = ((eigen / 0.5).clamp_max(1) * (eigen / 1.5).clamp_min(1)).square()
    shares = []
    for own, count, against in zip(
        squares.split(64), counts.split(64), doubt.split(64), strict=True
    ):
        total = population * reach + instrument + (eigen / count).unsqueeze(1)
        fit = -(repeats * total.log() + own.unsqueeze(1) / total).sum(-1, keepdim=True) / 2
        fit = fit - against.unsqueeze(1) * (instrument / (instrument + population))
        shares.append((fit.softmax(1) * instrument / total).sum(1))
    return torch.cat(shares)
