"""What a fitted model has learned, found by asking it, so that it works for every kind of model."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from millside.config.setpoint import Bending
from millside.core.bending import set_up
from millside.core.faults import Refusal
from millside.core.inputs import Inputs
from millside_compile.features.inputs import Indexes, numbers
from millside_compile.scores import rmse
from millside_compile.training.result import TrainingResult

ROWS = 400
STEP_KN = 100


@dataclass(frozen=True)
class Slope:
    """Of crown against one stand's bending, µm per 100 kN, on average over held-out bars."""

    name: str
    learned: float
    physical: float
    wrong_sign: float  # percent of bars on which the model has crown rise with bending


def importance(result: TrainingResult) -> dict[str, float]:
    """How much the held-out RMSE rises when one input is shuffled, the largest first."""
    task, rows = result.evaluation.task, _some_rows(result)
    x, y, random = task.x[rows], task.y[rows], np.random.default_rng(0)
    plain, rises = rmse(result.predict(x) - y), {}
    for column, spec in enumerate(task.inputs):
        shuffled = x.copy()
        shuffled[:, column] = random.permutation(x[:, column])
        rises[spec.name] = rmse(result.predict(shuffled) - y) - plain
    return dict(sorted(rises.items(), key=lambda pair: -pair[1]))


def bending_slopes(result: TrainingResult, law: Bending) -> list[Slope]:
    task, table, rows = result.evaluation.task, result.dataset.table, _some_rows(result)
    patterns = [pattern for pattern in (law.preset, law.thickness, law.gain) if pattern]
    needed = [law.width, *(name for pattern in patterns for name in law.per_stand(pattern))]
    values = {name: numbers(table, name) for name in needed if table.find(name)}
    gains = []
    for row in rows:
        known = {name: float(column[row]) for name, column in values.items() if not np.isnan(column[row])}
        with suppress(Refusal):
            gains.append(set_up(law, Inputs(dict(known))).gains())
    names, slopes = [spec.name for spec in task.inputs], []
    for stand, name in enumerate(law.per_stand(law.preset) if gains else []):
        step = STEP_KN * np.equal(names, name)
        learned = (result.predict(task.x[rows] + step) - result.predict(task.x[rows] - step)) / 2
        physical = STEP_KN * float(np.mean(gains, axis=0)[stand])
        slopes.append(Slope(name, float(learned.mean()), physical, 100 * float(np.mean(learned > 0))))
    return slopes


def _some_rows(result: TrainingResult) -> Indexes:
    test = result.evaluation.task.split.test
    return test[:: -(-len(test) // ROWS)]
