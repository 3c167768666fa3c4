"""Reads the latest step test back from the journal."""

from millside.core.line import Line
from millside.core.steptest import SWITCH, Plan, StepResult, StepTest
from millside.journal.database import Journal
from millside.journal.queries import judged


def last_step_test(line: Line, journal: Journal) -> StepTest | None:
    start, end = None, None
    for number, time, switch in journal.records(kind="switch"):
        if switch.name == SWITCH and switch.on:
            start, end = (number, time, switch), None
        elif switch.name == SWITCH and end is None:
            end = number
    if start is None:
        return None
    first, started, switch = start
    plan, trials = Plan.model_validate_json(switch.value), []
    for entry, coil, _ in judged(line, journal, journal.entries(after=first)):
        decision, right = entry.decision, coil.right_value
        if end and entry.id > end and not decision.situation.step:
            break
        if not (decision.step and coil.applied) or right is None or decision.prediction is None:
            continue
        if quality := line.law.quality:
            miss = (line.law.reading(coil) or 0) - quality.target
            trials.append(StepResult(decision.stepped, 0.0, miss / plan.stated))
        else:
            trials.append(StepResult(coil.trim_effect, decision.prediction, right + coil.trim_effect))
    return StepTest(plan, started, end is None, trials)
