"""A straight line in all inputs: a yardstick for models, and a way to see what one more column explains."""

from collections.abc import Sequence

import numpy as np

from millside.core.model_card import CardInput
from millside_compile.features.inputs import Floats, Indexes, known_mean

MOST_CATEGORIES = 100  # of one input; rarer ones share a constant


def linear_answers(x: Floats, inputs: Sequence[CardInput], y: Floats, rows: Indexes) -> Floats:
    """For all of `x`, fitted on `rows`. A missing value counts as the mean. `y` may have several columns."""
    columns = []
    for values, spec in zip(x.T, inputs, strict=True):
        if spec.categories is None:
            columns.append(values)
            continue
        counts = np.bincount(values[rows][values[rows] >= 0].astype(int))
        for code in np.argsort(-counts)[:MOST_CATEGORIES]:
            columns.append(np.where(np.isnan(values), np.nan, values == code))
    design = np.ones((len(x), len(columns) + 1))
    for at, values in enumerate(columns):
        centred = np.nan_to_num(values - known_mean(values[rows]))
        if np.ptp(centred[rows]):
            design[:, at] = centred / centred[rows].std()
    known = design[rows]
    weights = np.linalg.lstsq(known.T @ known, known.T @ y[rows], rcond=1e-8)[0]
    return np.asarray(design @ weights)
