"""What a straight line in the inputs leaves unexplained, and one more column may explain."""

from collections.abc import Sequence

import numpy as np

from millside_compile.features.inputs import Floats, distinct, known_mean, numbers
from millside_compile.tables import Table

MOST_CATEGORIES = 100  # of one input; rarer ones share a constant


def left_over(columns: Sequence[Floats], table: Table, inputs: Sequence[str]) -> list[Floats]:
    """Each column less its least-squares fit, with a slope for each number and a constant for each name."""
    parts = [np.ones(table.rows)]
    for name in inputs:
        if table.require(name).dtype.kind == "O":
            codes = distinct(table.require(name))[1]
            commonest = np.argsort(-np.bincount(codes))[:MOST_CATEGORIES]
            parts += [np.asarray(codes == code, dtype=float) for code in commonest]
        else:
            values = numbers(table, name)
            centred = np.nan_to_num(values - known_mean(values))
            parts.append(centred / (centred.std() or 1))
    design, wanted = np.column_stack(parts), np.column_stack(columns)
    weights = np.linalg.lstsq(design.T @ design, design.T @ wanted, rcond=1e-10)[0]
    return list((wanted - design @ weights).T)
