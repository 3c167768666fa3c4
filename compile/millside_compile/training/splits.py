"""Which rows are learned from, which guide the choices, and which give the score. Rows are in time order."""

from dataclasses import dataclass

import numpy as np

from millside.errors import MillsideError
from millside_compile.features.inputs import Floats, Indexes

LATER_SHARE = 0.2
ENOUGH_CHECKED = 1500  # rows; with fewer, a choice between settings is mostly luck
MAX_FOLDS = 3
LAYERS = 10


@dataclass(frozen=True)
class Split:
    name: str
    train: Indexes
    test: Indexes  # never used for a choice
    folds: list[tuple[Indexes, Indexes]]  # of the training rows: those to fit on, and those to check on

    def without(self, dropped: Indexes) -> "Split":
        """With rows no longer learned from. The test rows stay as they are."""
        folds = [(np.setdiff1d(fit, dropped), np.setdiff1d(check, dropped)) for fit, check in self.folds]
        folds = [(fit, check) for fit, check in folds if len(fit) > 1 and len(check)]
        if self.folds and not folds:
            raise MillsideError(f"cleaning removes {len(dropped)} of the {len(self.train)} training rows")
        return Split(self.name, np.setdiff1d(self.train, dropped), self.test, folds)


def make_split(name: str, y: Floats, groups: Indexes, seed: int) -> Split:
    if name == "time":
        return by_time(groups)
    if name == "all":  # for the model that is delivered
        return Split(name, np.arange(len(y)), np.arange(0), [])
    random = np.random.default_rng(seed)
    return _at_random(len(y), random) if name == "random" else _stratified(y, random)


def by_time(groups: Indexes) -> Split:
    """The latest fifth is the test. Each fold fits on the past and checks on the rows that follow."""
    rows, cuts = np.arange(len(groups)), boundaries(groups)
    if not len(cuts):
        raise MillsideError("all rows belong to one coil or campaign, so none can be held out")
    end = test_start = _nearest(cuts, (1 - LATER_SHARE) * len(rows))
    folds: list[tuple[Indexes, Indexes]] = []
    while len(folds) < MAX_FOLDS and test_start - end < ENOUGH_CHECKED:
        wanted, earlier = (1 - LATER_SHARE) * end, cuts[(cuts < end) & (cuts >= test_start / 3)]
        if folds and not len(earlier):
            break
        start = _nearest(earlier, wanted) if len(earlier) else int(wanted)
        folds.insert(0, (rows[:start], rows[start:end]))
        end = start
    return Split("time", rows[:test_start], rows[test_start:], folds)


def boundaries(groups: Indexes) -> Indexes:
    """The rows before which a cut parts no group."""
    rows = np.arange(len(groups))
    last = np.zeros(groups.max() + 1, dtype=np.intp)
    np.maximum.at(last, groups, rows)
    clean = np.flatnonzero(np.maximum.accumulate(last[groups]) == rows)[:-1] + 1
    if np.any(np.abs(clean / len(rows) - (1 - LATER_SHARE)) <= LATER_SHARE / 2):
        return clean
    return np.flatnonzero(np.diff(groups)) + 1  # ids that come round again, such as a roll set's number


def _at_random(count: int, random: np.random.Generator) -> Split:
    """The crown paper's: 9:1, with 10-fold cross-validation. A test row's neighbours are trained on."""
    test, train = np.split(random.permutation(count), [round(count / 10)])
    folds = [(np.setdiff1d(train, check), np.sort(check)) for check in np.array_split(train, 10)]
    return Split("random", np.sort(train), np.sort(test), folds)


def _stratified(y: Floats, random: np.random.Generator) -> Split:
    """The IH paper's: 60:20:20 within each of ten layers of the label. It, too, trains on neighbours."""
    layers = np.array_split(np.lexsort((random.random(len(y)), y)), LAYERS)
    part = np.empty(len(y), dtype=np.intp)
    part[np.concatenate([random.permutation(layer) for layer in layers])] = np.arange(len(y)) % 5
    fit, check = np.flatnonzero(part < 3), np.flatnonzero(part == 3)
    return Split("stratified", np.flatnonzero(part < 4), np.flatnonzero(part == 4), [(fit, check)])


def _nearest(cuts: Indexes, wanted: float) -> int:
    return int(cuts[np.argmin(np.abs(cuts - wanted))])
