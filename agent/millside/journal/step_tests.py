"""Reads a mill's latest step test back from the journal."""

from millside.core.line import Line
from millside.core.records import Switch
from millside.journal.database import Journal
from millside.journal.queries import as_coil
from millside.laws.bending.steptest import SWITCH, Plan, StepResult, StepTest


def last_step_test(line: Line, journal: Journal) -> StepTest | None:
    start, end = None, None
    for number, time, switch in journal.records(kind="switch"):
        if not isinstance(switch, Switch) or switch.name != SWITCH:
            continue
        if switch.on:
            start, end = (number, time, switch), None
        elif end is None:
            end = number
    if start is None:
        return None
    first, started, switch = start
    trials = []
    for entry in journal.entries(after=first):
        if end and entry.id > end and not entry.decision.situation.step:
            break
        coil, predicted = as_coil(line, entry), entry.decision.prediction
        if entry.decision.step and coil.applied and coil.right_value is not None and predicted is not None:
            trials.append(StepResult(coil.trim_effect, predicted, coil.right_value + coil.trim_effect))
    return StepTest(Plan.model_validate_json(switch.value), started, end is None, trials)
