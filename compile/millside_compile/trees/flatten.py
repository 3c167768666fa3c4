"""Treelite's trees as flat arrays, numbered as kernel.c explains."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import treelite
from numpy.typing import NDArray

from millside.errors import MillsideError

Array = NDArray[Any]
LEAF, CATEGORICAL = 0, 2  # Treelite's node types
LESS = 2  # and its comparison. The only other one in use is `<=`
IDLE = -1
FIELDS = (
    *("node_type", "cleft", "cright", "split_index", "default_left", "leaf_value", "threshold", "cmp"),
    *("category_list_right_child", "category_list", "category_list_begin", "category_list_end"),
)


@dataclass(frozen=True)
class Forest:
    starts: Array  # of each tree, and the end of the last
    roots: Array
    leaves: Array
    # For each split:
    input: Array  # IDLE for the split that ends a tree
    skip: Array
    first: Array
    threshold: Array
    strict: Array  # left is `<`, not `<=`
    missing_right: Array
    categorical: Array
    listed_right: Array  # the side that its listed categories take
    # For each category that a split lists:
    category: Array
    category_split: Array


def flatten(model: treelite.Model) -> Forest:
    trees = [model.get_tree_accessor(tree) for tree in range(model.num_tree)]
    parts = {name: [np.asarray(tree.get_field(name)) for tree in trees] for name in FIELDS}
    node = {name: np.concatenate(arrays) for name, arrays in parts.items()}
    sizes = [len(types) for types in parts["node_type"]]
    roots = np.cumsum([0, *sizes[:-1]])
    left, right = (node[side] + np.repeat(roots, sizes) for side in ("cleft", "cright"))
    is_leaf = node["node_type"] == LEAF
    starts, first, place, splits = _number(roots, left, right, is_leaf)
    if not np.isin(node["split_index"][splits], np.arange(model.num_feature)).all():
        raise MillsideError("the model is damaged: it splits on an input that it does not have")

    def spread(values: Array, idle: float = 0) -> Array:
        out = np.full((starts[-1], *values.shape[1:]), idle, values.dtype)
        out[place[splits]] = values[splits]
        return out

    reached = is_leaf & (place >= 0)
    leaves = np.zeros(starts[-1], node["leaf_value"].dtype)
    leaves[place[reached]] = node["leaf_value"][reached]
    children = np.stack([left, right], axis=1)
    listed_by = np.repeat(place, (node["category_list_end"] - node["category_list_begin"]).astype(int))
    return Forest(
        starts=starts,
        roots=place[roots],
        leaves=leaves,
        input=spread(node["split_index"], IDLE),
        skip=spread(np.where(is_leaf[children], 0, place[children] - place[:, None])),
        first=spread(first),
        threshold=spread(node["threshold"].astype(float)),
        strict=spread(node["cmp"] == LESS),
        missing_right=spread(node["default_left"] == 0),
        categorical=spread(node["node_type"] == CATEGORICAL),
        listed_right=spread(node["category_list_right_child"] != 0),
        category=node["category_list"][listed_by >= 0].astype(float),
        category_split=listed_by[listed_by >= 0],
    )


def _number(roots: Array, left: Array, right: Array, is_leaf: Array) -> tuple[Array, Array, Array, Array]:
    """Each tree's start, each node's first leaf and own number (-1 if pruned), and which nodes are splits."""
    levels, level, seen = [], roots, 0
    while len(level := level[~is_leaf[level]]):
        if (seen := seen + len(level)) > len(is_leaf):
            raise MillsideError("the model is damaged: one of its trees leads back into itself")
        levels.append(level)
        level = np.concatenate([left[level], right[level]])
    leaves_below = np.ones(len(is_leaf), int)
    for level in reversed(levels):
        leaves_below[level] = leaves_below[left[level]] + leaves_below[right[level]]
    starts = np.cumsum([0, *leaves_below[roots]])
    first = np.full(len(is_leaf), -1)
    first[roots] = starts[:-1]
    for level in levels:
        first[left[level]] = first[level]
        first[right[level]] = first[level] + leaves_below[left[level]]
    splits = np.flatnonzero(~is_leaf & (first >= 0))
    place = first.copy()
    place[splits] = first[right[splits]] - 1
    return starts, first, place, splits
