"""Results that come many at a time, as from a lab's file.

All coils between two files get much the same guesses. A blend fitted on them rests on a few files, not on
many coils, and may point the wrong way.
"""

import numpy as np

from millside.bundle.engines import Floats
from millside.core.correction import GUESSES

LOOKED_AT, FEWEST, SHARE_WITH_NEWS = 30, 4, 0.25
LATEST = 12  # the results that show whether the model is off
CHANCE = 2  # standard errors by which their mean may be off for no reason
WHEN_STEADY = np.array([{"slow_mean": 0.3, "neighbours_error": 0.2}.get(name, 0.0) for name in GUESSES])
# Alike coils may date from before the step, so they have a small share.
WHEN_OFF = np.array([{"fast_mean": 0.8, "neighbours_error": 0.2}.get(name, 0.0) for name in GUESSES])


def come_in_batches(news: Floats) -> bool:
    """Whether most of the latest coils were decided with no new result since the coil before."""
    return len(news) > FEWEST and bool(news[-LOOKED_AT:].mean() <= SHARE_WITH_NEWS)


def batch_weights(errors: Floats) -> Floats:
    """The surer it is that the model is off, the more of its latest error is made up for."""
    latest = errors[-LATEST:]
    by_chance, seen = CHANCE**2 * latest.var(ddof=1) / len(latest), latest.mean() ** 2
    sureness = 1 - by_chance / seen if seen > by_chance else 0.0
    return np.asarray(WHEN_STEADY + sureness * (WHEN_OFF - WHEN_STEADY), float)
