"""Readings that lie so far from the others that a sensor may have failed."""

import math

import numpy as np

from millside_compile.features.inputs import DERIVED, Flags, Floats

ABSURD_SPANS = 10


def absurd(values: Floats) -> Flags:
    """Values ten spans away from the middle 98 %. They are faults, and would spoil the training range."""
    known = np.sort(values[~np.isnan(values)])
    skipped = 1 + len(known) // 100
    low, high = known[[skipped, -1 - skipped]] if len(known) >= 20 else (0, 0)
    reach = ABSURD_SPANS * (high - low) or math.inf
    return np.asarray((values < low - reach) | (values > high + reach))


def dead(name: str, values: Floats) -> Flags:
    """A failed sensor's readings: a few beyond a gap. Fewer may lie above, where a rare alloy's can be."""
    values, apart, count = _upright(values), np.zeros(len(values), bool), np.isfinite(values).sum()
    for lower, upper in _gaps(name, values):
        if np.sum(values <= lower) <= 1 + count // 20:
            apart |= values <= lower
        if np.sum(values >= upper) <= 1 + count // 100 and lower > 0:
            apart |= values >= upper
    return apart


def lifeless(name: str, values: Floats) -> Flags:
    """Any number of readings beyond a gap that could be a failed sensor's: they flicker about 0, or all but
    stand still. So can a real product's. An input with only two values is a switch, and no sensor."""
    values = _upright(values)
    is_switch = len(np.unique(values[~np.isnan(values)])) <= 2
    for lower, upper in [] if is_switch else _gaps(name, values):
        below, above = values <= lower, values >= upper
        is_fewer, spread = below.sum() < above.sum(), np.ptp(values[below])
        at_full_scale = not is_fewer and np.ptp(values[above]) < spread / 50 and lower > 0
        about_zero, still = -upper / 3 < np.nanmin(values) <= lower / 10, spread < (upper - lower) / 10
        if at_full_scale or (about_zero and still) or (is_fewer and (about_zero or still)):
            side = above if at_full_scale else below
            return np.asarray(side | lifeless(name, np.where(side, np.nan, values)))
    return np.zeros(len(values), bool)


def _upright(values: Floats) -> Floats:
    return -values if np.sum(values < 0) > np.sum(values >= 0) else values


def _gaps(name: str, values: Floats) -> list[tuple[float, float]]:
    """Neighbouring values of which one is over three times the other."""
    known = np.sort(values[~np.isnan(values)])
    if len(known) < 20 or name in DERIVED:
        return []
    usual_span = known[-2 - len(known) // 100] - known[1 + len(known) // 20]
    least_gap = max(usual_span / 20, 0 if np.any(known % 1) else 1)  # a count steps by 1
    lower, upper = known[:-1], known[1:]
    is_gap = (upper - lower > least_gap) & (upper > 3 * lower) & (upper > 0)
    return list(zip(lower[is_gap], upper[is_gap], strict=True))
