"""Which rows are learned from, which guide the choices, and which give the score. Rows are in time order."""

from dataclasses import dataclass

import numpy as np

from millside.errors import MillsideError
from millside_compile.features.inputs import Floats, Indexes
from millside_compile.papers.splits import at_random, stratified

LATER_SHARE = 0.2
ENOUGH_CHECKED = 1500  # rows; with fewer, a choice between settings is mostly luck
MAX_FOLDS = 3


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
    parts = at_random(len(y), random) if name == "random" else stratified(y, random)
    return Split(name, *parts)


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


def _nearest(cuts: Indexes, wanted: float) -> int:
    return int(cuts[np.argmin(np.abs(cuts - wanted))])
