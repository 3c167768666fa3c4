"""How far each source was off on finished coils, and the tests that the watch puts those errors to."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from millside.core.features import ERROR_WEIGHT, Coil
from millside.core.line import Line


@dataclass(frozen=True, slots=True)
class Score:
    """One result. A coil that says nothing about a source has None there."""

    truth: float | None = None  # mill: the error at the preset. Other lines: the setpoint that was right
    model: float | None = None  # each source's prediction less the truth
    formula: float | None = None
    spoilt: bool = False  # the model's setpoint was applied, and the coil came out bad


@dataclass(frozen=True, slots=True)
class Trimmed:
    """A bar as it was rolled, µm. The effect is 0 where no trim was applied."""

    error: float
    predicted: float
    effect: float
    step: bool = False  # the trim was a step test's, and not meant to help


def score(line: Line, coil: Coil) -> Score:
    decision, outcome = coil.decision, coil.outcome
    assert decision and outcome
    if line.mill:
        truth = coil.error
    elif not outcome.good:
        return Score(spoilt=coil.applied and decision.source == "model" and line.heater is not None)
    else:
        truth = outcome.measured
        # The agent's own setpoint, reported back, is no evidence for any source.
        if coil.applied and (line.heater or math.isclose(truth or 0, decision.prediction or 0, rel_tol=1e-4)):
            truth = None
    if truth is None:
        return Score()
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


def backwards(bars: Sequence[Trimmed], least_noise: float) -> float:
    """The evidence that the crown moves against the trims: Page's CUSUM of the log-likelihood ratio of a gain
    of -1 to a gain of 1."""
    # What earlier trims failed to do is in the smoothed error, and so in the prediction, already. Only the
    # part of a trim that is new can surprise.
    news, smoothed = [], 0.0
    for bar in bars:
        news.append((bar.effect - smoothed, bar.error - bar.predicted - smoothed))
        smoothed += ERROR_WEIGHT * (bar.effect - smoothed)
    gain = sum([trim * seen for trim, seen in news]) / max(sum([trim * trim for trim, _ in news]), 1e-9)
    noise, total = max(rms([seen - gain * trim for trim, seen in news]), least_noise), 0.0
    for trim, seen in news:
        total = max(0.0, total - 2 * trim * held(seen, 2 * noise) / noise**2)
    return total


def overshoot(trimmed: Sequence[Trimmed]) -> float:
    """By how many standard errors the trimmed bars are worse than they would have been at the preset."""
    losses = [bar.error**2 - (bar.error - bar.effect) ** 2 for bar in trimmed]
    return sum(losses) / math.sqrt(sum([loss * loss for loss in losses]) or 1)


def held(value: float, cap: float) -> float:
    return cap if value > cap else -cap if value < -cap else value
