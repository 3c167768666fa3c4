"""The parity gate: on every path of this CPU, the library must agree with the model's own framework."""

import numpy as np

from millside.bundle.engines import Floats, Trees
from millside.errors import MillsideError
from millside_compile.trees.flatten import Forest
from millside_compile.trees.load import TreeModel
from millside_compile.trees.lower import LIGHTGBM_ZERO

PROBES = 1024
ODD_SHARE = 0.1
ZEROS = (0.0, -0.0, LIGHTGBM_ZERO, -LIGHTGBM_ZERO, 1e-40)  # and what some framework reads as one
ODD_VALUES = (np.nan, np.nan, np.nan, *ZEROS, -0.5, -1.0, 1e30, -1e30)


def probes(forest: Forest, inputs: int) -> Floats:
    """Rows made of the model's own thresholds and categories, their neighbours, zeros and NaN."""
    random = np.random.default_rng(0)
    rows = np.zeros((PROBES, inputs))
    for index in np.unique(forest.input[forest.input >= 0]):
        listed = forest.category[forest.input[forest.category_split] == index]
        marks = forest.threshold[(forest.input == index) & ~forest.categorical]
        marks = np.unique(np.concatenate([marks, listed, listed + 1]).clip(-1e30, 1e30))
        single = marks.astype(np.float32)
        around = [np.nextafter(single, np.float32(way)).astype(float) for way in (-np.inf, np.inf)]
        near = np.concatenate([marks, *((single + other) / 2 for other in around)])  # where float32 tips over
        pool = np.concatenate([near, np.nextafter(near, -np.inf), np.nextafter(near, np.inf), *around])
        rows[:, index] = np.resize(random.permutation(pool), PROBES)
    odd = random.random(rows.shape) < ODD_SHARE
    odd[::2] = False
    rows[odd] = random.choice(ODD_VALUES, odd.sum())
    rows[1], rows[3] = np.nan, 0.0
    return rows


def tolerances(source: TreeModel, forest: Forest, expected: Floats) -> Floats:
    """The rounding of a sum of this many leaves, at the framework's precision."""
    field = source.model.get_header_accessor().get_field
    largest = np.maximum.reduceat(abs(forest.leaves), forest.starts[:-1]).astype(float)
    trees = largest.mean() if field("average_tree_output")[0] else largest.sum()
    reach = abs(float(field("base_scores")[0])) + trees
    rounding = np.finfo(forest.leaves.dtype).eps * (4 + len(largest) ** 0.5)
    slope = 1.0 if field("postprocessor") == "identity" else 1 + 2 * abs(expected)  # no response is steeper
    return np.asarray(rounding * (abs(expected) + reach * slope))


def verify(library: bytes, framework: str, rows: Floats, expected: Floats, tolerance: Floats) -> float:
    """Returns the worst deviation."""
    if not np.isfinite(expected).all():
        raise MillsideError(f"{framework} itself gives answers that are not finite for this model")
    rows, worst = np.ascontiguousarray(rows, float), 0.0
    for cpu in Trees(library, rows.shape[1]).cpu_paths:
        got = np.empty(len(rows))
        Trees(library, rows.shape[1], cpu).many(rows, got)
        deviation = abs(got - expected)
        if len(wrong := np.flatnonzero(~(deviation <= tolerance))):
            raise MillsideError(
                f"the parity gate failed, so no bundle was written: on {len(wrong)} of {len(rows)} rows the "
                f"compiled model ({cpu}) differs from {framework}, for one {got[wrong[0]]:.17g} "
                f"against {expected[wrong[0]]:.17g}"
            )
        worst = max(worst, deviation.max())
    return float(worst)
