"""What passes between the core and `millside.correction`: a table of coils in, and a correction out."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise

# The guesses at a coil's error that are blended. Bundles hold these names, and journals this order.
GUESSES = (
    "last_error",
    "fast_mean",
    "slow_mean",
    "last_value",
    "last_change",
    "change_before",
    "input_change",
    "neighbours_error",
    "neighbours_value",
)
# The table's columns. Values are in the model's own terms, and NaN where a coil has none.
(
    RIGHT,  # by its believed result
    ANCHOR,  # the value from which the authority counts
    GIVEN,  # the corrected answer, if the model was fit to give it
    SERIAL,  # names the coil
    NEWS,  # 1 if a result had come since the coil before
    FORMULA,
    PRODUCT,  # a number for its name; negative if the model was not trained on it
    MODEL,  # the model's own answer. This and the rest are NaN for a coil of another bundle
    AMOUNT,
    HALF_WIDTH,
    FIRST_GUESS,
) = range(11)
FIRST_INPUT = FIRST_GUESS + len(GUESSES)
PATIENCE = 10  # coils by which results may be later than usual
FADE = 50  # coils over which the correction then settles at its level, and is held


@dataclass
class Correction:
    """What the latest results say about the model's answer for one coil."""

    amount: float  # to add to it
    half_width: float | None  # of the 90 % interval around the sum
    results: int = 0  # how many it rests on; 0 if it is only held
    hints: list[float] = field(default_factory=list)  # the guesses, under the name that journals hold
    baseline: float = 0.0  # the part of the amount that does not rest on the gauge's word alone
    withheld: float = 0.0  # what the results asked for beyond the authority
    proven: bool = False  # the coil's product is on probation, and its own results show the model to be safe
    usual_gap: float = 0.0  # how far from the formula the model has lately been, and been right


def overdue(news: Iterable[float], waited: int, result_lag: int) -> int:
    """By how many coils the next result is too late. `news` is that column, and `waited` coils have come
    since the latest with a result. The longest wait that has ended is usual, as between a lab's files."""
    if waited <= result_lag + PATIENCE:
        return 0
    marks = [0, *(at for at, informed in enumerate(news) if informed)]
    longest = max((later - earlier for earlier, later in pairwise(marks)), default=0)
    return max(0, waited - longest - result_lag - PATIENCE)
