"""Where things go in the pictures. Positions are percentages, so text keeps its size on any screen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from millside.core.records import Trim

TIME_LABELS = 5
MIN_SLOTS = 20


@dataclass(frozen=True)
class StandBar:
    setpoint: float
    trim: float
    preset: float  # these two are measured down from the top
    top: float


def bars(trim: Trim, strongest: float) -> list[StandBar]:
    """All stands share one scale, from 0 to the strongest actuator's limit."""
    setpoints = [preset + step for preset, step in zip(trim.preset, trim.trim, strict=True)]
    full = max(strongest, *setpoints, 1)
    return [
        StandBar(setpoint, step, round(100 * (1 - preset / full), 2), round(100 * (1 - setpoint / full), 2))
        for setpoint, step, preset in zip(setpoints, trim.trim, trim.preset, strict=True)
    ]


@dataclass(frozen=True)
class Chart:
    levels: list[float]  # of the grid lines, lowest first
    coils: int

    @property
    def slot(self) -> float:
        """The width that one coil has."""
        return 100 / max(self.coils, MIN_SLOTS)

    def x(self, place: int) -> float:
        """The newest coil is at the right edge."""
        return round(100 - self.slot * (self.coils - place - 0.5), 2)

    def y(self, value: float) -> float:
        return round(100 * (self.levels[-1] - value) / (self.levels[-1] - self.levels[0]), 2)

    @property
    def labelled(self) -> range:
        """The places that get a time."""
        every = round(100 / self.slot / TIME_LABELS)
        return range(self.coils - 1 - every // 3, -1, -every)


def grid(low: float, high: float, steps: int = 5) -> list[float]:
    """Round values that take in both ends."""
    span = max(high - low, 0.01 * max(abs(low), abs(high))) or 1
    power = 10 ** math.floor(math.log10(span / steps))
    step = next(power * factor for factor in (1, 2, 5, 10) if steps * power * factor >= span)
    first = math.floor(low / step)
    return [k * step for k in range(first, max(math.ceil(high / step), first + 1) + 1)]


def chart(coils: int, values: Sequence[float | None]) -> Chart | None:
    known = [value for value in values if value is not None]
    return Chart(grid(min(known), max(known), steps=4), coils) if known else None
