"""How good predictions are, and how sure one may be that some are better than others."""

import math

import numpy as np

from millside.correction.errors import ninety_percent
from millside_compile.features.inputs import Floats

Scores = dict[str, float | None]


def rmse(errors: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


def score(measured: Floats, predicted: Floats, interval: float | Floats | None = None) -> Scores:
    """Hit rates, MAPE and coverage are in percent. A figure that is not defined for these rows is None."""
    answered = ~np.isnan(predicted)
    measured, predicted = measured[answered], predicted[answered]
    miss, spread = np.abs(predicted - measured), float(measured.std())
    sized = measured != 0
    return {
        "rows": len(measured),
        "rmse": rmse(miss),
        "mae": float(miss.mean()),
        "mape": 100 * float(np.mean(miss[sized] / np.abs(measured[sized]))) if sized.any() else None,
        "r2": 1 - (rmse(miss) / spread) ** 2 if spread else None,
        "bias": float(np.mean(predicted - measured)),
        "hit5": 100 * float(np.mean(miss <= 5)),
        "hit10": 100 * float(np.mean(miss <= 10)),
        "coverage": None if interval is None else 100 * float(np.mean(miss <= interval)),
    }


def conformal(errors: Floats) -> float | None:
    """The half-width that holds 90 % of new errors, from errors on rows that were not fitted on."""
    half_width = ninety_percent(np.abs(errors))
    return None if math.isnan(half_width) else half_width


def clearly_better(errors: Floats, others: Floats) -> bool:
    """With 95 % confidence, row for row. Where there is nothing to learn, a bare lead is luck."""
    gain = np.square(others) - np.square(errors)
    gain = gain[~np.isnan(gain)]  # on the rows that both answer
    return len(gain) > 0 and bool(gain.mean() > 1.645 * gain.std() / math.sqrt(len(gain)))
