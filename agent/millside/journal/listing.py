"""Finds coils in the journal, page by page, with the gaps in which coils were missed."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

from millside.core.account import gap_text
from millside.core.line import Line
from millside.journal.database import Entry, Journal
from millside.system import clock

MOST_EXAMINED = 3000  # for one page, so that a filter which finds nothing still ends soon
LAST_ID = 2**62
FILTERS: dict[str, Callable[[Line, Entry], bool]] = {
    "all": lambda line, entry: True,
    "formula": lambda line, entry: entry.decision.source == "formula",
    "none": lambda line, entry: entry.decision.source == "none",
    "refused": lambda line, entry: entry.fate.failed,
    "bad": lambda line, entry: entry.outcome is not None and line.law.spoilt(entry.outcome),
}


@dataclass(frozen=True)
class Search:
    text: str = ""  # a part of the coil id
    only: str = "all"
    before: int = LAST_ID  # journal ids. With `after`, the page begins there and goes up
    after: int | None = None


@dataclass(frozen=True)
class MissedCoils:
    id: int
    time: float  # when the agent noticed
    coils: int | None


@dataclass(frozen=True)
class Listing:
    items: list[Entry | MissedCoils]  # newest first
    older: int | None  # `before` for the next page down
    newer: int | None  # `after` for the next page up
    cut_short: bool  # the page is not full, but more coils may match


def list_coils(line: Line, journal: Journal, search: Search, size: int) -> Listing:
    after, before, upward = search.after or 0, search.before, search.after is not None
    wanted = _search_key(search.text)
    id_test = (lambda coil_id: wanted in _search_key(coil_id)) if wanted else None
    numbers = journal.find_decisions(id_test, after, before, MOST_EXAMINED + 1, newest_first=not upward)
    items: list[Entry | MissedCoils] = []
    examined = 0
    for number in numbers[:MOST_EXAMINED]:
        if len(items) == size:
            break
        examined += 1
        if (entry := journal.entry(number)) and FILTERS[search.only](line, entry):
            items.append(entry)
    more = examined < len(numbers)
    cut_short = more and len(items) < size
    if more and upward:
        before = numbers[examined - 1] + 1
    elif more:
        after = numbers[examined - 1] - 1
    if not wanted and search.only == "all":
        items += _joined(items, [gap for gap in _gaps(journal, after) if gap.id < before])
    return Listing(
        sorted(items, key=lambda item: -item.id),
        older=after + 1 if journal.decision_ids(0, after, 1) else None,
        newer=before - 1 if journal.decision_ids(before - 1, LAST_ID, 1) else None,
        cut_short=cut_short,
    )


def why_not_found(journal: Journal) -> list[str]:
    """For a coil that is not in the journal: that it may have been missed, and the latest such times."""
    sentences = ["A coil that came while Millside was stopped, or cut off from the PLC, has no record."]
    for gap in reversed(_gaps(journal, 0)[-3:]):
        sentences.append(f"Before {clock.local(gap.time)}: {gap_text(gap.coils)}")
    return sentences


def _search_key(text: str) -> str:
    """Letter case, width and accents do not count. Through capitals, a Turkish i with no dot is an i."""
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text).upper().casefold()
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def _gaps(journal: Journal, after: int) -> list[MissedCoils]:
    records = journal.records(after, kind="gap")
    return [MissedCoils(number, time, gap.requests) for number, time, gap in records if gap.requests != 0]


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
