"""The papers' cleaning and screening. Every step sees training rows only."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from millside_compile.features.inputs import Flags, Floats, Indexes, known_mean

SIGMAS = 3
GRUBBS_ALPHA = 0.01
PEARSON_LIMIT = 0.8


def three_sigma(values: Floats) -> Flags:
    """Pauta's criterion, which is the same as a Z-score above 3."""
    return np.asarray(np.abs(values - values.mean()) > SIGMAS * values.std())


def grubbs(values: Floats) -> Flags:
    """Removes the farthest value for as long as the two-sided test rejects it."""
    from scipy.special import stdtrit

    ordered = np.sort(values)
    centred = ordered - ordered[len(ordered) // 2]
    low, high = 0, len(ordered)
    total = squares = summed_at = math.inf
    while (count := high - low) > 2 and ordered[low] < ordered[high - 1]:
        if not squares > summed_at / 100:  # running sums lose their digits once a huge value has left
            total, squares = centred[low:high].sum(), np.square(centred[low:high]).sum()
            summed_at = squares
        mean = total / count
        deviation = math.sqrt((squares - total * mean) / (count - 1))
        farthest = low if mean - centred[low] > centred[high - 1] - mean else high - 1
        t = stdtrit(count - 2, GRUBBS_ALPHA / (2 * count))
        critical = (count - 1) * math.sqrt(t * t / (count * (count - 2 + t * t)))
        if abs(centred[farthest] - mean) <= critical * deviation:
            break
        total, squares = total - centred[farthest], squares - centred[farthest] ** 2
        low, high = (low + 1, high) if farthest == low else (low, high - 1)
    return np.asarray((values < ordered[low]) | (values > ordered[high - 1]))


OUTLIER_TESTS: dict[str, tuple[str, Callable[[Floats], Flags]]] = {
    "pauta": ("Pauta (3 sigma)", three_sigma),
    "grubbs": ("Grubbs (alpha 0.01)", grubbs),
    "zscore": ("Z-score (above 3)", three_sigma),
}


@dataclass
class Cleaned:
    rows: Indexes  # that are left
    columns: list[int]
    notes: list[str]


def clean(x: Floats, y: Floats, names: list[str], text: Collection[int], steps: Collection[str]) -> Cleaned:
    """`names` ends with the label's. `text` lists the columns that hold category codes."""
    cleaned = Cleaned(np.arange(len(y)), list(range(x.shape[1])), [])
    columns = dict(zip(names, [*x.T, y], strict=True))
    numeric = [name for position, name in enumerate(names) if position not in text]
    if "missing" in steps:
        _drop(cleaned, "Missing values", {name: np.isnan(column) for name, column in columns.items()})
    for step, (title, test) in OUTLIER_TESTS.items():
        if step in steps:
            _drop(cleaned, title, {name: _of_known(test, columns[name][cleaned.rows]) for name in numeric})
    if "pearson" in steps and len(cleaned.rows):
        twins = redundant({name: columns[name][cleaned.rows] for name in numeric})
        cleaned.columns = [position for position in cleaned.columns if names[position] not in twins]
        listed = ", ".join(f"{name} (like {twin})" for name, twin in twins.items())
        cleaned.notes.append(f"Pearson screening (0.8) removed {len(twins)} inputs{listed and ': '}{listed}.")
    if "minmax" in steps:
        cleaned.notes.append("Min-max scaling removes nothing. It applies to KNN and SVM.")
    return cleaned


def redundant(columns: dict[str, Floats]) -> dict[str, str]:
    """Each input that repeats one which says more about the label (the last column), with that one."""
    names = list(columns)
    filled = [np.where(np.isnan(column), known_mean(column), column) for column in columns.values()]
    with np.errstate(invalid="ignore", divide="ignore"):
        likeness = np.nan_to_num(np.abs(np.atleast_2d(np.corrcoef(filled))))
    kept: list[int] = []
    twins = {}
    for position in np.argsort(-likeness[-1, :-1], kind="stable"):
        twin = next((other for other in kept if likeness[position, other] > PEARSON_LIMIT), None)
        if twin is None:
            kept.append(position)
        else:
            twins[names[position]] = names[twin]
    return twins


def _of_known(test: Callable[[Floats], Flags], values: Floats) -> Flags:
    flags = ~np.isnan(values)
    if flags.any():
        flags[flags.copy()] = test(values[flags])
    return flags


def _drop(cleaned: Cleaned, title: str, flags: dict[str, Flags]) -> None:
    dropped = np.any(list(flags.values()), axis=0)
    counts = sorted(((int(flag.sum()), name) for name, flag in flags.items() if flag.any()), reverse=True)
    causes = ", ".join(f"{name} {count}" for count, name in counts[:5])
    note = f"{title} removed {dropped.sum()} of {len(dropped)} training rows"
    cleaned.notes.append(f"{note} (most for {causes})." if causes else f"{note}.")
    cleaned.rows = cleaned.rows[~dropped]
