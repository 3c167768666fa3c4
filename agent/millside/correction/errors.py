"""The model's errors on the coils that have a result."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from millside.bundle.engines import Floats
from millside.core.correction import AMOUNT, HALF_WIDTH, MODEL, RIGHT

OUTLIER = 5  # an error this many half-widths from the answer has no weight, unless a neighbour bears it out
BEARS_OUT = 0.5  # the neighbour is at least this share as far off, the same way
STEP_RESULTS, STEP_SURE = 8, 5  # a step: the mean miss of 8 results is 5 times its usual size


@dataclass(frozen=True)
class Errors:
    """Oldest first."""

    table: Floats  # their rows of the table of coils
    ages: Floats  # how many coils each lies before the next one
    errors: Floats  # the right value less the model's own answer
    surprises: Floats  # the right value less the corrected answer
    all_misses: Floats  # the size of each surprise, outliers too, since the interval must allow for them


def errors_in(table: Floats, limit: float) -> Errors:
    """`limit` is the largest correction."""
    rows = np.flatnonzero(~np.isnan(table[:, RIGHT]))
    errors = table[rows, RIGHT] - table[rows, MODEL]
    surprises = errors - table[rows, AMOUNT]
    kept = ~_outliers(surprises, table[rows, RIGHT], table[rows, HALF_WIDTH], limit)
    ages = len(table) - rows[kept].astype(float)
    return Errors(table[rows[kept]], ages, errors[kept], surprises[kept], np.abs(surprises))


def ninety_percent(misses: Floats) -> float:
    """The half-width that holds 90 % of new misses. NaN where there are too few to say."""
    rank = math.ceil(0.9 * (len(misses) + 1)) - 1
    return float(np.partition(misses, rank)[rank]) if rank < len(misses) else math.nan


def step_in(seen: Errors) -> float:
    """How far the latest answers were all off one way, if that is far more than usual. Else 0."""
    if len(seen.errors) < STEP_RESULTS:
        return 0.0
    means = np.convolve(seen.surprises, np.full(STEP_RESULTS, 1 / STEP_RESULTS), "valid")
    usual = seen.table[-STEP_RESULTS, HALF_WIDTH] / 1.645 / math.sqrt(STEP_RESULTS)  # for mere noise
    if abs(means[-1]) < STEP_SURE * usual:
        return 0.0
    if len(means) > 5 * STEP_RESULTS:  # the coils of a lot err alike, so a plant's own means vary more
        usual = np.fmax(usual, ninety_percent(np.abs(means[: -3 * STEP_RESULTS])) / 1.645)
    return float(means[-1]) if abs(means[-1]) > STEP_SURE * usual else 0.0


def _outliers(surprises: Floats, rights: Floats, half_widths: Floats, limit: float) -> NDArray[np.bool_]:
    """A real step shows in the next result too. An error code comes again exactly, and proves nothing."""
    expected = np.where(np.isnan(half_widths), limit / OUTLIER, half_widths)
    lone = np.abs(surprises) > np.maximum(OUTLIER * expected, limit / 10)
    for at in np.flatnonzero(lone):
        for other in (at - 1, at + 1):
            if 0 <= other < len(surprises) and surprises[other] / surprises[at] > BEARS_OUT:
                error_code = rights[other] == rights[at] and abs(surprises[at]) > 2 * limit
                lone[at] = lone[at] and error_code
    return np.asarray(lone)
