"""The one way in for results: each is matched and stored, or counted as left out, with the reason."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from millside.core.coil_ids import id_key
from millside.core.faults import Fault, Finding
from millside.core.records import PLC, Outcome
from millside.core.status import LeftOutCount
from millside.journal.bodies import insert
from millside.journal.matching import Unmatched, doubt_with_no_time, match_result, news_in, still_in_the_plc
from millside.journal.reader import JournalReader
from millside.system import clock

FILES = "files"  # the source of all that `results import` takes
UNREADABLE = "it cannot be read"
LOST = "messages may be lost"
KEPT = 50_000  # notes of what was left out
LONGEST = 600  # characters
COUNTED_S, ALARM_S = 7 * 86400, 86400
BATCH = 50  # coils or messages at a time, so that a request never waits long for the journal
CALM = 5  # so many taken from a source, with none left out, end its alarm


class LeftOut(NamedTuple):
    why: str
    example: str
    key: str  # a repeat of it is not counted, since a query or a timer brings the same rows again

    @classmethod
    def now(cls, why: str, example: str) -> "LeftOut":
        """For what counts each time that it comes."""
        return cls(why, example, str(time.time_ns()))


@dataclass
class FeedBatch:
    """What one source has brought."""

    source: str
    parts: list[Outcome] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)  # on the way
    inputs: int = 0  # how many messages with inputs were kept


@dataclass
class Intake:
    new: list[Outcome] = field(default_factory=list)
    known: list[Outcome] = field(default_factory=list)  # or beaten by a later test
    empty: int = 0
    unmatched: list[tuple[Outcome, Unmatched]] = field(default_factory=list)
    number: int = 0  # of the last record that was written


def take(journal: JournalReader, batch: FeedBatch, when: float) -> Intake:
    """It runs inside one transaction."""
    taken, left_out = Intake(), list(batch.left_out)
    index_coil_ids(journal)
    for part in batch.parts:
        if part.origin == PLC and still_in_the_plc(journal, part):
            continue
        written, why = part.coil_id, match_result(journal, part)
        key = f"{id_key(written)} {part.tested} {part.values()}"
        if part.origin == PLC:  # one that fits no request is kept too: it shows what the PLC held last
            news: Outcome | None = replace(part, withdrawn=[])
        else:
            why = why or doubt_with_no_time(journal, part, key)
            news = None if why else news_in(journal, part)
        if news:
            taken.number = insert(journal.db, news, when)
        if part.origin == PLC and part.steady is None and why is Unmatched.UNKNOWN:
            continue  # it was found on connecting, and is from before the agent's time or a missed coil's
        left_out += [LeftOut(UNREADABLE, f"coil {written}: {flaw}", key + flaw) for flaw in part.flaws]
        if not part.values() and not news:
            taken.empty += 0 if part.flaws else 1
        elif why:
            taken.unmatched.append((part, why))
            tested = "" if part.tested is None else f", tested at {clock.local(part.tested)}"
            left_out.append(LeftOut(why, f"coil {written}{tested}", key))
        elif news:
            taken.new.append(news)
        else:
            taken.known.append(part)
    _count(journal, batch.source, left_out, len(taken.new) + batch.inputs)
    return taken


def index_coil_ids(journal: JournalReader) -> None:
    """It is done only when results come, so that no request waits for it."""
    latest = "SELECT id, CAST(coil_id AS BLOB) FROM records WHERE kind = 'decision'"
    latest += " AND id > (SELECT coalesce(max(id), 0) FROM coil_keys)"
    rows = journal.db.execute(latest).fetchall()
    keys = ((number, id_key((coil_id or b"").decode(errors="replace"))) for number, coil_id in rows)
    journal.db.executemany("INSERT INTO coil_keys VALUES (?, ?)", keys)


def _count(journal: JournalReader, source: str, left_out: list[LeftOut], taken: int) -> None:
    if taken:
        journal.db.execute("UPDATE left_out SET due = due - ? WHERE source = ? AND due > 0", (taken, source))
    rows = [
        (time.time(), source, CALM, why, _shown(example), key[:LONGEST]) for why, example, key in left_out
    ]
    statement = "INSERT OR IGNORE INTO left_out VALUES (NULL, ?, ?, ?, ?, ?, ?)"
    if journal.db.executemany(statement, rows).rowcount:
        journal.db.execute("DELETE FROM left_out WHERE id <= (SELECT max(id) FROM left_out) - ?", (KEPT,))


def _shown(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text[:LONGEST])


def left_out_counts(journal: JournalReader) -> list[LeftOutCount]:
    """Of the last week, each with its latest example."""
    counts = []
    for source, why, count, example, due, when in journal.left_out_since(time.time() - COUNTED_S):
        goes_on = when > time.time() - ALARM_S and due > 0
        counts.append(LeftOutCount(source=source, why=why, count=count, example=example, goes_on=goes_on))
    return counts


def alarms_for(counts: Iterable[LeftOutCount]) -> list[Finding]:
    return [
        Finding.of(Fault.MESSAGES_LOST if each.why == LOST else Fault.FEED_DATA, each.latest)
        for each in counts
        if each.goes_on
    ]
