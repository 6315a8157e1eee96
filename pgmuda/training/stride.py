"""The update of parameters that are in the data's own units.

Adam moves a number by about its learning rate a step. That suits a network on standardised columns,
but the mean of some heights starts 170 from its place, and would never get there.
"""

import math
from collections.abc import Iterable

from torch import Tensor, nn

from pgmuda.runtime import Network, Table

RATE, MOST_BOOST = 0.05, 10.0
"""A table's learning rate is raised to this, but by no more than this factor."""
FAST, SLOW = 0.1, 0.02
"""The share of each new slope in the momentum, and in the trend and the mean square."""
GROWTH = 0.1


class Strides:
    """For `far` tables and networks' heads: Adam with a short memory, and a stride for each entry.

    A stride grows while the slope keeps to its trend and shrinks when it turns, as in the
    delta-bar-delta rule of Jacobs (1988). It is at most the boost times 1 + the entry's size.
    """

    def __init__(self, parts: Iterable[nn.Module], rate: float) -> None:
        self.log_boost = math.log(min(MOST_BOOST, max(1.0, RATE / rate)))
        self.floors: dict[nn.Parameter, float] = {}
        for part in parts:
            if isinstance(part, Table) and part.far:
                self.floors |= dict.fromkeys(part.parameters(), self.log_boost)
            elif isinstance(part, Network) and part.far:
                head = list(part.blocks[-1].parameters())
                # Squashed inputs hardly vary, so the bias does the travelling, as a table would.
                moving = [p for p in head if p.dim() == 1] if part.squash else head
                self.floors |= dict.fromkeys(moving, self.log_boost * part.squash)
        self.state = {p: p.new_zeros(4, *p.shape) for p in self.floors}

    def ascend(self, parameter: nn.Parameter, slope: Tensor, rate: Tensor) -> None:
        square, momentum, trend, log_stride = self.state[parameter]
        square.lerp_(slope.square(), SLOW)
        unit = (slope / (square.sqrt() + 1e-18)).clamp(-3, 3)
        grown = log_stride.addcmul(unit, trend + momentum, value=GROWTH)
        ceiling = parameter.abs().log1p() + self.log_boost
        log_stride.copy_(grown.clamp_min(self.floors[parameter]).minimum(ceiling))
        momentum.lerp_(unit, FAST)
        trend.lerp_(unit, SLOW)
        parameter.addcmul_(momentum, log_stride.exp() * rate)
