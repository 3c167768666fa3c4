"""A randomised step test: the one way to learn what a setpoint really does.

In ordinary running, setpoints follow what is expected of each coil, so their effect cannot be told from the
model's own mistakes. Here a coin decides each coil's direction, and nothing else about it can go with that.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from random import Random
from typing import Literal

from pydantic import BaseModel, Field

from millside.core.faults import Fault
from millside.core.records import Decision, Step

SWITCH = Fault.STEP_TEST.key  # its value is the plan
FEWEST_COILS = 10
SHARP = 0.3  # a gain counts as measured if its interval reaches no further than this share either way


@dataclass(frozen=True)
class StepDesign:
    """A law's part in a test. Sizes are in the unit of its prediction."""

    key: str  # of the line file's figure that the test measures
    stated: float  # that figure
    usual_size: float  # about as much as predictions scatter
    largest_size: float
    usual_hours: float  # in which a test of the usual length is surely done


class Plan(BaseModel, frozen=True, validate_by_name=True, serialize_by_alias=True):
    seed: int
    coils: int = Field(validation_alias="bars", serialization_alias="bars")  # how many get a step
    size: float = Field(validation_alias="size_um", serialization_alias="size_um")  # less where a limit binds
    until: float  # a test that is forgotten must not wake up days later
    stated: float = Field(validation_alias="gain_scale", serialization_alias="gain_scale")  # at the start
    key: str = "setpoint.gain_scale"

    def step(self, number: int) -> Step:
        up = Random(f"{self.seed} {number}").random() < 0.5
        return Step(self.seed, number, self.size if up else -self.size)


class Progress:
    """How far the latest test has come."""

    def __init__(self) -> None:
        self.made: Counter[int] = Counter()  # its steps, by its seed
        self.time = 0.0  # of the latest request

    def note(self, decision: Decision) -> None:
        self.time = decision.request.time
        if step := decision.situation.step:
            was_made = decision.step is not None and decision.valid
            self.made = Counter({step.test: step.number if was_made else step.number - 1})

    def next_step(self, plan: Plan, time: float) -> Step | None:
        return None if self.why_over(plan, time) else plan.step(self.made[plan.seed] + 1)

    def why_over(self, plan: Plan, time: float) -> str | None:
        if self.made[plan.seed] >= plan.coils:
            return f"all {plan.coils} steps were made"
        return "its time ran out" if time > plan.until else None


@dataclass(frozen=True)
class StepResult:
    effect: float  # that the agent expected of the step
    predicted: float  # the error that it expected without one
    error: float  # measured less target


@dataclass(frozen=True)
class Gain:
    """The true effect as a multiple of the expected one, with its 95 % interval."""

    value: float
    low: float
    high: float

    @property
    def verdict(self) -> Literal["reversed", "confirmed", "rescale", "undecided"]:
        if self.high < 0:
            return "reversed"
        if self.low <= 0:
            return "undecided"
        return "confirmed" if self.low <= 1 <= self.high else "rescale"


@dataclass(frozen=True)
class StepTest:
    plan: Plan
    started: float
    running: bool
    trials: list[StepResult]

    @property
    def gain(self) -> Gain | None:
        return estimate(self.trials)

    @property
    def measured(self) -> float | None:
        """The largest figure that the test allows, once it is sharp enough to rely on."""
        gain = self.gain
        if gain is None or gain.high - gain.value > SHARP * gain.value:
            return None
        return gain.high * self.plan.stated

    def against(self, today: StepDesign | None) -> Gain | None:
        """The gain as a multiple of the figure that the line file has now. None while it is still open."""
        gain = self.gain
        if gain is None or today is None or (self.running and gain.verdict == "undecided"):
            return None
        return Gain(*(each * self.plan.stated / today.stated for each in astuple(gain)))

    def conclusion(self) -> str:
        if (gain := self.gain) is None:
            return f"{len(self.trials)} steps have a result, which is too few to tell the gain."
        found = f"The true gain is {gain.value:.2f} times the expected one"
        found += f" (95 % interval {gain.low:.2f} to {gain.high:.2f}, from {len(self.trials)} coils). "
        advice = {
            "reversed": "THE SIGN IS REVERSED: go back to shadow, and check the PLC's program.",
            "undecided": "That does not show that setpoints act at all: check the PLC, or test longer.",
            "confirmed": "That agrees with the line file.",
            "rescale": f"Set {self.plan.key} to {gain.value * self.plan.stated:.3g}.",
        }
        return found + advice[gain.verdict]


def estimate(trials: Sequence[StepResult]) -> Gain | None:
    """Least squares of the error on the step. Allowing for the prediction only narrows the interval."""
    if len(trials) < FEWEST_COILS:
        return None
    ones = [1.0] * len(trials)
    predicted = _rest([trial.predicted for trial in trials], ones)
    steps = _rest(_rest([trial.effect for trial in trials], ones), predicted)
    errors = _rest(_rest([trial.error for trial in trials], ones), predicted)
    spread, freedom = _dot(steps, steps), len(trials) - 3
    if spread <= 1e-9 * sum(trial.effect**2 for trial in trials):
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
