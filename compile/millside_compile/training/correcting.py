"""A model with its correction: the settings come from the validation rows, and the score from later rows."""

import numpy as np

from millside.core.authority import authority, correction_limit
from millside.core.correction import AMOUNT, HALF_WIDTH
from millside.core.model_card import Card
from millside.correction.corrector import Corrector
from millside.correction.series import correct_rows, fit_settings
from millside_compile.scores import score
from millside_compile.training.fitting import Candidate
from millside_compile.training.task import Task

FITTED_ROWS = 1000  # the latest validation rows


def with_correction(task: Task, model: Candidate, given_lag: int | None) -> Candidate | None:
    """None where the line file switches the correction off. It starts afresh on the first later row."""
    dataset, validated = task.dataset, model.validated
    assert validated
    lag = dataset.line.law.result_lag if dataset.line else 0
    if given_lag is not None:
        lag = given_lag
    scores = {"rmse": model.scores["validation_rmse"]}
    card = Card(model=model.name, inputs=task.inputs, scores=scores, interval=model.interval)
    limit = correction_limit(card, dataset.line)
    if not 0 < limit < np.inf:
        return None

    rows = validated.rows[-FITTED_ROWS:]
    answers = task.y[rows] + validated.errors[-FITTED_ROWS:]
    corrector = Corrector(card, limit, lag)
    settings = fit_settings(corrector, correct_rows(corrector, task.x[rows], answers, task.y[rows]))

    rows = task.split.test
    frozen, measured = model.predicted, dataset.measured[rows]
    corrector = Corrector(card.model_copy(update={"correction": settings}), limit, lag)
    answers = frozen - dataset.offset[rows]
    table = correct_rows(corrector, task.x[rows], answers, task.y[rows], authority(card, dataset.line))
    corrected = frozen + table[:, AMOUNT]
    inside = np.abs(corrected - measured) <= table[:, HALF_WIDTH]
    scores = score(measured, corrected) | {"coverage": 100 * float(inside.mean())}
    return Candidate(
        f"{model.name} with its correction", corrected, scores | {"result_lag": lag}, correction=settings
    )
