"""A ridge regression written as trees, for LightGBM to boost from.

Trees learn a slope in many rough steps and stop at the last training value, which costs most on later rows.
Here each input's slope is one tree of fine steps, so the whole is still a plain LightGBM model.
"""

import math
from collections.abc import Mapping

import numpy as np

from millside_compile.features.inputs import Floats

TAIL = 0.002  # the share at each end that does not set an input's range, so that one 9999 cannot
REACH = 0.25  # how far beyond that range a slope goes on, as a share of it
MAX_STEPS = 128
FINENESS = 0.02  # a step's height, as a share of the error that the regression leaves
# Per row. Below these, inputs that nearly always move together get large weights that cancel, and the first
# coil on which they part gets a wild answer.
PENALTIES = np.logspace(-3, 2, 21)
NAN_GOES_RIGHT, NAN_GOES_LEFT = 8, 10  # LightGBM's `decision_type`


def linear_start(x: Floats, y: Floats, categories: Mapping[int, int]) -> str:
    """The text of a LightGBM model. A missing value counts as the mean, or as the commonest category."""
    spans = {at: _span(column) for at, column in enumerate(x.T) if at not in categories}
    blocks = {at: np.clip(x[:, [at]], *span) for at, span in spans.items()}
    blocks |= {
        at: np.equal(x[:, [at]], range(n)).astype(float) for at, n in categories.items() if n <= MAX_STEPS
    }
    weights, centres, error = _ridge(blocks, y)
    trees = [_tree(0, np.zeros(1), np.full(2, y.mean()), 0)]
    for at, weight in weights.items():
        if at in categories:
            edges: Floats = np.arange(-0.5, len(weight), dtype=np.float64)
            values = weight - weight @ centres[at]
            usual = int(centres[at].argmax())
        else:
            low, high = spans[at]
            steps = min(MAX_STEPS, math.ceil(abs(weight[0]) * (high - low) / (FINENESS * error)))
            edges = np.linspace(low, high, max(steps, 1) + 1, dtype=float)
            values = weight * ((edges[:-1] + edges[1:]) / 2 - centres[at])
            usual = int(np.abs(values).argmin())
        if len(values) > 1:
            trees.append(_tree(at, edges[1:-1], values, usual))
    names = " ".join(f"Column_{at}" for at in range(x.shape[1]))
    head = {"version": "v4", "num_class": 1, "label_index": 0, "max_feature_idx": x.shape[1] - 1}
    head |= {"objective": "regression", "feature_names": names, "feature_infos": "none " * x.shape[1]}
    body = "".join(f"Tree={number}\n{tree}\n" for number, tree in enumerate(trees))
    return f"tree\n{_lines(head)}\n{body}end of trees\n\npandas_categorical:null\n"


def _span(column: Floats) -> tuple[float, float]:
    known = column[~np.isnan(column)]
    low, high = np.quantile(known, [TAIL, 1 - TAIL], method="nearest") if len(known) else (0.0, 0.0)
    return low - REACH * (high - low), high + REACH * (high - low)


def _ridge(blocks: dict[int, Floats], y: Floats) -> tuple[dict[int, Floats], dict[int, Floats], float]:
    """Each block's weights and means, and the RMSE. Generalised cross-validation picks the penalty."""
    design = np.hstack([np.empty((len(y), 0)), *blocks.values()])
    centres = np.nansum(design, axis=0) / np.maximum(np.sum(~np.isnan(design), axis=0), 1)
    design -= centres
    np.nan_to_num(design, copy=False)
    gram, moments = design.T @ design, design.T @ (y - y.mean())
    scales = np.sqrt(np.diag(gram) / len(y))
    scales[scales <= 1e-9 * np.abs(centres)] = np.inf  # a constant gets no weight
    strengths, directions = np.linalg.eigh(gram / np.outer(scales, scales))
    along = directions.T @ (moments / scales)
    shrunk = 1 / (strengths + len(y) * PENALTIES[:, None])
    left = np.maximum(y.var() * len(y) - (along**2 * shrunk * (2 - strengths * shrunk)).sum(axis=1), 0)
    best = np.argmin(left / np.maximum(len(y) - 1 - (strengths * shrunk).sum(axis=1), 1e-9) ** 2)
    weights = directions @ (along * shrunk[best]) / scales
    cuts = np.cumsum([block.shape[1] for block in blocks.values()], dtype=int)
    each = [dict(zip(blocks, np.split(values, cuts), strict=False)) for values in (weights, centres)]
    return each[0], each[1], math.sqrt(left[best] / len(y)) or 1e-9


def _tree(column: int, edges: Floats, values: Floats, usual: int) -> str:
    """A balanced tree in which leaf k lies between edges k - 1 and k, and NaN reaches leaf `usual`."""
    nodes: list[dict[str, float]] = []

    def grow(first: int, last: int) -> int:
        if first == last:
            return ~first
        middle, number = (first + last) // 2, len(nodes)
        side = NAN_GOES_LEFT if usual <= middle else NAN_GOES_RIGHT
        nodes.append({"split_feature": column, "threshold": float(edges[middle]), "decision_type": side})
        nodes[number] |= {"left_child": grow(first, middle), "right_child": grow(middle + 1, last)}
        return number

    grow(0, len(values) - 1)
    arrays = {key: [node[key] for node in nodes] for key in nodes[0]} | {"leaf_value": values.tolist()}
    joined = {key: " ".join(map(repr, items)) for key, items in arrays.items()}
    return _lines({"num_leaves": len(values), "num_cat": 0, **joined, "shrinkage": 1})


def _lines(fields: Mapping[str, object]) -> str:
    return "".join(f"{key}={value}\n" for key, value in fields.items())
