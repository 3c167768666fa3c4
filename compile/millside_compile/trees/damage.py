"""Finds the damage that would crash LightGBM, XGBoost or Treelite: they follow indexes without a look."""

import re
from itertools import accumulate
from typing import Any

from millside.errors import MillsideError


def check_lightgbm(text: str) -> None:
    head, *trees = (
        {key: value.split() for key, value in re.findall(r"\n(\w+)=(.*)", part)}
        for part in text.split("\nTree=")
    )
    if head["num_tree_per_iteration"] != head["num_class"] or head.get("objective") == []:
        raise ValueError("its header contradicts itself")
    for number, tree in enumerate(trees):
        splits = len(tree["left_child"])
        links = sorted(map(int, tree["left_child"] + tree["right_child"]))
        # Leaves are numbered downwards from -1.
        if splits and links != [*range(-splits - 1, 0), *range(1, splits)]:
            raise ValueError(f"the branches of tree {number} do not form a tree")
        # A categorical split's threshold is the number of its set, which lies between two boundaries.
        kinds = zip(tree["threshold"], tree["decision_type"], strict=False)
        sets = {int(threshold) for threshold, kind in kinds if int(kind) & 1}
        bounds = list(map(int, tree.get("cat_boundaries", ["0"])))
        end = len(tree.get("cat_threshold", ()))
        whole = bounds == sorted(bounds) and bounds[0] == 0 and bounds[-1] == end
        if not whole or tree["num_cat"] != [str(len(bounds) - 1)] or sets - set(range(len(bounds) - 1)):
            raise ValueError(f"the categories of tree {number} do not fit its splits")


def check_xgboost(part: dict[str, Any]) -> None:
    """`part` is any object in the file."""
    if (rounds := part.get("iteration_indptr")) and (rounds[0] or rounds != sorted(rounds)):
        raise ValueError("its rounds are out of order")
    if "left_children" not in part:
        return
    if (targets := part["tree_param"]["size_leaf_vector"]) not in ("0", "1"):
        raise MillsideError(f"it predicts {targets} targets, and a bundle predicts one")
    linked = [node for node in part["left_children"] + part["right_children"] if node != -1]
    if len(set(linked) - {0}) < len(linked):
        raise ValueError(f"the branches of tree {part['id']} do not form a tree")
    bounds = [*part.get("categories_segments", ()), len(part.get("categories", ()))]
    listing = [node for node, kind in enumerate(part.get("split_type", ())) if kind]
    sizes = part.get("categories_sizes", ())
    if bounds != [0, *accumulate(sizes)] or listing != part.get("categories_nodes", []):
        raise ValueError(f"the categories of tree {part['id']} do not fit its splits")
