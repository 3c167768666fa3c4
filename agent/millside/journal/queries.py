"""Reads the journal back as finished coils: for `export`, `report` and `replay`."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace

from millside.core.authority import REJECTED, Shift
from millside.core.coil import Coil
from millside.core.gate import HINDSIGHT, through_the_gate
from millside.core.line import Line
from millside.core.recent_coils import KEPT, coil_of, judge
from millside.core.records import Ack, follows
from millside.core.state import LineState
from millside.journal.database import FILE, REHEARSED, Entry, Journal

REBUILD_COILS = KEPT + 50  # the oldest coil in memory has some before it, as it had then


def last_simulated(line: Line, journal: Journal) -> int:
    """The id up to which the journal's records come from a simulated plant."""
    return sys.maxsize if line.simulated else journal.mark(REHEARSED) or 0


def last_coil_id(line: Line) -> str | None:
    """None for a line that has no journal yet, or no coil in it."""
    if not (line.state_dir / FILE).exists():
        return None
    with Journal(line.state_dir) as journal:
        latest = next(journal.entries(newest_first=True, limit=1), None)
    return latest.decision.request.coil_id if latest else None


def settled(entries: Iterable[Entry]) -> Iterator[tuple[Entry, bool]]:
    """Each coil's last request, and whether requests were missed before it."""
    waiting: tuple[Entry, bool] | None = None
    sequence, missed = None, False
    for entry in entries:
        request = entry.decision.request
        missed |= entry.decision.situation.after_gap or not follows(sequence, request.sequence)
        sequence = request.sequence
        again = waiting and waiting[0].decision.request.coil_id == request.coil_id and not waiting[0].outcome
        if request.refusal and waiting and again:  # the PLC has cleared the earlier answer
            refusal = Ack(request.coil_id, request.sequence, accepted=False)
            waiting = replace(waiting[0], ack=refusal, outcome=entry.outcome), waiting[1]
            continue
        if request.refusal:
            missed = missed or entry.outcome is not None
            continue
        if waiting and again:
            missed = missed or waiting[1]
        elif waiting:
            yield waiting
        waiting, missed = (entry, missed), False
    if waiting:
        yield waiting


def as_coil(line: Line, entry: Entry) -> Coil:
    """Its result is judged alone. `judged` also knows the results around it."""
    coil = coil_of(entry.decision)
    coil.request, coil.delivery, coil.ack, coil.outcome = entry.id, entry.delivery, entry.ack, entry.outcome
    judge(coil, line.law)
    coil.gate_doubt = line.law.doubt_alone(coil)
    return coil


def judged(line: Line, journal: Journal, entries: Iterable[Entry]) -> Iterator[tuple[Entry, Coil, bool]]:
    """What `settled` gives, with each coil as the gate and any `correction reset` have left it."""
    resets = resets_of(journal)
    coils = (((entry, missed), as_coil(line, entry)) for entry, missed in settled(entries))
    for (entry, missed), coil in through_the_gate(line.law, coils):
        coil.rejected = any(entry.id in reset and entry.result_id in reset for reset in resets)
        yield entry, coil, missed


def resets_of(journal: Journal) -> list[range]:
    """The ids whose results a person has rejected."""
    return [
        range(Shift.of_switch(switch).first, number)
        for number, _, switch in journal.records(kind="switch")
        if switch.name == REJECTED and switch.on
    ]


def judged_between(line: Line, journal: Journal, first: int, last: int) -> Iterator[tuple[Entry, Coil, bool]]:
    """Every request with such an id, in no order, and whether it is the one that counts for its coil."""
    after, before = around(journal, first, last)
    left, coil_ids = set(journal.decision_ids(first - 1, last, -1)), set()
    for entry, coil, _ in judged(line, journal, journal.entries(after=after, before=before)):
        coil_ids.add(coil.id)
        if entry.id in left:
            left.remove(entry.id)
            yield entry, coil, True
    for entry in filter(None, map(journal.entry, left)):
        yield entry, as_coil(line, entry), entry.decision.request.coil_id not in coil_ids


def around(journal: Journal, first: int, last: int) -> tuple[int, int]:
    """The ids that enclose as many coils on either side as the gate remembers."""
    earlier = journal.find_decisions(None, 0, first, HINDSIGHT, newest_first=True)
    later = journal.decision_ids(last, sys.maxsize - 1, HINDSIGHT)
    return min(earlier, default=first) - 1, max(later, default=last) + 1


def latest_state(line: Line, journal: Journal) -> tuple[LineState, int]:
    """What an agent that starts now knows, and the id of the last record that it has read."""
    state, last = LineState(line), journal.before_latest(REBUILD_COILS)
    newest = next(journal.entries(newest_first=True, limit=1), None)
    if newest and (remembered := newest.decision.situation.remembered):
        for _, _, record in journal.records_of(remembered, up_to=last):
            state.note(record)
    for number, _, record in journal.records(last):
        state.note(record)
        last = number
    state.switches = journal.switches()
    state.recent.pass_the_gate()
    return state, last
