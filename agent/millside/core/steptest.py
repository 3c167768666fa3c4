"""A randomised bending test: the one way to learn what a trim really does.

In ordinary rolling, trims follow the expected error, so their effect cannot be told from the model's own
mistakes. Here a coin decides each bar's direction, and nothing else about the bar can go with it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Literal

from pydantic import BaseModel

from millside.core.faults import Fault
from millside.core.records import Step

SWITCH = Fault.STEP_TEST.key  # its value is the plan
FEWEST_BARS = 10

Verdict = Literal["reversed", "confirmed", "rescale", "undecided"]


class Plan(BaseModel, frozen=True):
    seed: int
    bars: int  # how many get a step
    size_um: float  # of each step; less where a limit binds
    until: float  # a test that is forgotten must not wake up days later
    gain_scale: float  # the line file's, at the start

    def step(self, number: int) -> Step:
        up = Random(f"{self.seed} {number}").random() < 0.5
        return Step(self.seed, number, self.size_um if up else -self.size_um)


@dataclass(frozen=True)
class Trial:
    effect_um: float  # that the agent expected of the step
    predicted_um: float  # the error that it expected without one
    error_um: float  # measured less target


@dataclass(frozen=True)
class Gain:
    """The true effect as a multiple of the expected one, with its 95 % interval."""

    value: float
    low: float
    high: float

    @property
    def verdict(self) -> Verdict:
        if self.high < 0:
            return "reversed"
        if self.low <= 0:
            return "undecided"
        return "confirmed" if self.low <= 1 <= self.high else "rescale"


def estimate(trials: Sequence[Trial]) -> Gain | None:
    """Least squares of the error on the step. Allowing for the prediction only narrows the interval."""
    if len(trials) < FEWEST_BARS:
        return None
    ones = [1.0] * len(trials)
    predicted = _rest([trial.predicted_um for trial in trials], ones)
    steps = _rest(_rest([trial.effect_um for trial in trials], ones), predicted)
    errors = _rest(_rest([trial.error_um for trial in trials], ones), predicted)
    spread, freedom = _dot(steps, steps), len(trials) - 3
    if spread < 1e-6:
        return None
    misses = _rest(errors, steps)
    student = 1.96 + 2.37 / freedom + 3.2 / freedom**2  # within 0.002 of the t table
    gain, half = _dot(steps, errors) / spread, student * math.sqrt(_dot(misses, misses) / freedom / spread)
    return Gain(gain, gain - half, gain + half)


def _dot(a: list[float], b: list[float]) -> float:
    return sum(x * y for x, y in zip(a, b, strict=True))


def _rest(values: list[float], cause: list[float]) -> list[float]:
    """What is left of `values` once the part that goes with `cause` is taken out."""
    slope = _dot(values, cause) / size if (size := _dot(cause, cause)) > 1e-12 else 0.0
    return [value - slope * part for value, part in zip(values, cause, strict=True)]
