"""Which request a delivery, an acknowledgement or a result belongs to. It is settled as it is written."""

import time
from dataclasses import replace
from enum import StrEnum
from functools import reduce
from itertools import islice, pairwise, starmap
from typing import Any

from millside.core.coil_ids import match_id
from millside.core.records import PLC, Ack, Delivery, Outcome, follows, merge
from millside.journal.reader import SAME_ID, UNIQUE_IDS, JournalReader

OVERDUE = 100  # coils; an older one is no longer expected to get its result
CLOCK_SLACK_S = 300  # by which a lab's clock may be behind
FAR_AHEAD_S = 2 * 86400


class Unmatched(StrEnum):
    """Why a result belongs to no coil."""

    UNKNOWN = "no coil has the id"
    AMBIGUOUS = "the id fits several coils"
    TOO_EARLY = "the result is older than its coil"
    IN_DOUBT = "the result may be of another coil with the same id"
    UNDATED = "the result has no time, and differs from a test that has one"
    EDITED = "the result was in the PLC before the line file was changed"


def match_follow_up(journal: JournalReader, record: Ack | Delivery) -> bool:
    """Sets the record's `request`, to 0 if it has none. Returns whether the record tells anything new."""
    found = journal.entries(coil_id=record.coil_id, newest_first=True, limit=SAME_ID)
    entries = (entry for entry in found if entry.decision.request.coil_id == record.coil_id)
    if isinstance(record, Ack):
        entries = (entry for entry in entries if entry.decision.request.sequence == record.sequence)
    record.request = 0
    if (entry := next(entries, None)) is None:
        return False
    if isinstance(record, Ack):  # a counter that went back may have come to the same number again
        gaps = journal.records(entry.id, "gap")
        in_doubt = record.sequence is not None and any(gap.requests is None for _, _, gap in gaps)
    else:
        in_doubt = bool(journal.missed_since(entry.id, record.coil_id))
    if in_doubt:
        return False
    record.request = entry.id
    return entry.ack is None if isinstance(record, Ack) else entry.delivery is None


def match_result(journal: JournalReader, result: Outcome) -> Unmatched | None:
    """Sets the result's `request`, and spells its id as the PLC does. Else it says why it cannot."""
    result.request = 0
    known = journal.requests_like(result.coil_id)
    coil_id = match_id(result.coil_id, known)
    if coil_id is None:
        return Unmatched.AMBIGUOUS if known else Unmatched.UNKNOWN
    times = known[coil_id]
    number = max(times)
    if (tested := result.tested) is not None:
        before = [number for number, asked in times.items() if asked <= tested + CLOCK_SLACK_S]
        if not before:
            return Unmatched.TOO_EARLY
        number = _last_of_its_coil(journal, min(before, key=lambda each: abs(tested - times[each])), times)
    result.coil_id = coil_id
    why = _plc_result_doubt(journal, number, result, len(times) > 1) if result.origin == PLC else None
    may_be_late = len(times) > 1 and tested is None and _may_be_late(journal, number, result)
    if (may_be_late and not journal.mark(UNIQUE_IDS)) or journal.missed_since(number, coil_id):
        why = Unmatched.IN_DOUBT
    result.request = 0 if why else number
    return why


def _last_of_its_coil(journal: JournalReader, number: int, same_id: dict[int, float]) -> int:
    """The PLC may have asked again for the coil, which keeps its result under the last request."""
    for later in journal.decision_ids(number, max(same_id), SAME_ID):
        if later not in same_id or journal.results_of(number):
            break
        number = later
    return number


def _plc_result_doubt(journal: JournalReader, number: int, result: Outcome, reused: bool) -> Unmatched | None:
    """Where a coil may have gone by unseen and taken the id again, this request's result must be due."""
    if (entry := journal.entry(number)) is None:
        return None
    if result.line_hash not in (None, entry.decision.line_hash):
        return Unmatched.EDITED
    since = [result, *islice(journal.plc_results(after=number), OVERDUE)]
    gaps = (gap for _, _, gap in journal.records(number, "gap"))
    are_ids_known = all(gap.requests == 0 or (gap.requests == 1 and gap.coil_id) for gap in gaps)
    was_away = any(each.steady is None for each in since)
    if are_ids_known and not (was_away and entry.decision.request.sequence is None):
        return None
    since.append(next(journal.plc_results(before=number), Outcome("")))
    is_due = len(since) <= OVERDUE and all(part.origin != PLC for part in entry.parts)
    is_unique = journal.mark(UNIQUE_IDS) or journal.shows_unique_ids(entry.decision.request.time)
    is_next = all(starmap(_comes_next, pairwise(since))) and not (reused and result.counter is None)
    return None if is_due and (is_unique or is_next) else Unmatched.IN_DOUBT


def _comes_next(later: Outcome, earlier: Outcome) -> bool:
    """Whether the PLC has given no result in between. With no count, the agent must have seen it come."""
    if None in (earlier.counter, later.counter):
        return later.steady is not None
    return follows(earlier.counter, later.counter)


def _may_be_late(journal: JournalReader, number: int, result: Outcome) -> bool:
    """Whether an earlier coil of this name is due a result: none has come for it, nor for a later coil."""
    others_between = False
    for entry in journal.entries(before=number + 1, newest_first=True, limit=OVERDUE):
        if any((part.origin == PLC) == (result.origin == PLC) for part in entry.parts):
            return False
        if entry.decision.request.coil_id != result.coil_id:
            others_between = True
        elif others_between:  # a result that was in doubt counts, or each doubt would cause the next
            given = journal.plc_results(after=entry.id, before=number) if result.origin == PLC else ()
            return all(each.coil_id != result.coil_id for each in given)
    return False


def still_in_the_plc(journal: JournalReader, result: Outcome) -> bool:
    last = next(journal.plc_results(), None)
    if last is None or last.counter != result.counter or not match_id(result.coil_id, [last.coil_id]):
        return False
    return result.counter is not None or last.values() == result.values()


def news_in(journal: JournalReader, part: Outcome) -> Outcome | None:
    """What a matched part changes for its coil. A later test beats an earlier one, whichever comes first."""
    earlier = journal.results_of(part.request or 0)
    holder = _holders(earlier)
    withdrawn = [name for name in part.withdrawn if name in holder and _takes_back(part, holder[name])]
    outdated: dict[str, Any] = {name: None for name in holder if _is_later(holder[name], part)}
    news = replace(part, withdrawn=withdrawn, **outdated)
    is_repeat = news.values().keys() <= holder.keys() and _said_before(earlier, news)
    return news if withdrawn or (news.values() and not is_repeat) else None


def doubt_with_no_time(journal: JournalReader, part: Outcome, key: str) -> Unmatched | None:
    """Nothing shows that it is not an earlier coil's, which the lab still lists, or an earlier test."""
    values = part.values()
    if part.tested is not None or not values:
        return None
    query = "SELECT 1 FROM left_out WHERE why = ? AND key = ?"
    if journal.db.execute(query, (Unmatched.UNKNOWN, key)).fetchone():
        return Unmatched.TOO_EARLY  # it was listed while no coil had its id
    for number in sorted(journal.requests_like(part.coil_id)[part.coil_id])[:-1]:
        if any(values.items() <= old.values().items() for old in journal.results_of(number)):
            return Unmatched.IN_DOUBT
    for name, old in _holders(journal.results_of(part.request or 0)).items():
        if old.tested is not None and values.get(name) not in (None, old.values()[name]):
            return Unmatched.UNDATED
    return None


def _holders(parts: list[Outcome]) -> dict[str, Outcome]:
    """The part from which a coil has each of its values."""
    latest = {name: part for part in parts for name in (*part.values(), *part.withdrawn)}
    return {name: part for name, part in latest.items() if name in part.values()}


def _takes_back(part: Outcome, old: Outcome) -> bool:
    return old.origin == part.origin and old.tested not in part.other_tests and not _is_later(old, part)


def _is_later(one: Outcome, other: Outcome) -> bool:
    """A time far ahead is a slip, and does not beat one that has come to pass."""
    if one.tested is None or other.tested is None:
        return False
    is_slip = one.tested > time.time() + FAR_AHEAD_S and other.tested < time.time() + CLOCK_SLACK_S
    return one.tested > other.tested and not is_slip


def _said_before(earlier: list[Outcome], part: Outcome) -> bool:
    """An origin may go back to a value that it gave before. A new file or an old message only repeats."""
    earlier = [old for old in earlier if old.tested == part.tested or part.tested is None]
    own = [old for old in earlier if old.origin == part.origin]
    if own and not part.may_be_old:
        earlier = [reduce(merge, own)]
    return any(part.values().items() <= old.values().items() for old in earlier)
