"""Scores the recorded model and a candidate against the results, on coils that are new to the candidate."""

import math
from dataclasses import dataclass
from itertools import pairwise
from statistics import NormalDist, fmean, stdev
from typing import Literal

from millside.core.coil import Coil
from millside.core.model_card import Card
from millside.core.records import Decision
from millside.core.scores import rms

FEWEST = 30  # coils
SURE = 0.95
ANY_TIME_ZONE_S = 12 * 3600


@dataclass(frozen=True)
class ModelScores:
    coils: int  # with a result and an answer from both, and new to the candidate
    learned: (
        int | None
    )  # those left out because the candidate has learned them; None if its card does not say
    old_rmse: float | None = None
    new_rmse: float | None = None
    better: Literal["old", "new"] | None = None  # None where the lead may be luck
    confidence: float | None = None  # that the one with the lower RMSE is better


class OldAndNew:
    def __init__(self, candidate: Card) -> None:
        self.learned = candidate.learned
        self.errors: list[tuple[float, float, float]] = []  # each coil's time, old error and new error
        self.last_learned: int | None = None  # how many of those lie up to the end of the candidate's history

    def note(self, coil: Coil, new: Decision) -> None:
        """Takes the journal's coils in order, each with the candidate's decision."""
        old, right = coil.decision, coil.right_value
        if old and not old.step and old.model is not None and new.model is not None and right is not None:
            self.errors.append((old.request.time, old.model - right, new.model - right))
        if self.learned and coil.id in self.learned.last_coils:
            self.last_learned = len(self.errors)

    def scores(self) -> ModelScores:
        unseen = self._unseen()
        errors = self.errors if unseen is None else unseen
        learned = None if unseen is None else len(self.errors) - len(unseen)
        if not errors:
            return ModelScores(0, learned)
        _, old, new = zip(*errors, strict=True)
        if len(errors) < FEWEST:
            return ModelScores(len(errors), learned, rms(old), rms(new))
        confidence = _confidence([before**2 - after**2 for before, after in zip(old, new, strict=True)])
        leader: Literal["old", "new"] = "new" if rms(new) < rms(old) else "old"
        better = leader if confidence >= SURE else None
        return ModelScores(len(errors), learned, rms(old), rms(new), better, confidence)

    def _unseen(self) -> list[tuple[float, float, float]] | None:
        if self.last_learned is not None:
            return self.errors[self.last_learned :]
        if self.learned is None or self.learned.until is None:
            return None
        # A history with coil ids does not reach into these coils, or one of its last would be among them.
        end = self.learned.until + (0 if self.learned.last_coils else ANY_TIME_ZONE_S)
        return [error for error in self.errors if error[0] > end]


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
