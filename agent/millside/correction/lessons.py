"""Which of the latest results the correction believes, and how far."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from millside.bundle.engines import Floats
from millside.core.correction import AMOUNT, HALF_WIDTH, MODEL, READING, RIGHT

WILD = 5  # a result this many half-widths from the answer counts only if a neighbour bears it out
BEARS_OUT = 1 / 3  # that neighbour is off the same way, by at least this share
STUCK = 8  # a reading that stands this many times as long as readings usually do is stuck
FEW_RUNS, RUN_WHILE_FEW = 5, 3  # the usual length of a run, until enough of them were seen
STEP_RESULTS, STEP_SURE = 8, 5  # a step: the mean miss of 8 results is 5 times its usual size


@dataclass(frozen=True)
class Lessons:
    """The believed results, oldest first."""

    table: Floats  # their rows of the table of coils
    ages: Floats  # how many coils each lies before the next one
    errors: Floats  # the right value less the model's own answer
    misses: Floats  # the distance of the corrected answer from the right value
    all_misses: Floats  # those of wild results too, since the interval must allow for them
    stuck: bool  # the latest result is a stuck reading


def believed(table: Floats, limit: float) -> Lessons:
    """`limit` is the correction's bound."""
    rows = np.flatnonzero(~np.isnan(table[:, RIGHT]))
    stuck = _stuck(table[rows, READING])
    rows = rows[~stuck]
    errors = table[rows, RIGHT] - table[rows, MODEL]
    surprises = errors - table[rows, AMOUNT]
    misses = np.abs(surprises)
    kept = ~_wild(surprises, table[rows, READING], table[rows, HALF_WIDTH], limit)
    return Lessons(
        table[rows[kept]],
        len(table) - rows[kept].astype(float),
        errors[kept].clip(-2 * limit, 2 * limit),
        misses[kept],
        misses,
        stuck=bool(len(stuck) and stuck[-1]),
    )


def ninety_percent(misses: Floats) -> float:
    """The half-width that holds 90 % of new misses. NaN where there are too few to say."""
    rank = math.ceil(0.9 * (len(misses) + 1)) - 1
    return float(np.partition(misses, rank)[rank]) if rank < len(misses) else math.nan


def step_in(lessons: Lessons) -> float:
    """How far the latest answers were all off one way, if that is far more than usual. Else 0."""
    if len(lessons.errors) < STEP_RESULTS:
        return 0.0
    surprises = lessons.errors - lessons.table[:, AMOUNT]
    means = np.convolve(surprises, np.full(STEP_RESULTS, 1 / STEP_RESULTS), "valid")
    usual = lessons.table[-STEP_RESULTS, HALF_WIDTH] / 1.645 / math.sqrt(STEP_RESULTS)  # for mere noise
    if abs(means[-1]) < STEP_SURE * usual:
        return 0.0
    if len(means) > 5 * STEP_RESULTS:  # the coils of a lot err alike, so a plant's own means vary more
        usual = np.fmax(usual, ninety_percent(np.abs(means[: -3 * STEP_RESULTS])) / 1.645)
    return float(means[-1]) if abs(means[-1]) > STEP_SURE * usual else 0.0


def _stuck(readings: Floats) -> NDArray[np.bool_]:
    """Operators keep a setpoint for a whole lot, and a gauge hardly ever repeats itself. So a run of equal
    readings is compared with the other runs."""
    changed = readings[1:] != readings[:-1]
    if np.count_nonzero(~changed) < STUCK - 1:
        return np.zeros(len(readings), bool)
    lengths = np.diff(np.flatnonzero(np.concatenate([[True], changed, [True]])))
    others = len(lengths) - 1
    usual = (len(readings) - lengths.max()) / others if others >= FEW_RUNS else RUN_WHILE_FEW
    return np.repeat(lengths >= STUCK * usual, lengths)


def _wild(surprises: Floats, readings: Floats, half_widths: Floats, limit: float) -> NDArray[np.bool_]:
    """A real step shows in the next result too. An error code comes again exactly, and proves nothing."""
    expected = np.where(np.isnan(half_widths), limit / WILD, half_widths)
    wild = np.abs(surprises) > np.maximum(WILD * expected, limit / 10)
    for at in np.flatnonzero(wild):
        for other in (at - 1, at + 1):
            if 0 <= other < len(surprises) and surprises[other] / surprises[at] > BEARS_OUT:
                error_code = readings[other] == readings[at] and abs(surprises[at]) > 2 * limit
                wild[at] = wild[at] and error_code
    return np.asarray(wild)
