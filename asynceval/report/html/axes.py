"""Chart axes. Positions are in percent of the plot, so a chart fits any width without scaling its text."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

_MOST_STEPS = 6


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: tuple[float, ...]
    logarithmic: bool = False

    def at(self, value: float) -> float:
        scale = math.log if self.logarithmic else float
        value = min(max(value, self.low), self.high)
        return round(100 * (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low)), 2)


PERCENT = Axis(0, 100, (0, 25, 50, 75, 100))


def linear_axis(values: Iterable[float]) -> Axis:
    """Covers the values and zero, and ends on round numbers."""
    known = [0, *values]
    low, high = min(known), max(known)
    if low == high:
        high = 1
    rough = (high - low) / _MOST_STEPS
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= rough)
    ticks = tuple(step * count for count in range(math.floor(low / step), math.ceil(high / step) + 1))
    return Axis(ticks[0], ticks[-1], ticks)


def price_axis(values: list[float]) -> Axis:
    """Logarithmic where a linear axis would pile the cheap runs up at zero."""
    if min(values) <= 0 or max(values) < 30 * min(values):
        return linear_axis([1.05 * max(values)])
    powers = range(math.floor(math.log10(min(values))), math.ceil(math.log10(max(values))) + 1)
    ticks = tuple(10.0**power for power in powers)
    return Axis(ticks[0], ticks[-1], ticks, logarithmic=True)
