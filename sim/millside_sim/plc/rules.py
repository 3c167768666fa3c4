"""When a PLC takes an answer. No I/O and no clock, so a test can run it scan by scan beside the blocks."""

import math
from dataclasses import dataclass, field
from enum import IntEnum

from millside.plc.checksum import checksum

BEAT_S = 0.5
DEAD_S = 3.0
LAST_COUNT = 2**31 - 1

Span = tuple[float, float]


class Verdict(IntEnum):
    """What became of a request. The blocks' `Verdict` output has the same numbers."""

    APPLIED = 1
    NO_RECOMMENDATION = 2
    NO_AGENT = 3
    TIMEOUT = 4
    MISMATCH = 5
    OUTSIDE_LIMITS = 6


@dataclass(frozen=True)
class AnswerTags:
    """The output tags at one moment."""

    sequence: int | None  # with a Boolean trigger: 0 once `done` is high, and None before
    valid: bool
    coil_id: str
    checksum: int | None  # None where the line file maps none
    values: list[float] = field(default_factory=list)  # those that the checksum covers, in its order


def next_count(count: int, last: int = LAST_COUNT) -> int:
    """Never 0, which is what a PLC holds after a restart."""
    return count % last + 1


class Judge:
    def __init__(self, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self.sequence, self.coil_id, self.asked = 0, "", 0.0
        self.beat, self.heard = 0, -math.inf

    def hear(self, beat: int, now: float) -> None:
        if beat != self.beat:
            self.beat, self.heard = beat, now

    def alive(self, now: float) -> bool:
        return now - self.heard < DEAD_S

    def judge(self, answer: AnswerTags, limits: list[Span], now: float) -> Verdict | None:
        """None while it is worth waiting. A write is not atomic, so a torn answer may yet become whole."""
        arrived = answer.sequence == self.sequence
        if not self.alive(now):
            return Verdict.NO_AGENT
        if now - self.asked >= self.timeout_s:
            return Verdict.MISMATCH if arrived and not self._whole(answer) else Verdict.TIMEOUT
        if not arrived or not self._whole(answer):
            return None
        if not answer.valid:
            return Verdict.NO_RECOMMENDATION
        inside = all(low <= value <= high for value, (low, high) in zip(answer.values, limits, strict=True))
        return Verdict.APPLIED if inside else Verdict.OUTSIDE_LIMITS

    def _whole(self, answer: AnswerTags) -> bool:
        expected = checksum(self.sequence, answer.valid, self.coil_id, answer.values)
        return answer.coil_id == self.coil_id and answer.checksum in (None, expected)
