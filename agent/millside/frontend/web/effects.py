"""What the fallback switch and the reset buttons will really do, given all else that holds the line."""

from millside.core.faults import Fault, Finding
from millside.core.law import Law
from millside.core.source import next_source
from millside.core.status import Alarm, Status
from millside.journal.switches import Switched

SHADOW = "The line is in shadow mode, so the PLC gets no setpoints either way."
OF_REJECTING = (
    "Mend the gauge first. Its results since the shift began are then not believed, "
    "and the setpoints go back to where they were before."
)
STEERS = {"model": "the model's setpoints", "formula": "the formula", "none": "the PLC's own presets"}


def of_switching_on(status: Status) -> str:
    if status.mode == "shadow":
        return f"{SHADOW} Only the recorded advice stops using the model."
    if status.source == "model":
        instead = STEERS["formula" if status.has_formula else "none"]
        return f"From the next coil on, the line runs on {instead}. It does not stop."
    now = STEERS[status.source]
    return f"Nothing changes now: the line runs on {now} already. The switch keeps the model off, too."


def of_switching_off(status: Status) -> str:
    ended = "; ".join(str(ask) for ask in status.fallback.asks if ask.channel == "web")
    others = " and ".join(dict.fromkeys(ask.place for ask in status.fallback.asks if ask.channel != "web"))
    if others:
        return f"This ends: {ended}. The fallback stays on until it is also switched off from {others}."
    return f"This ends: {ended}. {_afterwards(status, Fault.FALLBACK_ON)}"


def of_resetting(status: Status, latch: Fault) -> str:
    return f"{_afterwards(status, latch)} The latch closes again as soon as its cause shows."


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
    sentences = []
    for latch in (Fault.named(change.name) for change in switched.changes if change.name in before.latches):
        again = status and status.alarm(latch)
        what = f"closed again: {again}" if again else "is reset"
        sentences.append(f"Latch {latch.code} {what}.")
    if ended := [str(ask) for ask in before.asks if ask not in state.asks]:
        sentences.append(f"Ended: {'; '.join(ended)}.")
    sentences.append(f"The fallback is ON, by {state.who_asks}." if state.asks else "The fallback is off.")
    if status is None:
        sentences.append("Millside is not running. This holds once it starts.")
    elif status.mode == "shadow":
        sentences.append(SHADOW)
    else:
        sentences.append(f"The next coil runs on {STEERS[status.source]}.")
    return " ".join(sentences)


def _afterwards(status: Status, ended: Fault) -> str:
    if status.mode == "shadow":
        return SHADOW
    left = [alarm for alarm in status.alarms if alarm.fault is not ended and alarm.fault.scope != "this coil"]
    faults = [alarm.fault for alarm in left] + ([] if status.bundle else [Fault.NO_MODEL])
    source = next_source(map(Finding.of, faults), has_formula=status.has_formula)
    causes = [f" The model is still not used. {alarm.text}" for alarm in left if alarm.fault.until]
    return f"From the next coil on, the line runs on {STEERS[source]}.{''.join(causes[:1])}"
