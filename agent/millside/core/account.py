"""What became of each coil's answer. Every screen, message and report takes it from here."""

from enum import StrEnum

from millside.core.records import Ack, Decision, Delivery


class Fate(StrEnum):
    """Each has its value in JSON, a label for a table's cell, and a sentence."""

    APPLIED = "applied", "Applied", "The PLC applied it."
    SENT = "sent", "Sent", "It was written to the PLC, which has not said whether it applied it."
    REFUSED = "refused", "Refused", "The PLC refused it, and kept its own preset."
    UNDELIVERED = "undelivered", "Not delivered", "The answer never reached the PLC."
    SUPERSEDED = "superseded", "Dropped", "A newer request came first, so this answer was dropped."
    UNKNOWN = "unknown", "Unknown", "There is no record of whether the answer reached the PLC."
    PUBLISHED = "published", "Published", "It was only published, because the line file maps no output tags."
    SHADOW = "shadow", "Not sent", "The line was in shadow mode, so nothing was sent to the PLC."
    NO_SETPOINT = "no_setpoint", "Own preset", "The PLC kept its own preset."

    label: str
    sentence: str

    def __new__(cls, value: str, label: str = "", sentence: str = "") -> "Fate":
        fate = str.__new__(cls, value)
        fate._value_, fate.label, fate.sentence = value, label, sentence
        return fate

    @property
    def failed(self) -> bool:
        """Whether a setpoint was meant for the PLC, and the coil ran without it."""
        return self in (Fate.REFUSED, Fate.UNDELIVERED)


_BY_DELIVERY = {"written": Fate.SENT, "not written": Fate.PUBLISHED, "failed": Fate.UNDELIVERED}


def fate_of(decision: Decision, delivery: Delivery | None, ack: Ack | None) -> Fate:
    if decision.source == "none":
        return Fate.NO_SETPOINT
    if delivery and delivery.state == "superseded":
        return Fate.SUPERSEDED
    if decision.mode == "shadow":
        return Fate.SHADOW
    if ack and ack.accepted:  # even after a write that timed out, which can still land
        return Fate.APPLIED
    fate = _BY_DELIVERY[delivery.state] if delivery else Fate.UNKNOWN
    # A PLC also says "not accepted" of an answer that it waited for in vain.
    return Fate.REFUSED if ack and fate in (Fate.SENT, Fate.PUBLISHED) else fate


def was_applied(decision: Decision | None, delivery: Delivery | None, ack: Ack | None) -> bool:
    """Whether the PLC took the setpoint. Without an acknowledgement, whether it was written."""
    return decision is not None and fate_of(decision, delivery, ack) in (Fate.APPLIED, Fate.SENT)


def gap_text(missed: int | None) -> str:
    """`missed` is None where no counter shows how many."""
    if missed is None:
        return "Coils may have got no answer: Millside was stopped or cut off, or the PLC restarted."
    coils = "1 coil" if missed == 1 else f"{missed:,} coils"
    return f"{coils} got no answer: Millside was stopped, or cut off from the PLC."
