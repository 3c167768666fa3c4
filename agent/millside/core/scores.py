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
    spoilt: bool = False  # the model's setpoint was applied, and the coil came out bad
    correction: float = 0.0  # the part of the model's prediction that came from earlier results
    came_after: str = ""  # the latest coil that had been asked for when the result came


def score(line: Line, coil: Coil) -> Score:
    decision, outcome = coil.decision, coil.outcome
    assert decision and outcome
    truth = coil.right_value
    spoilt = coil.applied and decision.source == "model" and line.law.spoilt(outcome)
    if truth is None:
        return Score(spoilt=spoilt)
    model, formula = (
        None if guess is None else guess - truth for guess in (decision.model, decision.formula)
    )
    return Score(truth, model, formula, spoilt, decision.corrected_by or 0.0)


def is_judged(line: Line, coil: Coil) -> bool:
    """Whether the coil has a result. A line that steers by quality waits for the quality."""
    outcome = coil.outcome
    return outcome is not None and (not line.law.quality or outcome.quality is not None or outcome.spoilt)


def mean(values: Iterable[float], cap: float = math.inf) -> float:
    """With each value limited to plus or minus `cap`, so that one bad reading cannot decide."""
    kept = [capped(value, cap) for value in values]
    return sum(kept) / len(kept)


def rms(values: Iterable[float], cap: float = math.inf) -> float:
    return math.sqrt(mean([value * value for value in values], cap * cap))


def capped(value: float, cap: float) -> float:
    return max(-cap, min(cap, value))
