"""What is remembered of one coil."""

from dataclasses import dataclass, field
from enum import StrEnum
from itertools import count

from millside.core.account import was_applied
from millside.core.correction import Correction
from millside.core.records import Ack, Decision, Delivery, Outcome, Value


class Doubt(StrEnum):
    """Why a result is not believed."""

    IMPOSSIBLE = "no coil can have such a reading"
    FAR = "the reading is far off, and the next ones do not bear it out"
    FROZEN = "the readings have stopped changing"
    REJECTED = "a person found that the gauge was wrong"


@dataclass(slots=True)
class Coil:
    id: str
    values: dict[str, Value]  # its good inputs, in engineering units
    steady: float | None = None  # when it was asked for
    gap: float | None = None  # the pause before it, s
    decision: Decision | None = None
    pause_unknown: bool = False  # the line may have stood still before it, for any length of time
    request: int = 0  # the journal's id of its latest request
    delivery: Delivery | None = None
    ack: Ack | None = None
    trim_effect: float = 0.0  # of the trim that was applied
    outcome: Outcome | None = None  # all the parts so far, merged
    claimed: float | None = None  # what `Law.right_value` says of it, believed or not
    gate_doubt: Doubt | None = None
    rejected: bool = False  # by `correction reset`, until its result changes
    informed: bool = False  # a result had come since the coil before
    missed: int | None = 0  # how many coils went by unseen just before it; None if that is unknown
    on_probation: bool = False
    anchor: float | None = None  # the prediction from which the authority counts
    given: float | None = None  # the model's corrected prediction, which is held when results stop
    outdated: bool = False  # it was made before a person settled a shift
    serial: int = field(default_factory=count().__next__, compare=False)  # a later coil has a higher one

    @property
    def doubt(self) -> Doubt | None:
        return Doubt.REJECTED if self.rejected else self.gate_doubt

    @property
    def right_value(self) -> float | None:
        """The prediction that would have been right, if a believed result says so."""
        return None if self.rejected or self.gate_doubt else self.claimed

    @property
    def teaches(self) -> bool:
        """A step test's trim teaches nothing, since its gain is still in question."""
        if self.outdated or self.right_value is None:
            return False
        return not (self.decision and self.decision.situation.step and self.decision.trim)

    @property
    def product(self) -> str:
        return self.decision.product if self.decision else ""

    @property
    def correction(self) -> Correction | None:
        return self.decision.correction if self.decision else None

    @property
    def is_new_product(self) -> bool:
        """Whether the model was not trained on its like."""
        return self.on_probation or bool(self.correction and self.correction.proven)

    def accept(self, shift: float) -> None:
        self.outdated = True
        if self.anchor is not None and not self.on_probation:
            self.anchor += shift
        self._give_up_the_correction()

    def reject(self) -> None:
        """A result that is still on its way may be from before the gauge was mended, or after."""
        self.rejected, self.outdated = self.outcome is not None, self.outdated or self.outcome is None
        self._give_up_the_correction()

    def _give_up_the_correction(self) -> None:
        if self.given is not None:
            self.given = self.anchor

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
    gauge_frozen: bool


def clock_went_back(earlier: Coil | None, later: Coil) -> bool:
    if earlier is None or earlier.steady is None or later.steady is None:
        return False
    return later.steady < earlier.steady
