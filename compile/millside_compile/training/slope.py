"""The history's own word on how the quality answers to the setpoint."""

import math
from dataclasses import dataclass

import numpy as np

from millside_compile.features.inputs import absurd, numbers, optional
from millside_compile.training.dataset import MIN_ROWS, Dataset
from millside_compile.training.regression import left_over

SURE = 5  # standard errors


@dataclass(frozen=True)
class QualitySlope:
    value: float  # quality for each unit of setpoint
    error: float  # its standard error

    @property
    def sure_of_sign(self) -> bool:
        return abs(self.value) > SURE * self.error


def estimate_slope(dataset: Dataset) -> QualitySlope | None:
    """Among coils with like inputs. Operators react to what no input shows, which makes it too small."""
    line = dataset.line
    if line is None or line.law.quality is None:
        return None
    used, quality = numbers(dataset.table, dataset.target), optional(dataset.table, line.history.quality)
    rows = ~(np.isnan(used) | np.isnan(quality) | absurd(used) | absurd(quality))
    freedom = np.count_nonzero(rows) - len(dataset.names) - 2
    if freedom < MIN_ROWS:
        return None
    moves, answers = left_over([used[rows], quality[rows]], dataset.table.take(rows), dataset.names)
    if moves.std() <= 1e-6 * np.abs(used[rows]).mean():  # the setpoints followed a formula exactly
        return None
    slope = float(moves @ answers / (moves @ moves))
    noise = np.sum((answers - slope * moves) ** 2) / freedom
    return QualitySlope(slope, math.sqrt(noise / (moves @ moves)))
