"""Turns every split into a test on a slot's rank. Here lie the frameworks' differences in reading a value."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from millside_compile.trees.flatten import IDLE, Array, Forest
from millside_compile.trees.load import TreeModel

LIGHTGBM_ZERO = float(np.float32(1e-35))  # LightGBM reads anything this small as 0
BYTE = 256


@dataclass(frozen=True)
class Slot:
    input: int
    edges: Array
    missing: int  # the rank of a missing value
    splits: Array
    tests: Array  # each split's cut; or, if categorical, whether it goes right at each rank
    zero: float = -1.0  # a value of this size or less is missing

    @property
    def ranks(self) -> int:
        return max(len(self.edges), self.missing) + 1


def lower(source: TreeModel, forest: Forest) -> tuple[list[Slot], list[Slot]]:
    """The numerical slots and the categorical ones."""
    edges = last_left(source.framework, forest.threshold, forest.strict)
    numerical = [
        slot
        for index, splits in _by_input(forest, ~forest.categorical)
        for slot in _numerical(source, index, splits, edges[splits], forest.missing_right[splits])
    ]
    categorical = [_categorical(source, forest, *each) for each in _by_input(forest, forest.categorical)]
    # A sweep needs ranks of one byte. More slots can buy that, as long as their numbers fit in a byte too.
    if sum(-(-len(slot.edges) // (BYTE - 1)) for slot in numerical) <= BYTE:
        numerical = [piece for slot in numerical for piece in _in_bytes(slot)]
    none = np.zeros(0, int)
    return numerical or [Slot(0, none, 0, none, none)], categorical  # idle splits look at slot 0


def last_left(framework: str, threshold: Array, strict: Array | bool) -> Array:
    """The largest double that the framework sends left, so that every split becomes `value > edge`."""
    with np.errstate(over="ignore", invalid="ignore"):
        edge: Array = np.where(strict, np.nextafter(threshold, -np.inf), threshold)
        if framework == "lightgbm":
            around_zero = np.where(edge < 0, np.nextafter(-LIGHTGBM_ZERO, -1), LIGHTGBM_ZERO)
            return np.where(abs(edge) <= LIGHTGBM_ZERO, around_zero, edge)
        # The others round the value to float32 first, which moves the edge to where that rounding tips over.
        below = edge.astype(np.float32)
        below = np.where(below > edge, np.nextafter(below, np.float32(-np.inf)), below)
        middle: Array = (below.astype(float) + np.nextafter(below, np.float32(np.inf))) / 2
        tips_over = middle.astype(np.float32) != below
        middle[tips_over] = np.nextafter(middle[tips_over], -np.inf)
        return middle


def _by_input(forest: Forest, wanted: Array) -> Iterator[tuple[int, Array]]:
    splits = np.flatnonzero(wanted & (forest.input != IDLE))
    splits = splits[np.argsort(forest.input[splits], kind="stable")]
    indexes, begins = np.unique(forest.input[splits], return_index=True)
    return zip(indexes.tolist(), np.split(splits, begins)[1:], strict=True)


def _numerical(
    source: TreeModel, index: int, splits: Array, edges: Array, missing_right: Array
) -> Iterator[Slot]:
    """One slot if some rank sends a missing value the right way at every split, else a slot for each way."""
    one_rank_fits = (
        missing_right.all() or edges[missing_right].max(initial=-np.inf) < edges[~missing_right].min()
    )
    for part in [np.ones(len(splits), bool)] if one_rank_fits else [missing_right, ~missing_right]:
        own, cuts = np.unique(edges[part], return_inverse=True)
        missing = int(cuts[missing_right[part]].max(initial=-1)) + 1
        zero = LIGHTGBM_ZERO if index in source.zero_is_missing else -1.0
        yield Slot(index, own, missing, splits[part], cuts, zero)


def _in_bytes(slot: Slot) -> Iterator[Slot]:
    for low in range(0, len(slot.edges), BYTE - 1):
        edges = slot.edges[low : low + BYTE - 1]
        inside = (slot.tests >= low) & (slot.tests < low + len(edges))
        missing = min(max(slot.missing - low, 0), len(edges))
        yield Slot(slot.input, edges, missing, slot.splits[inside], slot.tests[inside] - low, slot.zero)


def _categorical(source: TreeModel, forest: Forest, index: int, splits: Array) -> Slot:
    """A value's whole part is its category. A missing value has a rank of its own, after the last."""
    listed = forest.input[forest.category_split] == index
    category, split = forest.category[listed], forest.category_split[listed]
    fences = np.union1d(category, category + 1)
    edges = last_left(source.framework, fences, strict=True)
    if source.framework == "lightgbm":
        edges[fences == 0] = -1  # it truncates before it looks at the sign
    right = np.zeros((len(splits), len(edges) + 2), bool)
    right[np.searchsorted(splits, split), np.searchsorted(fences, category) + 1] = True
    right ^= ~forest.listed_right[splits, None]
    right[:, -1] = forest.missing_right[splits]
    return Slot(index, edges, len(edges) + 1, splits, right)
