"""A person's word on a shift, as the command line and the web page both give it."""

from functools import partial

from millside.core.authority import ACCEPTED, Shift
from millside.core.formatting import rough_text
from millside.core.line import Line
from millside.core.settling import settle
from millside.core.trust import SHIFT_ALARMS
from millside.journal.queries import latest_state
from millside.journal.state_folder import Whereabouts
from millside.journal.switches import confirmed, one_line


def settle_shift(line: Line, where: Whereabouts, word: str, who: str, why: str) -> str:
    """`word` is ACCEPTED or REJECTED. Returns what has happened, once a running agent has confirmed it."""
    with where.open_journal() as journal:
        state, _ = latest_state(line, journal)
        switches = settle(state, word, who, one_line(why))
        if not switches:
            return "No shift is waiting for a word, so nothing changes."
        journal.record_switches(*switches)
    agent = confirmed(where, lambda status: not any(map(status.alarm, SHIFT_ALARMS)))
    shift, rough = Shift.of_switch(switches[0]), partial(rough_text, unit=line.predicted_unit)
    if word != ACCEPTED:
        count = sum(coil.request >= shift.first and coil.outcome is not None for coil in state.recent.coils)
        said = f"The results since the shift began are not believed: {count} among the latest coils."
        said += " The shift that was accepted is taken back." if shift.takes_back else ""
    elif line.law.gives_trims:
        said = f"An error of {rough(shift.amount)} at the preset now raises no alarm. The caps stay."
    else:
        others = "".join(f", and by {rough(amount)} for {name}" for name, amount in shift.products.items())
        said = f"The baseline moves by {rough(shift.amount)}{others}."
        if abs(shift.unsure) > abs(shift.amount) / 10:
            said += f" Of that, {rough(shift.unsure)} follow only if the next results ask for them."
    return f"{said} {agent.meaning if agent else 'No agent is running. This holds once it starts.'}"
