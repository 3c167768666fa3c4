"""Reads the latest step test back from the journal."""

from itertools import takewhile

from millside.core.coil import Coil
from millside.core.line import Line
from millside.core.records import Switch
from millside.core.steptest import SWITCH, Plan, StepResult, StepTest
from millside.journal.database import Journal
from millside.journal.queries import judged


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
    entries = takewhile(
        lambda entry: not end or entry.id < end or entry.decision.situation.step, journal.entries(after=first)
    )
    plan = Plan.model_validate_json(switch.value)
    trials = [
        trial for _, coil, _ in judged(line, journal, entries) if (trial := step_result(line, plan, coil))
    ]
    return StepTest(plan, started, end is None, trials)


def step_result(line: Line, plan: Plan, coil: Coil) -> StepResult | None:
    decision, right = coil.decision, coil.right_value
    if not (decision and decision.step and coil.applied) or right is None or decision.prediction is None:
        return None
    if quality := line.law.quality:
        return StepResult(
            decision.stepped, 0.0, ((line.law.reading(coil) or 0) - quality.target) / plan.stated
        )
    return StepResult(coil.trim_effect, decision.prediction, right + coil.trim_effect)
