"""Finds coils in the journal, page by page, with the gaps in which coils were missed."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from millside.core.account import Fate, gap_text
from millside.core.line import Line
from millside.core.verdict import CoilVerdict
from millside.journal.database import Entry, Journal
from millside.review.ledger import Column, Ledger, Rows, key
from millside.system import clock

LAST_ID = 2**62
FILTERS: dict[str, Callable[[Rows], Column]] = {
    "formula": lambda rows: rows.source == key("formula"),
    "none": lambda rows: rows.source == key("none"),
    "refused": lambda rows: np.isin(rows.fate, [key(fate) for fate in Fate if fate.failed]),
    "bad": lambda rows: rows.verdict == key(CoilVerdict.BAD),
}


@dataclass(frozen=True)
class Search:
    text: str = ""  # a part of the coil id
    only: str = "all"  # or one of FILTERS
    at: str = ""  # the time that was jumped to, as it was typed
    before: int = LAST_ID  # journal ids. With `after`, the page begins there and goes up
    after: int | None = None


@dataclass(frozen=True)
class MissedCoils:
    id: int
    time: float  # when the agent noticed
    coils: int | None
    last_coil: str = ""


@dataclass(frozen=True)
class Listing:
    items: list[Entry | MissedCoils]  # newest first
    older: int | None  # `before` for the next page down
    newer: int | None  # `after` for the next page up


def list_coils(line: Line, journal: Journal, search: Search, size: int) -> Listing:
    after, before, upward = search.after or 0, search.before, search.after is not None
    wanted, test = _search_key(search.text), FILTERS.get(search.only)
    id_test = (lambda coil_id: wanted in _search_key(coil_id)) if wanted else None
    numbers = journal.find_decisions(id_test, after, before, -1 if test else size + 1, not upward)
    if test:
        ledger = Ledger(line, journal)
        passing = {
            number for rows, _ in ledger.read(ledger.blocks) for number in rows.id[test(rows)].tolist()
        }
        numbers = [number for number in numbers if number in passing]
    if len(numbers) > size and upward:
        before = numbers[size - 1] + 1
    elif len(numbers) > size:
        after = numbers[size - 1] - 1
    items: list[Entry | MissedCoils] = [*filter(None, map(journal.entry, numbers[:size]))]
    if not wanted and not test:
        items += _joined(items, [gap for gap in _gaps(journal, after) if gap.id < before])
    return Listing(
        sorted(items, key=lambda item: -item.id),
        older=after + 1 if journal.decision_ids(0, after, 1) else None,
        newer=before - 1 if journal.decision_ids(before - 1, LAST_ID, 1) else None,
    )


def why_not_found(journal: Journal, coil_id: str) -> list[str]:
    """For a coil that is not in the journal: the gaps into which its id fits, or else the latest ones."""

    def fits(gap: MissedCoils) -> bool:
        earlier = [*journal.entries(before=gap.id, newest_first=True, limit=1)]
        later = [*journal.entries(after=gap.id, limit=1)]
        ids = [entry.decision.request.coil_id for entry in earlier] + [coil_id]
        ids += [entry.decision.request.coil_id for entry in later]
        return ids == sorted(ids, key=lambda each: (len(each), _search_key(each)))

    gaps = _gaps(journal, 0)
    likely = [gap for gap in gaps if _search_key(gap.last_coil) == _search_key(coil_id)]
    sentences = ["A coil that came while Millside was stopped, or cut off from the PLC, has no record."]
    for gap in reversed((likely or [*filter(fits, gaps)] or gaps)[-3:]):
        sentences.append(f"Before {clock.local(gap.time)}: {gap_text(gap.coils)}")
    return sentences


def _search_key(text: str) -> str:
    """Letter case, width and accents do not count. Through capitals, a Turkish i with no dot is an i."""
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text).upper().casefold()
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def _gaps(journal: Journal, after: int) -> list[MissedCoils]:
    gaps = [(number, time, gap) for number, time, gap in journal.records(after, "gap") if gap.requests != 0]
    return [MissedCoils(number, time, gap.requests, gap.coil_id) for number, time, gap in gaps]


def _joined(entries: list[Entry | MissedCoils], gaps: list[MissedCoils]) -> list[MissedCoils]:
    """Gaps with no coil between them are one."""
    joined: list[MissedCoils] = []
    for gap in gaps:
        if joined and not any(joined[-1].id < entry.id < gap.id for entry in entries):
            earlier = joined.pop()
            coils = earlier.coils + gap.coils if earlier.coils and gap.coils else None
            joined.append(MissedCoils(gap.id, gap.time, coils))
        else:
            joined.append(gap)
    return joined
