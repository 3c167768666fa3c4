"""Where things go in the two pictures. Positions are percentages, so text keeps its size on any screen."""

import math
from dataclasses import dataclass
from typing import Any

from millside.config.setpoint import Bending

TIME_LABELS = 5
MIN_SLOTS = 20


@dataclass
class StandBar:
    setpoint: float
    trim: float
    high: float  # these three are measured down from the top
    preset: float
    top: float


def bars(mill: Bending, answer: dict[str, Any]) -> list[StandBar]:
    """All stands share one scale, from 0 to the strongest actuator's limit."""
    full = max(*(high for _, high in mill.ranges), *answer["setpoint"], 1)
    stands = zip(mill.ranges, answer["preset"], answer["trim"], answer["setpoint"], strict=False)
    return [
        StandBar(
            setpoint,
            trim,
            *(round(100 * (1 - force / full), 2) for force in (high, preset, setpoint)),
        )
        for (_, high), preset, trim, setpoint in stands
    ]


@dataclass
class Dot:
    row: dict[str, Any]
    x: float
    predicted: float | None
    measured: float | None


@dataclass
class Chart:
    dots: list[Dot]
    slot: float  # the width that one coil has
    levels: list[tuple[float, float]]  # each grid line's value and position
    labelled: list[Dot]


def grid(low: float, high: float) -> list[float]:
    """Round values that take in both ends."""
    span = max(high - low, 0.01 * max(abs(low), abs(high))) or 1
    power = 10 ** math.floor(math.log10(span / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if 5 * power * factor >= span)
    first = math.floor(low / step)
    return [k * step for k in range(first, max(math.ceil(high / step), first + 1) + 1)]


def chart(rows: list[dict[str, Any]]) -> Chart | None:
    """A mill's crowns are drawn as the distance from their target, which changes from bar to bar."""

    def value(row: dict[str, Any], key: str) -> float | None:
        known = (
            row[key] is not None
            and math.isfinite(row[key])
            and ("trim" not in row or row["target"] is not None)
        )
        return row[key] - (row["target"] or 0) if known else None

    pairs = [(value(row, "predicted"), value(row, "measured")) for row in rows]
    values = [v for pair in pairs for v in pair if v is not None]
    if not values:
        return None
    levels, slot = grid(min(values), max(values)), 100 / max(len(rows), MIN_SLOTS)

    def height(v: float | None) -> float | None:
        return None if v is None else round(100 * (levels[-1] - v) / (levels[-1] - levels[0]), 2)

    dots = [
        Dot(row, round(100 - slot * (len(rows) - k - 0.5), 2), *map(height, pair))
        for k, (row, pair) in enumerate(zip(rows, pairs, strict=True))
    ]
    every = round(100 / slot / TIME_LABELS)
    return Chart(dots, slot, [(v, height(v) or 0) for v in levels], dots[-1 - every // 3 :: -every])
