"""The correction over a table's rows, as a line would meet them: for `train`, `predict` and a new bundle."""

import math
import zlib

import numpy as np

from millside.bundle.engines import Floats
from millside.core.correction import (
    AMOUNT,
    FIRST_GUESS,
    FIRST_INPUT,
    GUESSES,
    HALF_WIDTH,
    MODEL,
    NEWS,
    PRODUCT,
    RIGHT,
)
from millside.core.model_card import CorrectionSettings
from millside.core.recent_coils import KEPT
from millside.core.scores import capped
from millside.correction.corrector import Corrector, blend, trust_in
from millside.correction.errors import ninety_percent


def correct_rows(
    corrector: Corrector, rows: Floats, answers: Floats, rights: Floats, authority: float = math.inf
) -> Floats:
    """The table of coils, filled in. A row sees the results before it, less the latest `result_lag`."""
    table = np.full((len(rows), FIRST_INPUT + rows.shape[1]), np.nan)
    table[:, RIGHT], table[:, MODEL], table[:, FIRST_INPUT:] = rights, answers, rows
    came = np.concatenate([np.zeros(corrector.result_lag + 1), ~np.isnan(rights)])
    table[:, NEWS] = came[: len(rows)]
    classes = rows[:, corrector.space.classes]
    table[:, PRODUCT] = [1 + zlib.crc32(codes.tobytes()) for codes in classes]
    return fill_in(corrector, table, authority)


def fill_in(corrector: Corrector, table: Floats, authority: float = math.inf) -> Floats:
    """Gives each row that has no correction the one that it would have got."""
    for at in np.flatnonzero(np.isnan(table[:, AMOUNT])).tolist():
        coil, known = table[at], max(0, at - corrector.result_lag)
        corrector.learn(table[max(0, at - KEPT) : known], awaited=at - known)
        correction = corrector.correct(coil[FIRST_INPUT:], coil[MODEL], coil[PRODUCT])
        bound = min(authority, corrector.limit)
        coil[AMOUNT] = correction.baseline + capped(correction.amount - correction.baseline, bound)
        coil[HALF_WIDTH] = math.nan if correction.half_width is None else correction.half_width
        coil[FIRST_GUESS:FIRST_INPUT] = correction.hints or 0.0
    return table


def fit_settings(corrector: Corrector, table: Floats) -> CorrectionSettings:
    """The weights that suit a whole table from `correct_rows`, so that a line need not learn them anew."""
    table = table[~np.isnan(table[:, RIGHT])]
    guesses = table[:, FIRST_GUESS:FIRST_INPUT]
    errors = (table[:, RIGHT] - table[:, MODEL]).clip(-2 * corrector.limit, 2 * corrector.limit)
    weights, misses = corrector.first_weights, np.abs(errors - table[:, AMOUNT])
    half_width = ninety_percent(misses)
    if half_width > 0:
        for _ in range(3):  # each round has a better idea of which results to trust
            usual = max(ninety_percent(misses), 1e-6 * corrector.limit)
            weights = blend(guesses, errors, trust_in(misses, usual), corrector.first_weights, usual)
            misses = np.abs(errors - guesses @ weights)
    return CorrectionSettings(
        result_lag=corrector.result_lag,
        weights=dict(zip(GUESSES, weights.round(6).tolist(), strict=True)),
        interval=half_width if half_width > 0 else None,
    )
