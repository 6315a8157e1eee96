"""Where a column's numbers lie, apart from its outliers and its codes for a missing value."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import evolve
from numpy.typing import NDArray

from pgmuda.data.codec import Field
from pgmuda.data.split import Index, Mask
from pgmuda.data.tabular.table import FEW
from pgmuda.errors import DataError

Numbers = NDArray[Any]

RARE = 5
"""What fewer cells than this hold is not stored with a run, since it could identify a row."""
_GAP = 5
"""Outliers lie beyond a gap this many times as wide as the range of the other values."""
_OUTLIER_SHARE = 0.05
_SAMPLE = 5000
_NINES = [10**digits - 1 for digits in range(3, 10)]
_SENTINELS = np.array([*_NINES, 999.9, 9999.9, -99, -99.9, -99.99, -999.9, -999.25, -999.99])
_SENTINELS = np.r_[_SENTINELS, -9999.9, -32768, [-nines for nines in _NINES]]


def fit_range(item: Field, known: Numbers, domain: Index | None, rows: int, scale: bool) -> Field:
    """The centre, scale and bounds of a column that has these `known` values in `rows` rows.

    Without `scale` it stays in its own units, where an outlier is the model's business.
    """
    if not len(known):
        return item
    wild = _outliers(known, domain) if scale else None
    usual = known if wild is None else known[~wild]
    center, spread = _moments(item.column, usual, rows)
    item = evolve(item, bounds=bounds_of(usual), clip=wild is not None, fill=center)
    return evolve(item, center=center, scale=spread) if scale else item


def bounds_of(values: Numbers) -> tuple[float, ...]:
    """The range, widened on each side by its own width, and rounded so as to show no value."""
    low, high = float(values.min()), float(values.max())
    width = high - low or max(abs(high), 1.0)
    if not 1e-300 < width < 1e300:
        return ()
    digits = -math.floor(math.log10(width))
    step = 10.0**-digits
    return round(low - width - step / 2, digits), round(high + width + step / 2, digits)


def find_sentinels(known: Numbers) -> tuple[float, ...]:
    """The numbers such as -999 that lie too far from the other values to be measurements."""
    if not len(known) or not _may_hold_sentinels(known):
        return ()
    coded = is_among(known, _SENTINELS)
    others = known[~coded]
    if not coded.any() or not len(others) or others.min() == others.max():
        return ()
    wild = _outliers(others, None)
    others = others if wild is None else others[~wild]
    codes = _SENTINELS[is_among(_SENTINELS.astype(known.dtype), np.unique(known[coded]))]
    only_negative = (codes < 0) & (others.min() >= 0)
    return tuple(codes[only_negative | _too_far(codes, bounds_of(others))].tolist())


def are_sentinels(values: Numbers, item: Field) -> Mask:
    """The field's own sentinels, and others that lie as far out."""
    if not item.bounds or not _may_hold_sentinels(values):
        return np.zeros(len(values), dtype=bool)
    return is_among(values, [*item.sentinels, *_SENTINELS[_too_far(_SENTINELS, item.bounds)]])


def _may_hold_sentinels(values: Numbers) -> bool:
    return bool(((values <= -99) | (values >= 999)).any())


def is_among(values: Numbers, codes: Any) -> Mask:
    # A float32 array holds -999.9 as the nearest number that it can.
    return np.isin(values, np.asarray(codes, values.dtype if values.dtype.kind == "f" else float))


def _too_far(codes: Numbers, bounds: Sequence[float]) -> Mask:
    """A positive code must lie further out, since 999 is also a price and a count."""
    low, high = bounds or (-np.inf, np.inf)
    return np.where(codes < 0, codes < low, codes > high + (high - low))


def _outliers(known: Numbers, domain: Index | None) -> Mask | None:
    """The values beyond a wide gap, if they would squeeze the others together when scaled."""
    # Among distinct values, neither a run of zeros nor a repeated code moves the middle.
    distinct = np.unique(known[:: max(1, len(known) // _SAMPLE)]).astype(np.float64)
    if len(known) < FEW or len(distinct) < 2:
        return None
    trim = min(math.ceil(len(distinct) * _OUTLIER_SHARE), (len(distinct) - 1) // 2)
    low, high = distinct[trim], distinct[-1 - trim]
    with np.errstate(over="ignore", invalid="ignore"):
        width = max(high - low, np.diff(distinct).min())
        if known.min() >= low - _GAP * width and known.max() <= high + _GAP * width:
            return None
        high = _before_gap(high, np.unique(known[known > high]), width)
        low = -_before_gap(-low, np.unique(-known[known < low].astype(np.float64)), width)
        wild = np.asarray((known < low) | (known > high))
        if not _are_strays(known, wild, domain):
            return None
        flattened = not known.std(dtype=np.float64) <= 2 * known[~wild].std(dtype=np.float64)
    return wild if flattened else None


def _before_gap(edge: float, beyond: Numbers, width: float) -> float:
    """The last value that is reached from `edge` by steps no wider than `_GAP` ranges so far."""
    steps = np.r_[edge, beyond]
    wide = np.diff(steps) > _GAP * (width + steps[:-1] - edge)
    return float(steps[wide.argmax()] if wide.any() else steps[-1])


def _are_strays(known: Numbers, wild: Mask, domain: Index | None) -> bool:
    """Whether far values are one repeated code or a few slips, and not a domain that has moved."""
    if not wild.any():
        return False
    if known[wild].min() == known[wild].max():
        return bool(wild.mean() < 0.5)
    if domain is not None:
        far, every = np.bincount(domain, wild), np.bincount(domain)
        if ((far > every / 2) & (far >= RARE)).any():
            return False
    return bool(wild.sum() <= max(2, _OUTLIER_SHARE * len(known)))


def _moments(column: str, values: Numbers, rows: int) -> tuple[float, float]:
    """The mean and standard deviation, or round numbers where those would give a cell away."""
    first = values[: 2 * RARE + 1]
    common = float(np.sort(first)[len(first) // 2]) if len(values) >= 2 * RARE else 0.0
    odd = values[values != common]
    if len(odd) < RARE and (rows >= FEW or len(values) < rows / 2):
        reach = float(np.abs(odd.astype(np.float64) - common).max(initial=0))
        return common, 10.0 ** math.floor(math.log10(reach)) if reach else 1.0
    if values.min() == values.max():
        return float(values.min()), 1.0
    with np.errstate(over="ignore", invalid="ignore"):
        center, scale = float(values.mean(dtype=np.float64)), float(values.std(dtype=np.float64))
    if not 0 < scale < np.inf:
        raise DataError(f"column `{column}` has numbers too large or small to use; rescale it")
    return center, scale
