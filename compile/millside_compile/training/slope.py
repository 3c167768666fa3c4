"""Estimates from the history how much the quality changes with the setpoint."""

import math
from dataclasses import dataclass, replace

import numpy as np

from millside.core.model_card import CardInput
from millside_compile.features.inputs import numbers, optional
from millside_compile.features.readings import absurd
from millside_compile.training.dataset import MIN_ROWS, Dataset
from millside_compile.training.evaluation import Evaluation
from millside_compile.training.regression import linear_answers

SURE = 5  # standard errors


@dataclass(frozen=True)
class QualitySlope:
    value: float  # quality for each unit of setpoint
    error: float  # its standard error

    @property
    def sure_of_sign(self) -> bool:
        return abs(self.value) > SURE * self.error


def estimate_slope(later: Evaluation, *, with_test_rows: bool) -> QualitySlope | None:
    """It compares coils with like inputs. Operators react to unseen causes, so it comes out too small.

    The model's answer stands for what is not linear in the inputs, so only rows that it had not seen count.
    """
    task, dataset, best = later.task, later.task.dataset, later.best
    if dataset.line is None or dataset.line.law.quality is None:
        return None
    answers = np.full(len(task.y), np.nan)
    answers[best.validated.rows] = task.y[best.validated.rows] + best.validated.errors
    if with_test_rows:
        answers[task.split.test] = best.predicted
    used = numbers(dataset.table, dataset.target)
    quality = optional(dataset.table, dataset.line.history.quality)
    rows = ~(np.isnan(answers + used + quality) | absurd(used) | absurd(quality))
    freedom = np.count_nonzero(rows) - len(dataset.names) - 3
    if freedom < MIN_ROWS:
        return None
    x, y = np.c_[task.x, answers][rows], np.c_[used, quality][rows]
    inputs = [*task.inputs, CardInput(name="the model's answer")]
    moves, effects = (y - linear_answers(x, inputs, y, np.arange(len(y)))).T
    if moves.std() <= 1e-6 * np.abs(used[rows]).mean():  # the setpoints followed a formula exactly
        return None
    slope = float(moves @ effects / (moves @ moves))
    noise = np.sum((effects - slope * moves) ** 2) / freedom
    return QualitySlope(slope, math.sqrt(noise / (moves @ moves)))


def with_steeper_slope(later: Evaluation) -> Dataset | None:
    """The dataset labelled by the history's slope, if the line file's is so flat that labels overshoot."""
    dataset = later.task.dataset
    found = estimate_slope(later, with_test_rows=False)  # it changes what the test rows are scored against
    line = dataset.line
    if not (line and line.law.quality and found and found.sure_of_sign):
        return None
    if line.law.quality.overshoot(found.value) == 1:
        return None
    steeper = line.law.quality.model_copy(update={"slope": found.value})
    dataset.notes.append(
        f"The labels use the history's slope, {found.value:.3g}: with the line file's they would overshoot."
    )
    used, quality = numbers(dataset.table, dataset.target), optional(dataset.table, line.history.quality)
    labels = np.where(np.isnan(quality), dataset.measured, list(map(steeper.right_setpoint, used, quality)))
    return replace(dataset, measured=labels)
