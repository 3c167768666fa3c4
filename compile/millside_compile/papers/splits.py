"""The papers' ways to hold rows out. Both put a test row's neighbours among the training rows."""

import numpy as np

from millside_compile.features.inputs import Floats, Indexes

Parts = tuple[Indexes, Indexes, list[tuple[Indexes, Indexes]]]  # training rows, test rows and folds

LAYERS = 10


def at_random(count: int, random: np.random.Generator) -> Parts:
    """The crown paper's: 9:1, with 10-fold cross-validation."""
    test, train = np.split(random.permutation(count), [round(count / 10)])
    folds = [(np.setdiff1d(train, check), np.sort(check)) for check in np.array_split(train, 10)]
    return np.sort(train), np.sort(test), folds


def stratified(y: Floats, random: np.random.Generator) -> Parts:
    """The IH paper's: 60:20:20 within each of ten layers of the label."""
    layers = np.array_split(np.lexsort((random.random(len(y)), y)), LAYERS)
    part = np.empty(len(y), dtype=np.intp)
    part[np.concatenate([random.permutation(layer) for layer in layers])] = np.arange(len(y)) % 5
    fit, check = np.flatnonzero(part < 3), np.flatnonzero(part == 3)
    return np.flatnonzero(part < 4), np.flatnonzero(part == 4), [(fit, check)]
