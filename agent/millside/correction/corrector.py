"""Blends the guesses into one correction, and sizes the interval around the corrected answer."""

import math
from dataclasses import replace

import numpy as np

from millside.bundle.engines import Floats
from millside.core.correction import (
    FADE,
    FIRST_GUESS,
    FIRST_INPUT,
    GUESSES,
    MODEL,
    NEWS,
    PRODUCT,
    Correction,
    overdue,
)
from millside.core.model_card import Card
from millside.correction import levels
from millside.correction.batches import batch_weights, come_in_batches
from millside.correction.errors import STEP_RESULTS, Errors, errors_in, ninety_percent, step_in
from millside.correction.guesses import Guesses, InputSpace

USUAL_WEIGHTS = {"fast_mean": 0.1, "slow_mean": 0.3, "neighbours_error": 0.3}  # with no settings in the card
HALF_LIFE = 300  # coils after which a result counts half in the blend
# How strongly the weights are pulled to their start values. One part grows with the noise, and the other
# weighs as much as that number of coils.
FIRMNESS, PRIOR_COILS = 20, 5
FEWEST_TO_BLEND = 10  # results. Fewer do not show how large a guess can get, and would mislead its weight
INTERVAL_RESULTS, SETTLED_RESULTS = 100, 30
LEVEL_RESULTS = 20  # their mean error is the level at which the correction settles when results stop
# With no result for so many coils, it holds what it last gave, before the results themselves are forgotten.
HELD_AFTER = 200


class Corrector:
    """`learn` does the slow part after each coil, so that `correct` is quick when the PLC asks."""

    def __init__(self, card: Card, limit: float, result_lag: int, level_step: float = 0.0) -> None:
        self.limit, self.result_lag, self.level_step = limit, result_lag, level_step
        self.space = InputSpace(card)
        # Weights that suit prompt results would mislead with late ones.
        settings = card.correction if card.correction and card.correction.result_lag == result_lag else None
        weights = settings.weights if settings else USUAL_WEIGHTS
        self.first_weights = np.array([weights.get(name, 0.0) for name in GUESSES])
        self.frozen_half_width = card.interval or math.nan
        self.first_half_width = (settings and settings.interval) or self.frozen_half_width
        self.columns = FIRST_INPUT + len(card.inputs)
        self.learn(np.empty((0, self.columns)))

    def learn(self, table: Floats, awaited: int = 0) -> None:
        """`table` has the latest coils, and `awaited` more follow it whose results are not known yet."""
        if self.limit == 0:  # the correction is switched off
            table = table[:0]
        seen = errors_in(table, self.limit)
        self.baselines = levels.baselines(table, self.level_step)
        self.guesses: Guesses | None = None
        self.half_width = self.frozen_half_width
        waited = round(seen.ages[-1]) - 1 if len(seen.ages) else math.inf
        if waited > HELD_AFTER:
            self.offsets = levels.held(table, self.baselines)
            return
        errors = seen.errors - self.baselines.of_each(seen.table[:, PRODUCT])
        errors = errors.clip(-2 * self.limit, 2 * self.limit)
        self.offsets = levels.offsets(seen, errors)
        errors -= self.offsets.of_each(seen.table[:, PRODUCT])
        self.level = float(errors[-LEVEL_RESULTS:].mean())
        late = overdue(table[:, NEWS], round(waited) + awaited, self.result_lag)
        self.strength = max(0.0, 1 - late / FADE)
        self.half_width = self._half_width(seen.all_misses)
        if late:
            at_its_level = np.fmax(self.frozen_half_width, ninety_percent(np.abs(errors - self.level)))
            self.half_width += (1 - self.strength) * max(0.0, at_its_level - self.half_width)
        self._learn_the_blend(replace(seen, errors=errors))

    def _learn_the_blend(self, seen: Errors) -> None:
        misses, self.results = np.abs(seen.surprises), len(seen.errors)
        usual_miss = max(misses.max() if math.isnan(self.half_width) else self.half_width, 1e-6 * self.limit)
        trust = trust_in(misses, usual_miss)
        self.guesses = Guesses(self.space, seen, trust)
        trust *= 0.5 ** (seen.ages / HALF_LIFE)
        if come_in_batches(seen.table[self.result_lag + 1 :, NEWS]):
            self.weights = batch_weights(seen.errors)
        elif self.results < FEWEST_TO_BLEND:
            self.weights = self.first_weights
        else:
            earlier_guesses = seen.table[:, FIRST_GUESS:FIRST_INPUT]
            self.weights = blend(earlier_guesses, seen.errors, trust, self.first_weights, usual_miss)
        self.catch_up = self._catch_up(seen, self.guesses)

    def correct(self, row: Floats, model: float, product: float) -> Correction:
        """For the next coil, whose inputs are `row`. The caller holds the amount within its bound."""
        half_width = None if math.isnan(self.half_width) else float(self.half_width)
        baseline = self.baselines.of(product)
        amount = baseline + self.offsets.of(product)
        if self.guesses is None or not math.isfinite(model):
            return Correction(amount, half_width, baseline=baseline)
        guesses = self.strength * self.guesses.for_coil(row, model)
        blended = float(self.weights @ guesses)
        amount += blended + self.strength * self.catch_up + (1 - self.strength) * self.level
        return Correction(amount, half_width, self.results, guesses.tolist(), baseline)

    def _catch_up(self, seen: Errors, guesses: Guesses) -> float:
        """The part of a sudden step that the blend does not follow yet.

        On a steady plant the weights are small, and they grow only from coils that were asked for after the
        step had shown. With late results, or a whole batch of them, that would take too long.
        """
        step = step_in(seen)
        if not step:
            return 0.0
        latest = seen.table[-STEP_RESULTS:]
        today = [self.weights @ guesses.for_coil(coil[FIRST_INPUT:], coil[MODEL]) for coil in latest]
        left = float(seen.errors[-STEP_RESULTS:].mean() - np.mean(today))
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


def blend(guesses: Floats, errors: Floats, trust: Floats, start: Floats, usual_miss: float) -> Floats:
    """The weights with which the guesses tell these errors best: a ridge regression about `start`."""
    weighted = guesses.T * trust
    products = weighted @ guesses
    ridge = FIRMNESS * usual_miss**2 + PRIOR_COILS * products.diagonal() / (trust.sum() + 1)
    change = np.linalg.solve(products + np.diag(ridge), weighted @ (errors - guesses @ start))
    return np.asarray(start + change, float)
