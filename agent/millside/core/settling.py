"""A person's word on a shift: the gauge was right, or it was wrong."""

from collections.abc import Sequence

from millside.core.authority import ACCEPTED, REJECTED, SHARE, Asked, Shift, asked_for, shift_since
from millside.core.coil import Coil
from millside.core.faults import Fault
from millside.core.line import Line
from millside.core.records import Switch
from millside.core.state import LineState
from millside.core.trust import SHIFT_ALARMS, VERDICTS
from millside.errors import MillsideError

CONTRADICTING = 3  # so many of the newest results, if none of them shows the shift


def settle(state: LineState, word: str, who: str, why: str) -> list[Switch]:
    """The word, ACCEPTED or REJECTED, and the end of the verdicts that it outdates. Empty if there is nothing
    to settle."""
    switches, coils = state.switches, state.recent.learned_from()
    shown = [Shift.of_switch(switches[alarm.key]) for alarm in SHIFT_ALARMS if alarm.key in switches]
    if word == ACCEPTED:
        shift, ended = _to_accept(state.line, coils, shown), [*SHIFT_ALARMS, Fault.MODEL_DRIFT]
    else:
        shift, ended = _to_reject(state, shown), [*VERDICTS]
    if shift is None:
        return []
    names = [fault.key for fault in ended]
    if Fault.SETPOINTS_HARM.key not in switches:  # this drops the evidence for that latch, and opens none
        names.append(Fault.SETPOINTS_HARM.key)
    if word == REJECTED and shift.takes_back:
        names.append(ACCEPTED)
    ends = [Switch(name, False, who, why) for name in names]
    return [Switch(word, True, who, why, shift.model_dump_json()), *ends]


def _to_accept(line: Line, coils: Sequence[Coil], shown: list[Shift]) -> Shift | None:
    if line.model.max_correction is not None and not line.law.gives_trims:
        raise MillsideError(
            "model.max_correction in the line file bounds the correction, so no shift can be accepted: "
            "take that key out or raise it, or retrain the model"
        )
    asked, first = asked_for(line, coils), max((shift.first for shift in shown), default=0)
    if not asked or asked[-1][0].request < first:  # its results are forgotten, or were not believed
        return shown[0] if shown else None
    shift = shift_since(line, first, asked)
    quality, largest = line.law.quality, max(map(abs, [shift.amount, *shift.products.values()]))
    if not shown and not (quality and largest > SHARE * quality.spoiling_distance):
        return None
    if quality and _has_passed(shift, asked, quality.spoiling_distance):
        raise MillsideError(
            f"the newest {CONTRADICTING} results no longer show the shift. If the gauge was mended, use "
            "`millside correction reset`. If the shift has passed, the alarm will end by itself"
        )
    return shift


def _has_passed(shift: Shift, asked: Sequence[Asked], spoiling_distance: float) -> bool:
    wanted = [(shift.products.get(coil.product, shift.amount), amount) for coil, amount in asked]
    shares = [amount / whole for whole, amount in wanted if abs(whole) > spoiling_distance / 2]
    return len(shares) >= CONTRADICTING and max(shares[-CONTRADICTING:]) < 1 / 3


def _to_reject(state: LineState, shown: list[Shift]) -> Shift | None:
    """With no alarm, it takes back a shift that was accepted among the latest coils."""
    if shown:
        return Shift(first=min(shift.first for shift in shown), amount=0)
    if ACCEPTED not in state.switches or not state.recent.coils:
        return None
    accepted = Shift.of_switch(state.switches[ACCEPTED])
    if accepted.first < state.recent.coils[0].request:
        return None
    return Shift(first=accepted.first, amount=0, takes_back=accepted)
