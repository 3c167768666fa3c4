"""What is remembered of one coil."""

from bisect import insort
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Generic, TypeVar

from millside.core.account import was_applied
from millside.core.records import Ack, Decision, Delivery, Outcome, Value

Item = TypeVar("Item")


@dataclass(slots=True)
class Coil:
    id: str
    values: dict[str, Value]  # its good inputs, in engineering units
    steady: float | None = None  # when it was asked for
    gap: float | None = None  # the pause before it, s
    decision: Decision | None = None
    after_break: bool = False  # requests before it may have been missed
    pause_unknown: bool = False  # the line may have stood still before it, for any length of time
    request: int = 0  # the journal's id of its latest request
    delivery: Delivery | None = None
    ack: Ack | None = None
    trim_effect: float = 0.0  # of the trim that was applied
    outcome: Outcome | None = None  # all the parts so far, merged
    right_value: float | None = None  # what `Law.right_value` says of it, kept up to date
    serial: int = field(default_factory=count().__next__, compare=False)  # a later coil has a higher one

    @property
    def applied(self) -> bool:
        return was_applied(self.decision, self.delivery, self.ack)

    @property
    def trusted(self) -> bool:
        """Whether it has a result that belongs with its inputs. A superseded request's may be mixed."""
        return self.outcome is not None and not (self.delivery and self.delivery.state == "superseded")

    @property
    def sound(self) -> bool:
        """Whether it may be learned from as a good coil."""
        return self.outcome is not None and self.outcome.sound and self.trusted

    @property
    def setpoint_used(self) -> float | None:
        """The result's `measured`. Where none is reported, the prediction that the PLC acknowledged.

        A trimmed bar has none without a measurement.
        """
        if self.outcome is None:
            return None
        if self.outcome.measured is not None or "measured" in self.outcome.unreadable:
            return self.outcome.measured
        if self.ack is None and self.delivery and self.delivery.ack_expected:
            return None
        if self.decision is None or self.decision.trim or not self.applied:
            return None
        return self.decision.prediction

    def number(self, name: str | None) -> float | None:
        value = self.values.get(name or "")
        return None if isinstance(value, str) else value


@dataclass(frozen=True, slots=True)
class Arrival:
    """A coil that the PLC asks about, and how it follows the one before."""

    coil: Coil
    previous: Coil | None  # the last other coil
    in_step: bool  # no request was missed since the last one
    repeated: bool  # the last request was for this coil too


def clock_went_back(earlier: Coil | None, later: Coil) -> bool:
    if earlier is None or earlier.steady is None or later.steady is None:
        return False
    return later.steady < earlier.steady


class Evidence(Generic[Item]):
    """What the latest coils with a result say, in the order of the coils, however their results came."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._serials: list[int] = []  # rising
        self._items: dict[int, Item] = {}

    def __iter__(self) -> Iterator[Item]:
        return map(self._items.__getitem__, self._serials)

    def __len__(self) -> int:
        return len(self._items)

    def __contains__(self, coil: Coil) -> bool:
        return coil.serial in self._items

    def put(self, coil: Coil, item: Item) -> None:
        if coil not in self:
            insort(self._serials, coil.serial)
        self._items[coil.serial] = item
        if len(self._serials) > self.size:
            del self._items[self._serials.pop(0)]

    def drop(self, coil: Coil) -> None:
        if coil in self:
            self._serials.remove(coil.serial)
            del self._items[coil.serial]

    def clear(self) -> None:
        self._serials.clear()
        self._items.clear()
