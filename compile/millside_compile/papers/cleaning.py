"""The papers' cleaning and screening. Every step sees training rows only."""

import math
from collections.abc import Callable, Collection, Sequence

import numpy as np

from millside.core.model_card import CardInput
from millside_compile.features.inputs import Flags, Floats, Indexes, known_mean

SIGMAS = 3
GRUBBS_ALPHA = 0.01
PEARSON_LIMIT = 0.8


def three_sigma(values: Floats) -> Flags:
    """Pauta's criterion, which is the same as a Z-score above 3."""
    distances = np.abs(values - known_mean(values))
    return np.asarray(distances > SIGMAS * math.sqrt(known_mean(distances**2)))


def grubbs(values: Floats) -> Flags:
    """Removes the farthest value for as long as the two-sided test rejects it."""
    from scipy.special import stdtrit

    if not len(ordered := np.sort(values[~np.isnan(values)])):
        return np.zeros(len(values), bool)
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


def clean(
    x: Floats, y: Floats, inputs: Sequence[CardInput], label: str, steps: Collection[str], notes: list[str]
) -> tuple[Indexes, list[str]]:
    """The rows and the inputs that are left."""
    rows, twins = np.arange(len(y)), {}
    columns = {spec.name: column for spec, column in zip(inputs, x.T, strict=True)} | {label: y}
    numeric = [spec.name for spec in inputs if not spec.categories] + [label]
    if "missing" in steps:
        rows = _without(rows, {name: np.isnan(columns[name]) for name in columns}, "Missing values", notes)
    for step, (title, test) in OUTLIER_TESTS.items():
        if step in steps:
            rows = _without(rows, {name: test(columns[name][rows]) for name in numeric}, title, notes)
    if "pearson" in steps and len(rows):
        twins = redundant({name: columns[name][rows] for name in numeric})
        listed = ", ".join(f"{name} (like {twin})" for name, twin in twins.items())
        notes.append(f"Pearson screening (0.8) removed {len(twins)} inputs{listed and ': '}{listed}.")
    return rows, [spec.name for spec in inputs if spec.name not in twins]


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


def _without(rows: Indexes, flags: dict[str, Flags], title: str, notes: list[str]) -> Indexes:
    dropped = np.any(list(flags.values()), axis=0)
    counts = sorted(((int(flag.sum()), name) for name, flag in flags.items() if flag.any()), reverse=True)
    causes = ", ".join(f"{name} {count}" for count, name in counts[:5])
    note = f"{title} removed {dropped.sum()} of {len(dropped)} training rows"
    notes.append(f"{note} (most for {causes})." if causes else f"{note}.")
    return np.asarray(rows[~dropped])
