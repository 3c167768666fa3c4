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


def score(line: Line, coil: Coil) -> Score:
    decision, outcome = coil.decision, coil.outcome
    assert decision and outcome
    truth = coil.right_value
    if truth is None:
        on_model = coil.applied and decision.source == "model"
        return Score(spoilt=line.law.judged_by_good and on_model and outcome.spoilt)
    model, formula = (
        None if guess is None else guess - truth for guess in (decision.model, decision.formula)
    )
    return Score(truth, model, formula)


def mean(values: Iterable[float], cap: float = math.inf) -> float:
    """With each value held to `cap`, so that one bad reading cannot decide."""
    kept = [held(value, cap) for value in values]
    return sum(kept) / len(kept)


def rms(values: Iterable[float], cap: float = math.inf) -> float:
    return math.sqrt(mean([value * value for value in values], cap * cap))


def held(value: float, cap: float) -> float:
    return max(-cap, min(cap, value))
