"""Whether the results of a product that the model was not trained on show its answers to be safe."""

import math

import numpy as np
from numpy.typing import NDArray

from millside.bundle.engines import Floats
from millside.core.coil_table import CorrectorRules
from millside.core.correction import FIRST_INPUT, FORMULA, GIVEN, MODEL, PRODUCT, RIGHT
from millside.core.model_card import Card, CardInput

LATEST = 20  # results that are looked at
# They may scatter about their offset by so many times the model's usual error: more if the formula is worse.
SCATTER, SCATTER_IF_BETTER = 2, 3
NEAR = 0.25  # a value vouches for others within this share of the training range and its own distance from it
LIVELY_STEPS, LIVELY = 5, 0.2  # a working sensor's latest steps are at least this share of its usual one
MOVED = 0.02  # a value has moved if it has changed by this share of the training range


class Probation:
    def __init__(self, card: Card, rules: CorrectorRules) -> None:
        self.inputs, self.rules = card.inputs, rules
        self.usual_error = card.scores.get("rmse") or (card.interval or rules.limit / 3) / 1.645

    def passes(self, table: Floats, row: Floats, product: float, baseline: float) -> bool:
        same = table[:, PRODUCT] == product
        peers = same.copy() if product < -1 else np.ones(len(table), bool)
        for at, spec in enumerate(self.inputs):
            allowed = spec.allowed(self.rules.range_margin) if spec.categories is None else None
            if allowed is None or allowed[0] <= row[at] <= allowed[1]:
                continue
            values = np.append(table[:, FIRST_INPUT + at], row[at])
            near = _near(spec, values)
            peers &= near[:-1]
            comes_with_the_class = product < -1 and same[near[:-1]].all() and not near.all()
            if not (comes_with_the_class or _is_alive(spec, values, near)):
                return False
        latest = table[peers & same][-LATEST:]
        passed_before = not np.isnan(latest[:, GIVEN]).all()
        results = table[peers & ~np.isnan(table[:, RIGHT])][-LATEST:]
        if len(results) < self.rules.probation_results:
            return passed_before
        errors = results[:, RIGHT] - results[:, MODEL] - baseline
        offset = np.clip(errors.mean(), -self.rules.limit, self.rules.limit)
        scatter = math.sqrt(np.mean((errors - offset) ** 2))
        formula_is_worse = scatter**2 < np.mean((results[:, RIGHT] - results[:, FORMULA]) ** 2)
        return scatter <= (SCATTER_IF_BETTER if formula_is_worse else SCATTER) * self.usual_error


def _near(spec: CardInput, values: Floats) -> NDArray[np.bool_]:
    """The values outside the training range that are like the last one."""
    assert spec.low is not None and spec.high is not None
    outside = np.maximum(spec.low - values, values - spec.high)
    return np.asarray(
        (outside > 0) & (np.abs(values - values[-1]) <= NEAR * (spec.high - spec.low + outside[-1]))
    )


def _is_alive(spec: CardInput, values: Floats, near: NDArray[np.bool_]) -> bool:
    """A dead sensor gives the same value each time, or all the time. An order's figure may do the first."""
    assert spec.low is not None and spec.high is not None
    span = spec.high - spec.low
    steps = np.abs(np.diff(values[near][-LIVELY_STEPS - 1 :]))
    usual_step = span / 100 if spec.step is None else spec.step
    has_moved = np.ptp(values[near.argmax() :]) > min(MOVED * span, usual_step or math.inf)
    return bool(len(steps) and np.median(steps) >= LIVELY * usual_step and has_moved)
