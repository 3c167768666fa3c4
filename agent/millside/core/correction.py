"""What passes between the core and `millside.correction`: a table of coils in, and a correction out."""

import struct
from dataclasses import dataclass, field

# The guesses at a coil's error that are blended. Bundles hold these names, and journals this order.
HINTS = (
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
# The table's columns, in the model's own terms. The first two are NaN while a coil has no result.
RIGHT, READING, MODEL, AMOUNT, HALF_WIDTH, FIRST_HINT = range(6)
FIRST_INPUT = FIRST_HINT + len(HINTS)
# Starts each message to the model's process: whether a table or a row follows, and its size.
MESSAGE_HEADER = struct.Struct("=?I")


@dataclass
class Correction:
    """What the latest results say about the model's answer for one coil."""

    amount: float  # to add to it
    half_width: float | None  # of the 90 % interval around the sum
    results: int = 0  # how many it rests on
    hints: list[float] = field(default_factory=list)  # kept, to learn later which hints were right
    stuck: bool = False  # the latest results are a stuck gauge's, and were left out
    fading: bool = False  # results are overdue, so it is running out or has run out
