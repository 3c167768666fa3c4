"""Results that come many at a time, as from a lab's file.

All coils between two files get much the same hints. A blend fitted on them rests on a few files, not on many
coils, and may point the wrong way.
"""

import numpy as np
from numpy.typing import NDArray

from millside.bundle.engines import Floats
from millside.core.correction import HINTS

LOOKED_AT, FEWEST, SHARE_WITHOUT_NEWS = 30, 4, 0.75
LATEST = 12  # the results that show whether the model is off
CHANCE = 2  # standard errors by which their mean may be off for no reason
WHEN_STEADY = np.array([{"slow_mean": 0.3, "neighbours_error": 0.2}.get(name, 0.0) for name in HINTS])
# Alike coils may date from before the step, so they have a small share.
WHEN_OFF = np.array([{"fast_mean": 0.8, "neighbours_error": 0.2}.get(name, 0.0) for name in HINTS])


def come_in_batches(hints: Floats) -> bool:
    """Whether most of the latest coils were decided with no new result since the coil before."""
    if len(hints) <= FEWEST:
        return False
    return bool(_no_news(hints[-LOOKED_AT:]).mean() >= SHARE_WITHOUT_NEWS)


def usual_wait(hints: Floats, ages: Floats) -> float:
    """How many coils go by without a new result, in nine waits of ten."""
    had_hints = np.count_nonzero(hints, axis=1) > 0
    first_hints = had_hints[1:] & ~had_hints[:-1]
    fresh = ages[1:][first_hints | ~_no_news(hints)]  # the coils that were the first to see one
    marks = np.concatenate([ages[:1], fresh, ages[-1:] - 1])
    return float(np.quantile(marks[:-1] - marks[1:] - 1, 0.9))


def _no_news(hints: Floats) -> NDArray[np.bool_]:
    """For each coil but the first: whether it was decided from the same results as the coil before."""
    last, fast = (hints[:, HINTS.index(name)] for name in ("last_error", "fast_mean"))
    # Fading shrinks both alike, and old results that are forgotten hardly count in either. So only a new
    # result changes their ratio.
    return np.asarray(np.isclose(last[1:] * fast[:-1], last[:-1] * fast[1:], rtol=1e-6, atol=0))


def batch_weights(errors: Floats) -> Floats:
    """The surer it is that the model is off, the more of its latest error is made up for."""
    latest = errors[-LATEST:]
    by_chance, seen = CHANCE**2 * latest.var(ddof=1) / len(latest), latest.mean() ** 2
    sureness = 1 - by_chance / seen if seen > by_chance else 0.0
    return np.asarray(WHEN_STEADY + sureness * (WHEN_OFF - WHEN_STEADY), float)
