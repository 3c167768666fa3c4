"""What a fitted model has learned, found by asking it, so that it works for every kind of model."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from millside.core.faults import Refusal
from millside.core.inputs import Inputs
from millside.core.line import Line
from millside_compile.features.inputs import Floats, Indexes, absurd, good_cells
from millside_compile.scores import rmse
from millside_compile.training.evaluation import Evaluation

ROWS = 400
STEP_KN = 100


@dataclass(frozen=True)
class Slope:
    """Of crown against one stand's bending, µm per 100 kN, on average over held-out bars."""

    name: str
    learned: float
    physical: float
    wrong_sign: float  # percent of bars on which the model has crown rise with bending


def importance(evaluation: Evaluation) -> dict[str, float]:
    """How much the held-out RMSE rises when one input is shuffled, the largest first."""
    task, rows = evaluation.task, _some_rows(evaluation)
    x, y, random = task.x[rows], task.y[rows], np.random.default_rng(0)
    plain, rises = rmse(_predict(evaluation, x) - y), {}
    for column, spec in enumerate(task.inputs):
        shuffled = x.copy()
        shuffled[:, column] = random.permutation(x[:, column])
        rises[spec.name] = rmse(_predict(evaluation, shuffled) - y) - plain
    return dict(sorted(rises.items(), key=lambda pair: -pair[1]))


def preset_slopes(evaluation: Evaluation, line: Line) -> list[Slope]:
    """What the model and the law's physics each expect of a change to a preset. Most laws have no presets."""
    task, table, rows = evaluation.task, evaluation.task.dataset.table, _some_rows(evaluation)
    presets = line.law.roles().get("preset", [])
    steps = (STEP_KN * np.eye(len(presets))).tolist()
    effects = []
    for values in good_cells(table, line.history_rules.trim_inputs, rows):
        with suppress(Refusal):
            effects.append([line.law.trim_effect(Inputs(values), step) for step in steps])
    names, slopes = [spec.name for spec in task.inputs], []
    for name, physical in zip(presets, np.mean(effects, axis=0).tolist() if effects else [], strict=False):
        step = np.where(np.equal(names, name), STEP_KN, 0)
        learned = (_predict(evaluation, task.x[rows] + step) - _predict(evaluation, task.x[rows] - step)) / 2
        slopes.append(Slope(name, float(learned.mean()), physical, 100 * float(np.mean(learned > 0))))
    return slopes


def _predict(evaluation: Evaluation, rows: Floats) -> Floats:
    assert evaluation.best.fitted
    return evaluation.best.fitted.predict(rows)


def _some_rows(evaluation: Evaluation) -> Indexes:
    test = evaluation.task.split.test[~absurd(evaluation.measured)]
    return test[:: -(-len(test) // ROWS)]
