"""Finds coils in the journal, page by page, with the gaps in which coils were missed."""

import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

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
    before: int = LAST_ID  # a journal id


@dataclass(frozen=True)
class MissedCoils:
    id: int
    time: float  # when the agent noticed
    coils: int | None
    last_coil: str = ""


@dataclass(frozen=True)
class Listing:
    items: list[Entry | MissedCoils]  # newest first
    older: int | None  # `before` for the next page down, and up
    newer: int | None


def list_coils(line: Line, journal: Journal, search: Search, size: int) -> Listing:
    wanted, test, limit = _search_key(search.text), FILTERS.get(search.only), size + 1
    id_test = (lambda coil_id: wanted in _search_key(coil_id)) if wanted else None
    below = journal.find_decisions(id_test, 0, search.before, -1 if test else limit, newest_first=True)
    above = journal.find_decisions(id_test, search.before - 1, LAST_ID, -1 if test else limit, False)
    if test:
        ledger = Ledger(line, journal)
        passing = {each for rows, _ in ledger.read(ledger.blocks) for each in rows.id[test(rows)].tolist()}
        below, above = ([each for each in side if each in passing] for side in (below, above))
    older = below[size - 1] if below[size:] else None
    newer = above[size] if above[size:] else journal.last_id() + 1 if above else None
    items: list[Entry | MissedCoils] = [*filter(None, map(journal.entry, below[:size]))]
    if not wanted and not test:
        items += [gap for gap in _gaps(journal, older or 0) if gap.id < search.before]
    return Listing(list(_joined(sorted(items, key=lambda item: -item.id))), older, newer)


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


def _joined(items: list[Entry | MissedCoils]) -> Iterator[Entry | MissedCoils]:
    """Gaps with no coil between them are one."""
    for _, (first, *rest) in groupby(items, lambda item: isinstance(item, Entry) and item.id):
        counts = [gap.coils or 0 for gap in (first, *rest) if isinstance(gap, MissedCoils)]
        total = sum(counts) if all(counts) else None
        yield first if isinstance(first, Entry) else replace(first, coils=total)
