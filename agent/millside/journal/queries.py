"""Reads the journal back as finished coils: for `export`, `report` and `replay`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from millside.core.coil import Coil
from millside.core.inputs import Inputs
from millside.core.line import Line
from millside.core.recent_coils import judge
from millside.core.records import Ack, follows
from millside.journal.database import FILE, Entry, Journal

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
    request = entry.decision.request
    coil = Coil(request.coil_id, Inputs.of(request).good, request.steady, decision=entry.decision)
    coil.request, coil.delivery, coil.ack, coil.outcome = entry.id, entry.delivery, entry.ack, entry.outcome
    judge(coil, line.law)
    return coil
