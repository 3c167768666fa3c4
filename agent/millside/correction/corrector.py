"""Blends the hints into one correction, and sizes the interval around the corrected answer."""

import math

import numpy as np

from millside.bundle.engines import Floats
from millside.core.correction import FIRST_HINT, FIRST_INPUT, HINTS, MODEL, Correction
from millside.core.model_card import Card
from millside.correction.batches import batch_weights, come_in_batches, usual_wait
from millside.correction.hints import Hints, InputSpace
from millside.correction.lessons import STEP_RESULTS, Lessons, believed, ninety_percent, step_in

USUAL_WEIGHTS = {"fast_mean": 0.1, "slow_mean": 0.3, "neighbours_error": 0.3}  # with no settings in the card
HALF_LIFE = 300  # coils after which a result counts half in the blend
# How strongly the weights are pulled to their start values. One part grows with the noise, and the other
# weighs as much as that number of coils.
FIRMNESS, PRIOR_COILS = 20, 5
FEWEST_TO_BLEND = 10  # results. Fewer do not show how large a hint can get, and would mislead its weight
INTERVAL_RESULTS, SETTLED_RESULTS = 100, 30
PATIENCE, FADE = 10, 50  # coils: results may be this much later than usual, and then the correction runs out


class Corrector:
    """`learn` does the slow part after each coil, so that `correct` is quick when the PLC asks."""

    def __init__(self, card: Card, limit: float, result_lag: int) -> None:
        self.limit, self.result_lag = limit, result_lag
        self.space = InputSpace(card)
        # Weights that suit prompt results would mislead with late ones.
        settings = card.correction if card.correction and card.correction.result_lag == result_lag else None
        weights = settings.weights if settings else USUAL_WEIGHTS
        self.first_weights = np.array([weights.get(name, 0.0) for name in HINTS])
        self.frozen_half_width = card.interval or math.nan
        self.first_half_width = (settings and settings.interval) or self.frozen_half_width
        self.columns = FIRST_INPUT + len(card.inputs)
        self.learn_packed(b"")

    def learn_packed(self, table: bytes) -> None:
        """From what `millside.core.coil_table` has packed."""
        self.learn(np.frombuffer(table).reshape(-1, self.columns))

    def learn(self, table: Floats, awaited: int = 0) -> None:
        """`table` has the latest coils, and `awaited` more follow it whose results are not known yet."""
        if self.limit == 0:  # the correction is switched off
            table = table[:0]
        lessons = believed(table, self.limit)
        self.stuck, self.results = lessons.stuck, len(lessons.errors)
        self.hints: Hints | None = None
        self.half_width = self.frozen_half_width
        self.strength = self._strength(lessons, awaited) if self.results else 1.0
        if not self.results:
            return
        half_width = self._half_width(lessons.all_misses)
        if self.strength < 1:
            uncorrected = np.fmax(self.frozen_half_width, ninety_percent(np.abs(lessons.errors)))
            half_width += (1 - self.strength) * max(0.0, uncorrected - half_width)
        self.half_width = half_width
        if self.strength > 0:
            usual_miss = max(
                lessons.misses.max() if math.isnan(half_width) else half_width, 1e-6 * self.limit
            )
            trust = trust_in(lessons.misses, usual_miss)
            self.hints = Hints(self.space, lessons, trust)
            earlier_hints = lessons.table[:, FIRST_HINT:FIRST_INPUT]
            trust *= 0.5 ** (lessons.ages / HALF_LIFE)
            if come_in_batches(earlier_hints[self.result_lag :]):
                self.weights = batch_weights(lessons.errors)
            elif self.results < FEWEST_TO_BLEND:
                self.weights = self.first_weights
            else:
                self.weights = blend(earlier_hints, lessons.errors, trust, self.first_weights, usual_miss)
            self.catch_up = self._catch_up(lessons, self.hints)

    def correct(self, row: Floats, model: float) -> Correction:
        """For the next coil, whose inputs are `row`. The caller holds the amount within its bound."""
        half_width = None if math.isnan(self.half_width) else float(self.half_width)
        fading = self.strength < 1
        if self.hints is None or not math.isfinite(model):
            return Correction(0.0, half_width, stuck=self.stuck, fading=fading)
        hints = self.strength * self.hints.for_coil(row, model)
        amount = float(self.weights @ hints) + self.strength * self.catch_up
        return Correction(amount, half_width, self.results, hints.tolist(), self.stuck, fading)

    def _strength(self, lessons: Lessons, awaited: int) -> float:
        """1 while results come as they usually do on this line. It falls to 0 when they stop."""
        waited = lessons.ages[-1] - 1 + awaited
        if waited <= self.result_lag + PATIENCE:
            return 1.0
        usual = max(self.result_lag, usual_wait(lessons.table[:, FIRST_HINT:FIRST_INPUT], lessons.ages))
        return float(np.clip(1 - (waited - usual - PATIENCE) / FADE, 0, 1))

    def _catch_up(self, lessons: Lessons, hints: Hints) -> float:
        """The part of a sudden step that the blend does not follow yet.

        On a steady plant the weights are small, and they grow only from coils that were asked for after the
        step had shown. With late results, or a whole batch of them, that would take too long.
        """
        step = step_in(lessons)
        if not step:
            return 0.0
        latest = lessons.table[-STEP_RESULTS:]
        today = [self.weights @ hints.for_coil(coil[FIRST_INPUT:], coil[MODEL]) for coil in latest]
        left = float(lessons.errors[-STEP_RESULTS:].mean() - np.mean(today))
        return min(left, step, key=abs) if left * step > 0 else 0.0

    def _half_width(self, misses: Floats) -> float:
        """From the latest misses. While there are few, the bundle's own figure has a share."""
        latest = ninety_percent(misses[-INTERVAL_RESULTS:])
        if math.isnan(latest):
            return self.first_half_width
        if math.isnan(self.first_half_width):
            return latest
        share = min(1.0, len(misses) / SETTLED_RESULTS)
        return share * latest + (1 - share) * self.first_half_width


def trust_in(misses: Floats, usual_miss: float) -> Floats:
    """A result far outside the interval counts for less (Huber's weights)."""
    return usual_miss / np.maximum(misses, usual_miss)


def blend(hints: Floats, errors: Floats, trust: Floats, start: Floats, usual_miss: float) -> Floats:
    """The weights with which the hints tell these errors best: a ridge regression about `start`."""
    weighted = hints.T * trust
    products = weighted @ hints
    ridge = FIRMNESS * usual_miss**2 + PRIOR_COILS * products.diagonal() / (trust.sum() + 1)
    change = np.linalg.solve(products + np.diag(ridge), weighted @ (errors - hints @ start))
    return np.asarray(start + change, float)
