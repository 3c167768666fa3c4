"""Where things go in the pictures. Positions are percentages, so text keeps its size on any screen."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

STEPS, FEWEST_SLOTS, MOST_POINTS = 5, 20, 800


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    marks: dict[float, str]

    def at(self, value: float) -> float:
        """From the low end. A value that is off the scale is drawn at its edge."""
        return round(100 * min(max((value - self.low) / (self.high - self.low), 0), 1), 2)


def grid(low: float, high: float) -> list[float]:
    """Round values that take in both ends."""
    span = max(high - low, 1e-4 * max(abs(low), abs(high))) or 1
    power = 10 ** math.floor(math.log10(span / STEPS))
    step = next(power * factor for factor in (1, 2, 5, 10) if STEPS * power * factor >= span)
    first = math.floor(low / step)
    return [k * step for k in range(first, max(math.ceil(high / step), first + 1) + 1)]


def axis(values: Iterable[float | None], *including: float) -> Axis:
    """It leaves a few wild values off, so that they do not flatten the rest."""
    known = sorted(value for value in values if value is not None and math.isfinite(value))
    skipped = max(2, len(known) // 50)
    if len(known) > 10 * skipped:
        low, high = known[skipped], known[-1 - skipped]
        reach = high - low or math.inf
        known = [value for value in known if low - reach <= value <= high + reach]
    ends = [*known, *including] or [0]
    levels = grid(min(ends), max(ends))
    marks = {level: f"{level:.10g}".replace("-", "\N{MINUS SIGN}") for level in levels}
    return Axis(levels[0], levels[-1], marks)


def coil_axis(times: list[str]) -> Axis:
    """A slot for each coil, with the newest at the right edge."""
    coils, slots = len(times), max(len(times), FEWEST_SLOTS)
    marked = range(coils - 1 - slots // 15, -1, -(slots // 5))
    return Axis(coils - slots - 0.5, coils - 0.5, {place: times[place] for place in marked})


@dataclass(frozen=True)
class Plot:
    """Named series of points, which are drawn as dots unless they are `joined`."""

    x: Axis
    y: Axis
    series: dict[str, list[tuple[float, float]]]
    joined: Collection[str] = ()
    band: tuple[float, float] | None = None

    @property
    def off_scale(self) -> int:
        points = (point for each in self.series.values() for point in each)
        return sum(not (self.x.low <= x <= self.x.high and self.y.low <= y <= self.y.high) for x, y in points)


def plot(
    across: ArrayLike,
    series: Mapping[str, ArrayLike],
    joined: Collection[str] = (),
    band: tuple[float, float] | None = None,
    spell: Callable[[float], str] | None = None,
) -> Plot:
    """A long series is thinned evenly. `spell` writes out the marks where `across` is a time."""
    points = {}
    for name, values in series.items():
        pairs = np.column_stack([across, values]).astype(float)
        pairs = pairs[np.isfinite(pairs).all(axis=1)]
        points[name] = [(x, y) for x, y in pairs[:: len(pairs) // MOST_POINTS + 1].tolist()]
    xs, ys = ([point[side] for each in points.values() for point in each] for side in (0, 1))
    x = axis(xs)
    if spell and xs:
        first, span = min(xs), max(xs) - min(xs) or 1
        marked = [first + share * span for share in (0.15, 0.5, 0.85)]
        x = Axis(first, first + span, {time: spell(time) for time in marked})
    return Plot(x, axis(ys, *band or ()), points, joined, band)


def histogram(series: Mapping[str, NDArray[np.float64]]) -> Plot:
    scale = axis(np.concatenate(list(series.values())).tolist())
    edges = np.linspace(scale.low, scale.high, 41)
    counts = {name: np.histogram(each.clip(scale.low, scale.high), edges)[0] for name, each in series.items()}
    drawn = plot((edges[1:] + edges[:-1]) / 2, counts, joined=series)
    return replace(drawn, y=axis([], 0, *map(max, counts.values())))
