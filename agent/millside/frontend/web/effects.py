"""What the fallback switch and the reset buttons will really do, given all else that holds the line."""

from millside.core.faults import Fault
from millside.core.law import Law
from millside.core.status import Alarm, Status
from millside.journal.switches import Switched

SHADOW = "The line is in shadow mode, so the PLC gets no setpoints either way."
OF_REJECTING = (
    "Mend the gauge first. Its results since the shift began are then not believed, "
    "and the setpoints go back to where they were before."
)


def of_switching_on(status: Status) -> str:
    instead = "the formula" if status.has_formula else "the PLC's own presets"
    if status.mode == "shadow":
        return f"{SHADOW} Only the recorded advice stops using the model."
    if status.source == "model":
        return f"From the next coil on, the line runs on {instead}. It does not stop."
    now = instead if status.source == "formula" else "the PLC's own presets"
    return f"Nothing changes now: the line runs on {now} already. The switch keeps the model off, too."


def of_switching_off(status: Status) -> str:
    ended = "; ".join(str(ask) for ask in status.fallback.asks if ask.channel == "web")
    others = " and ".join(dict.fromkeys(ask.place for ask in status.fallback.asks if ask.channel != "web"))
    if others:
        return f"This ends: {ended}. The fallback stays on until it is also switched off from {others}."
    return f"This ends: {ended}. {_afterwards(status, Fault.FALLBACK_ON)}"


def of_resetting(status: Status, latch: Fault) -> str:
    return f"Reset it only once the cause is fixed. {_afterwards(status, latch)}"


def of_accepting(shift: Alarm, law: Law) -> str:
    then = (
        "The alarm ends, and the caps stay."
        if law.gives_trims
        else "The setpoints follow from the next coil on."
    )
    return f"Accept it only if a sample agrees with the gauge: {shift.detail}. {then}"


def outcome(switched: Switched) -> str:
    """What has happened, as the agent has confirmed it."""
    before, state, status = switched.before, switched.state, switched.agent
    opened = [Fault.named(latch) for latch in before.latches if latch not in state.latches]
    sentences = [f"Latch {latch.code} is reset." for latch in opened]
    if ended := [str(ask) for ask in before.asks if ask not in state.asks]:
        sentences.append(f"Ended: {'; '.join(ended)}.")
    sentences.append(f"The fallback is ON, by {state.who_asks}." if state.asks else "The fallback is off.")
    if status is None:
        sentences.append("Millside is not running. This holds once it starts.")
    elif status.mode == "shadow":
        sentences.append(SHADOW)
    elif status.source == "none":
        sentences.append("The next coil gets no setpoint.")
    else:
        sentences.append(f"The next coil gets its setpoint from the {status.source}.")
    return " ".join(sentences)


def _afterwards(status: Status, ended: Fault) -> str:
    if status.mode == "shadow":
        return SHADOW
    for alarm in status.alarms:
        if alarm.fault is not ended and alarm.fault.until:
            return f"The model is still not used. {alarm.text}"
    if status.source == "none" and ended.consequence != "no answer" and status.has_formula:
        return "The line still gets no setpoints, because of another alarm."
    if status.bundle is None:
        return "The line has no model, so its source does not change."
    return "From the next coil on, Millside may use the model's setpoints again."
