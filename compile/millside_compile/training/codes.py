"""Spots numbers that are names. Grade 4711 is no more than grade 4140, and a new one is not in between."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from millside.text import bare_name
from millside_compile.features.inputs import Floats, numbers, unit_of
from millside_compile.tables import Table
from millside_compile.training.regression import left_over

CODE_NAME = re.compile(
    "(code|grade|class|family|group|type|kind|recipe|product|material|g(ü|ue)te|sorte|klasse|gruppe|werkstoff"
    "|nuance|钢种|牌号|代码)-?(id|no|nr|number|nummer)?[.]?$"
)
QUANTITY_NAME = re.compile(
    "width|thick|length|diam|weight|coating|speed|temp|force|target|count(?!r)"
    "|breite|dicke|länge|gewicht|auflage|geschw|soll|anzahl|宽|厚|重|速|温"
)
ROWS_PER_CODE = 5
MOST_CODES = 300  # in a column that is not called a code
FEW_CODES = 30  # numbered one after another, they look like any count
DENSE = 0.5  # the share of an even grid that counts, widths and targets fill
ROUGH_SHARE = 0.2  # of a column's effect: what no smooth curve follows
CHANCE = 1e-4


def code_columns(table: Table, inputs: Sequence[str], settled: Collection[str], label: Floats) -> list[str]:
    """The inputs of recurring whole numbers that are called a code, or may be one. It skips the `settled`.

    In doubt it is a code: that only costs a new value the model's answer.
    """
    found = []
    for name in (name for name in inputs if name not in settled):
        if table.require(name).dtype.kind != "f" or unit_of(table, name):
            continue
        values = numbers(table, name)
        known = ~np.isnan(values)
        levels = np.unique(values[known])
        if not 0 < len(levels) <= known.sum() / ROWS_PER_CODE or np.any(levels != np.round(levels)):
            continue
        if CODE_NAME.search(bare_name(name)):
            found.append(name)
        elif QUANTITY_NAME.search(bare_name(name)) or set(levels) <= {0, 1}:
            continue
        elif 2 <= len(levels) <= FEW_CODES and _are_even(levels):
            found.append(name)
        elif 4 <= len(levels) <= MOST_CODES and not _are_even(levels):
            [effect] = left_over([label], table, [other for other in inputs if other != name])
            if _is_rough(values[known], effect[known]):
                found.append(name)
    return found


def _are_even(levels: Floats) -> bool:
    """Three values always lie on a smooth curve, so nothing shows that they are a quantity."""
    if len(levels) <= 3:
        return True
    gaps = np.diff(levels).astype(np.int64)
    places = gaps.sum() // np.gcd.reduce(gaps) + 1
    return bool(len(levels) >= DENSE * places)


def _is_rough(values: Floats, effect: Floats) -> bool:
    """Whether each value has an effect of its own, which a parabola through them all does not follow.

    The coils of a lot share their errors, so a run of equal values counts as one observation.
    """
    from scipy.special import fdtrc

    lot = np.cumsum(np.diff(values, prepend=values[0]) != 0)
    values, effect = (np.bincount(lot, each) / np.bincount(lot) for each in (values, effect))
    levels, level = np.unique(values, return_inverse=True)
    if np.mean(np.bincount(level) == 1) >= 0.5:  # they seldom come back, like measurements
        return False
    own = (np.bincount(level, effect) / np.bincount(level))[level]
    smooth = np.polynomial.Polynomial.fit(values, effect, 2)(values)
    rough, noise = np.sum((own - smooth) ** 2), np.sum((effect - own) ** 2)
    if rough <= ROUGH_SHARE * np.sum((own - effect.mean()) ** 2):
        return False
    rough_freedom, noise_freedom = len(levels) - 3, len(values) - len(levels)
    ratio = (rough / rough_freedom) / max(noise / noise_freedom, 1e-12)
    return bool(fdtrc(rough_freedom, noise_freedom, ratio) < CHANCE)
