"""Scores the recorded model and a candidate against the results, on coils that are new to the candidate."""

import math
from dataclasses import dataclass
from itertools import pairwise
from statistics import NormalDist, fmean, stdev
from typing import Literal

from millside.core.formatting import setpoint_text
from millside.core.line import Line
from millside.core.model_card import Learned
from millside.core.scores import rms
from millside.journal.database import Journal
from millside.journal.queries import judged

FEWEST = 30  # coils
SURE = 0.95
ANY_TIME_ZONE_S = 12 * 3600

CoilErrors = tuple[float, float, float]  # its time, the old model's error and the new one's


@dataclass(frozen=True)
class ModelScores:
    coils: int  # with a result and an answer from both, and new to the candidate
    learned: int | None  # those left out because the candidate has learned them; None if that is unknown
    old_rmse: float | None = None
    new_rmse: float | None = None
    better: Literal["old", "new"] | None = None  # None where the lead may be luck
    confidence: float | None = None  # that the one with the lower RMSE is better


def score_both(
    line: Line, journal: Journal, predictions: dict[int, float | None], learned: Learned | None
) -> ModelScores:
    """On the believed results. `predictions` are the candidate's, by the journal's id."""
    errors: list[CoilErrors] = []
    last_learned = None  # how many of those lie up to the end of the candidate's history
    entries = journal.entries(after=min(predictions) - 1, before=max(predictions) + 1)
    for entry, coil, _ in judged(line, journal, entries):
        old, new, right = entry.decision.model, predictions.get(entry.id), coil.right_value
        if coil.teaches and old is not None and new is not None and right is not None:
            errors.append((entry.decision.request.time, old - right, new - right))
        if learned and coil.id in learned.last_coils:
            last_learned = len(errors)
    if last_learned is not None:
        return _scores(errors[last_learned:], last_learned)
    if learned is None or learned.until is None:
        return _scores(errors, None)
    # A history with coil ids does not reach into these coils, or one of its last would be among them.
    end = learned.until + (0 if learned.last_coils else ANY_TIME_ZONE_S)
    unseen = [error for error in errors if error[0] > end]
    return _scores(unseen, len(errors) - len(unseen))


def _scores(errors: list[CoilErrors], learned: int | None) -> ModelScores:
    if not errors:
        return ModelScores(0, learned)
    _, olds, news = zip(*errors, strict=True)
    if len(errors) < FEWEST:
        return ModelScores(len(errors), learned, rms(olds), rms(news))
    confidence = _confidence([before**2 - after**2 for before, after in zip(olds, news, strict=True)])
    leader: Literal["old", "new"] = "new" if rms(news) < rms(olds) else "old"
    better = leader if confidence >= SURE else None
    return ModelScores(len(errors), learned, rms(olds), rms(news), better, confidence)


def _confidence(gains: list[float]) -> float:
    """One-sided, that the mean is not 0. Neighbouring coils err alike, so whole stretches count as one."""
    count = math.isqrt(len(gains))
    cuts = [len(gains) * part // count for part in range(count + 1)]
    means = [fmean(gains[start:end]) for start, end in pairwise(cuts)]
    spread = stdev(means) / math.sqrt(count)
    if spread == 0:
        return 1.0 if means[0] else 0.5
    t, freedom = abs(fmean(gains)) / spread, count - 1
    return NormalDist().cdf(t * (1 - 1 / (4 * freedom)) / math.sqrt(1 + t * t / (2 * freedom)))  # Student's t


def verdict(scores: ModelScores, unit: str) -> list[str]:
    said = []
    if scores.learned is None:
        said.append("The new bundle does not say which coils it has learned. Leave those out with --since.")
    elif scores.learned:
        said.append(f"The new model has learned {scores.learned} of these coils, so they are not scored.")
    if scores.old_rmse is None or scores.new_rmse is None:
        return [*said, "No coil is left with a result and an answer from both models, so neither is scored."]
    old, new = (setpoint_text(rmse, unit) for rmse in (scores.old_rmse, scores.new_rmse))
    said.append(f"RMSE on {scores.coils} coils, each model with its correction: old {old}, new {new}.")
    if scores.confidence is None:
        return [*said, f"It takes {FEWEST} coils to say which is better."]
    confidence = f"{min(99, int(100 * scores.confidence))} %"
    if scores.better:
        return [*said, f"The {scores.better} model is better, with at least {confidence} confidence."]
    return [*said, f"Neither is proven better: the confidence in the lead is only {confidence}."]
