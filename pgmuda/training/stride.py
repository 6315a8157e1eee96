"""The update of free parameters that are in the data's own units.

Adam moves a number by about its learning rate a step. That suits a network on standardised columns,
but the mean of some heights starts 170 from its place, and would never get there.
"""

from collections.abc import Iterable

from torch import Tensor, nn

RATE, MOST_BOOST = 0.05, 10.0
"""The learning rate is raised to this, but by no more than this factor."""
FAST, SLOW = 0.1, 0.02
"""The share of each new slope in the momentum, and in the trend and the mean square."""
GROWTH = 0.1


class Strides:
    """Adam with a short memory, and a stride for each entry.

    A stride grows while the slope keeps to its trend and shrinks when it turns, as in the
    delta-bar-delta rule of Jacobs (1988). It is at least 1, and at most 1 + the entry's size.
    """

    def __init__(self, parameters: Iterable[nn.Parameter], rate: float) -> None:
        self.boost = min(MOST_BOOST, max(1.0, RATE / rate))
        self.state = {p: p.new_zeros(4, *p.shape) for p in parameters}

    def ascend(self, parameter: nn.Parameter, slope: Tensor, rate: Tensor) -> None:
        square, momentum, trend, log_stride = self.state[parameter]
        square.lerp_(slope.square(), SLOW)
        unit = (slope / (square.sqrt() + 1e-18)).clamp(-3, 3)
        grown = log_stride.addcmul(unit, trend + momentum, value=GROWTH)
        log_stride.copy_(grown.clamp_min(0).minimum(parameter.abs().log1p()))
        momentum.lerp_(unit, FAST)
        trend.lerp_(unit, SLOW)
        parameter.addcmul_(momentum, log_stride.exp() * rate, value=self.boost)
