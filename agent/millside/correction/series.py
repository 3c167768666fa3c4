"""The correction over a table's rows, as a line would have met them: for `train` and `predict`."""

import math

import numpy as np

from millside.bundle.engines import Floats
from millside.core.correction import AMOUNT, FIRST_HINT, FIRST_INPUT, HALF_WIDTH, HINTS, MODEL, READING, RIGHT
from millside.core.model_card import CorrectionSettings
from millside.core.recent_coils import KEPT
from millside.core.scores import capped
from millside.correction.corrector import Corrector, blend, trust_in
from millside.correction.lessons import ninety_percent


def correct_rows(
    corrector: Corrector, rows: Floats, answers: Floats, rights: Floats, readings: Floats
) -> Floats:
    """The table of coils, filled in. A row sees the results before it, less the latest `result_lag`."""
    table = np.zeros((len(rows), FIRST_INPUT + rows.shape[1]))
    table[:, RIGHT], table[:, READING], table[:, MODEL] = rights, readings, answers
    table[:, FIRST_INPUT:] = rows
    for at, coil in enumerate(table):
        known = max(0, at - corrector.result_lag)
        corrector.learn(table[max(0, at - KEPT) : known], awaited=at - known)
        correction = corrector.correct(coil[FIRST_INPUT:], coil[MODEL])
        coil[AMOUNT] = capped(correction.amount, corrector.limit)
        coil[HALF_WIDTH] = math.nan if correction.half_width is None else correction.half_width
        coil[FIRST_HINT:FIRST_INPUT] = correction.hints or 0.0
    return table


def fit_settings(corrector: Corrector, table: Floats) -> CorrectionSettings:
    """The weights that suit a whole table from `correct_rows`, so that a line need not learn them anew."""
    table = table[~np.isnan(table[:, RIGHT])]
    hints = table[:, FIRST_HINT:FIRST_INPUT]
    errors = (table[:, RIGHT] - table[:, MODEL]).clip(-2 * corrector.limit, 2 * corrector.limit)
    half_width = ninety_percent(np.abs(errors - table[:, AMOUNT]))
    weights, misses = corrector.first_weights, np.abs(errors - table[:, AMOUNT])
    if half_width > 0:
        for _ in range(3):  # each round has a better idea of which results to trust
            usual_miss = max(ninety_percent(misses), 1e-6 * corrector.limit)
            weights = blend(hints, errors, trust_in(misses, usual_miss), corrector.first_weights, usual_miss)
            misses = np.abs(errors - hints @ weights)
    return CorrectionSettings(
        result_lag=corrector.result_lag,
        weights=dict(zip(HINTS, weights.round(6).tolist(), strict=True)),
        interval=half_width if half_width > 0 else None,
    )
