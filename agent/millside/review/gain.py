"""Like with like: each coil that Millside steered, beside what the plant's own practice makes of its kind."""

import math
from dataclasses import dataclass

import numpy as np

from millside.core.verdict import CoilVerdict
from millside.review.ledger import Column, Rows, key

FEWEST_COILS, FEWEST_OF_A_GRADE = 40, 5
STRETCHES, STUDENT = 20, 2.09  # Student's t for 95 %, from so many


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Paired:
    """A loss of each coil, such as its squared miss."""

    own: Column
    usual: Column  # what it would have been without Millside
    doubt: float = 0.0  # how far the mean of `usual` may be off, for all these coils alike

    @classmethod
    def of(cls, own: Column, usual: Column, doubt: float = 0.0) -> "Paired | None":
        """None if too few coils have both."""
        both = np.isfinite(own + usual)
        return cls(own[both], usual[both], doubt) if both.sum() >= FEWEST_COILS else None

    @property
    def rms(self) -> tuple[float, float]:
        """For squared misses: with Millside, and without."""
        return math.sqrt(self.own.mean()), math.sqrt(self.usual.mean())

    def rms_cut(self) -> Estimate:
        """For squared misses: the share by which their RMS is smaller."""
        own, usual = max(self.own.mean(), 1e-12), max(self.usual.mean(), 1e-12)
        ratio, doubt = math.sqrt(own / usual), math.exp(self._half_width(own, usual) / 2)
        return Estimate(1 - ratio, 1 - ratio * doubt, 1 - ratio / doubt)

    def fall(self) -> Estimate:
        """For a share of coils: by how much it is smaller."""
        fall, doubt = float(self.usual.mean() - self.own.mean()), self._half_width(1, 1)
        return Estimate(fall, fall - doubt, fall + doubt)

    def _half_width(self, own_unit: float, usual_unit: float) -> float:
        return math.hypot(_chance(self.own / own_unit - self.usual / usual_unit), self.doubt / usual_unit)


def _chance(values: Column) -> float:
    """How far their mean may be off. Neighbours in time are alike, so it goes by how stretches differ."""
    means = [stretch.mean() for stretch in np.array_split(values, STRETCHES)]
    return STUDENT * float(np.std(means, ddof=1)) / math.sqrt(STRETCHES)


def mean(values: Column) -> float | None:
    """Of those that are known."""
    known = values[np.isfinite(values)]
    return float(known.mean()) if len(known) else None


def root_mean_square(values: Column) -> float | None:
    square = mean(values**2)
    return None if square is None else math.sqrt(square)


def bad_of(rows: Rows) -> Column:
    """1 for a bad coil, 0 for a good one, and NaN for the rest."""
    bad, good = rows.verdict == key(CoilVerdict.BAD), rows.verdict == key(CoilVerdict.GOOD)
    return np.where(bad | good, bad, np.nan)


def by_grade(own: Column, grades: Column, others: Column, their_grades: Column) -> Paired | None:
    """Each coil beside the mean of the plant's own of its grade, so that the mix of grades plays no part."""
    usual, scatter = np.full(len(own), np.nan), np.full(len(others), np.nan)
    for grade in np.unique(grades):
        ours, theirs = (grades == grade) & np.isfinite(own), (their_grades == grade) & np.isfinite(others)
        if ours.any() and theirs.sum() >= FEWEST_OF_A_GRADE:
            usual[ours] = level = others[theirs].mean()
            scatter[theirs] = (others[theirs] - level) * ours.sum() / theirs.sum()
    scatter = scatter[np.isfinite(scatter)]
    if len(scatter) < FEWEST_COILS:
        return None
    # Chance played a part in the plant's own coils, and would have in these too.
    share = len(scatter) / np.isfinite(usual).sum()
    doubt = _chance(scatter) * share * math.sqrt(1 + share)
    one_more = np.nanmax(own) / len(scatter)  # the plant may only have been spared its worst coil so far
    return Paired.of(own, usual, max(doubt, STUDENT * one_more))
