"""What is remembered of one coil."""

from dataclasses import dataclass

from millside.core.records import Decision, Outcome, Value


@dataclass(slots=True)
class Coil:
    id: str
    values: dict[str, Value]  # its good inputs, in engineering units
    steady: float | None = None  # when it was asked for
    gap: float | None = None  # the pause before it, s
    decision: Decision | None = None
    after_break: bool = False  # requests before it may have been missed
    accepted: bool | None = None  # the PLC's own word on the setpoint
    applied: bool = False
    trim_effect: float = 0.0  # of the trim that was applied
    outcome: Outcome | None = None
    right_value: float | None = None  # what `Law.right_value` says of it, kept up to date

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
