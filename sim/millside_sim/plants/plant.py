"""What both simulated plants look like from outside: a coil comes up, gets a setpoint or none, and is made.

All random draws happen in `next_coil`, so one seed gives the same coils whatever setpoints are applied.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from random import Random
from typing import Any, Protocol

START = 1735689600.0  # the simulated clock starts on 1 January 2025

Value = float | str


@dataclass(frozen=True)
class Variant:
    """A plant that differs from the ordinary one, to show that the agent does no harm there."""

    gain: float = 1.0  # what a trim does, or what the iron gauge shows of a miss, as a multiple of the usual
    learnable: bool = True  # if not, what the plant's own practice leaves over is white noise
    cobbles: float = 0.0  # mill: the share of bars that are lost
    campaign_inputs: bool = True  # mill: whether Level 2 keeps the paper's 19 campaign inputs
    drift: float = 0.0  # unannounced: µm of crown, or K that the strip needs more to alloy
    drift_after: int = 0  # coils
    drift_over: int = 1  # the coils over which it builds up
    frozen_after: float = math.inf  # heater: the coils after which the iron gauge freezes

    def drift_at(self, coil_number: int) -> float:
        return self.drift * clip((coil_number - self.drift_after) / self.drift_over, 0, 1)


ORDINARY = Variant()


@dataclass(frozen=True)
class Order:
    """The next coil, as the PLC's tags show it at the request."""

    coil_id: str
    time: float
    values: dict[str, Value]  # by input name


@dataclass(frozen=True)
class Setpoint:
    value: float | list[float]  # °C, or each stand's bending in kN
    outputs: Mapping[str, Any] = field(default_factory=dict)  # what else the law gives with it


@dataclass(frozen=True)
class Result:
    time: float
    values: dict[str, float]  # by the keys of `plc.result`; `measured` is NaN where there is none
    columns: dict[str, float]  # the same as the history file has it
    truth: dict[str, float] = field(default_factory=dict)  # for scoring only: no PLC knows this
    late: int = 0  # how many more coils are asked for before the gauge reports this one


class Plant(Protocol):
    def next_coil(self) -> Order: ...

    def finish(self, setpoint: Setpoint | None = None) -> Result:
        """Makes the coil that `next_coil` announced. With no setpoint, the plant follows its own practice."""
        ...


class Wander:
    """A value that drifts about its mean: AR(1)."""

    def __init__(self, rng: Random, mean: float, sd: float, memory: float) -> None:
        self.rng, self.mean, self.memory = rng, mean, memory
        self.step_sd = sd * math.sqrt(1 - memory**2)
        self.offset = rng.gauss(0, sd)

    def __call__(self) -> float:
        self.offset = self.memory * self.offset + self.rng.gauss(0, self.step_sd)
        return self.mean + self.offset


def clip(value: float, low: float, high: float) -> float:
    return float(max(low, min(high, value)))


def round_to(value: float, step: float) -> float:
    return float(step * round(value / step))
