"""Reads the journal back as finished coils: for `export`, `report` and `steptest`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from millside.core.coil import Coil
from millside.core.inputs import check
from millside.core.line import Line
from millside.core.records import Switch, follows
from millside.journal.database import Entry, Journal
from millside.laws.bending import steptest
from millside.laws.bending.steptest import StepTest

REHEARSED, FOR_EVER = "rehearsed", 2**62


@contextmanager
def rehearsing(line: Line) -> Iterator[None]:
    """For a simulated PLC: marks the journal's coils so far as simulated, whatever the line file says."""
    with Journal(line.state_dir, create=True) as journal:
        journal.set_mark(REHEARSED, FOR_EVER)
        try:
            yield
        finally:
            journal.set_mark(REHEARSED, journal.last_id())


def last_simulated(line: Line, journal: Journal) -> int:
    """The id up to which the journal's records come from a simulated plant."""
    return FOR_EVER if line.simulated else journal.mark(REHEARSED) or 0


def settled(entries: Iterable[Entry]) -> Iterator[tuple[Entry, bool]]:
    """Each coil's last request, and whether requests were missed before it."""
    waiting: tuple[Entry, bool] | None = None
    sequence, missed = None, False
    for entry in entries:
        request = entry.decision.request
        missed, sequence = missed or not follows(sequence, request.sequence), request.sequence
        if request.void:
            missed = missed or entry.outcome is not None
            continue
        if waiting and waiting[0].decision.request.coil_id == request.coil_id and not waiting[0].outcome:
            missed = missed or waiting[1]
        elif waiting:
            yield waiting
        waiting, missed = (entry, missed), False
    if waiting:
        yield waiting


def as_coil(line: Line, entry: Entry) -> Coil:
    """As far as scoring needs it: of the inputs, it has only the one from which errors count."""
    decision, aim = entry.decision, line.law.aim_input
    values = check({aim: line.inputs[aim]}, decision.request).good if aim else {}
    coil = Coil(
        decision.request.coil_id, values, decision=decision, applied=entry.applied, outcome=entry.outcome
    )
    if decision.trim and coil.applied:
        coil.trim_effect = decision.trim.effect
    coil.right_value = line.law.right_value(coil)
    return coil


def last_step_test(line: Line, journal: Journal) -> StepTest | None:
    start, end = None, None
    for number, time, switch in journal.records(kind="switch"):
        if isinstance(switch, Switch) and switch.name == steptest.SWITCH:
            start, end = ((number, time, switch), None) if switch.on else (start, end or number)
    if start is None:
        return None
    plan, trials = steptest.Plan.model_validate_json(start[2].value), []
    for entry in journal.entries(after=start[0]):
        if end and entry.id > end and not entry.decision.situation.step:
            break
        coil, predicted = as_coil(line, entry), entry.decision.prediction
        if entry.decision.step and coil.applied and coil.right_value is not None and predicted is not None:
            trials.append(
                steptest.StepResult(coil.trim_effect, predicted, coil.right_value + coil.trim_effect)
            )
    return StepTest(plan, start[1], end is None, trials)
