"""How far each source was off on finished coils."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from millside.core.coil import Coil
from millside.core.line import Line


@dataclass(frozen=True, slots=True)
class Score:
    """One result. A coil that says nothing about a source has None there."""

    truth: float | None = None  # the prediction that would have been right
    model: float | None = None  # each source's prediction less the truth
    formula: float | None = None
    plant: float | None = None  # its own practice: Level 2's preset, or the operators' setpoint


def score(line: Line, coil: Coil) -> Score:
    """The model is not scored on a coil that it was unfit to answer."""
    decision, truth = coil.decision, coil.right_value
    if decision is None or truth is None:
        return Score()
    practice = 0.0 if line.law.aim_input else None
    if line.law.quality and not coil.applied:
        practice = coil.setpoint_used
    guesses = decision.model if decision.model_was_fit else None, decision.formula, practice
    return Score(truth, *(None if guess is None else guess - truth for guess in guesses))


def rms(values: Iterable[float]) -> float:
    squares = [value * value for value in values]
    return math.sqrt(sum(squares) / len(squares))


def capped(value: float, cap: float) -> float:
    return max(-cap, min(cap, value))
