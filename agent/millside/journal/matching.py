"""Which request a delivery, an acknowledgement or a result belongs to. It is settled as it is written."""

import time
from dataclasses import replace
from enum import StrEnum
from functools import reduce
from typing import Any

from millside.core.coil_ids import match_id
from millside.core.records import PLC, Ack, Delivery, Outcome, merge
from millside.journal.reader import SAME_ID, JournalReader

OVERDUE = 100  # requests; an older one is no longer expected to get its result from the PLC
CLOCK_SLACK_S = 300  # by which a lab's clock may be behind
FAR_AHEAD_S = 2 * 86400


class Unmatched(StrEnum):
    """Why a result belongs to no coil."""

    UNKNOWN = "no coil has the id"
    AMBIGUOUS = "the id fits several coils"
    TOO_EARLY = "the result is older than its coil"
    IN_DOUBT = "the result may be of another coil with the same id"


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
        in_doubt = journal.missed_since(entry.id, record.coil_id)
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
    was_used_before = len(times) > 1 and tested is None
    if _may_be_missed(journal, number, result) or (was_used_before and _may_be_late(journal, number, result)):
        return Unmatched.IN_DOUBT
    result.request = number
    return None


def _last_of_its_coil(journal: JournalReader, number: int, same_id: dict[int, float]) -> int:
    """The PLC may have asked again for the coil, which keeps its result under the last request."""
    for later in journal.decision_ids(number, max(same_id), SAME_ID):
        if later not in same_id or journal.results_of(number):
            break
        number = later
    return number


def _may_be_missed(journal: JournalReader, number: int, result: Outcome) -> bool:
    """Ids are used again, so the result may be about a coil that went by unseen since this request."""
    if journal.missed_since(number, result.coil_id):
        return True
    entry = journal.entry(number) if result.origin == PLC else None
    if entry is None:
        return False
    finished = any(part.origin == PLC for part in entry.parts)
    if finished and result.steady is None and entry.decision.request.sequence is None:
        return True  # it was found on connecting, and no counter says that no coil came in between
    gaps = (gap for _, _, gap in journal.records(number, "gap"))
    if all(gap.requests == 0 or (gap.requests == 1 and gap.coil_id) for gap in gaps):  # every id is known
        return False
    return finished or len(journal.decision_ids(number, journal.last_id(), OVERDUE)) == OVERDUE


def _may_be_late(journal: JournalReader, number: int, result: Outcome) -> bool:
    """Whether an earlier coil of this name is due a result: none has come for it, nor for a later coil."""
    others_between = False
    for entry in journal.entries(before=number + 1, newest_first=True, limit=OVERDUE):
        if any((part.origin == PLC) == (result.origin == PLC) for part in entry.parts):
            return False
        if entry.decision.request.coil_id != result.coil_id:
            others_between = True
        elif others_between:
            return True
    return False


def still_in_the_plc(journal: JournalReader, result: Outcome) -> bool:
    last = journal.last_plc_result()
    if last is None or last.counter != result.counter or not match_id(result.coil_id, [last.coil_id]):
        return False
    return result.counter is not None or last.values() == result.values()


def news_in(journal: JournalReader, part: Outcome) -> Outcome | None:
    """What a matched part changes for its coil. A later test beats an earlier one, whichever comes first."""
    earlier = journal.results_of(part.request or 0)
    latest = {name: old for old in earlier for name in (*old.values(), *old.withdrawn)}
    holder = {name: old for name, old in latest.items() if name in old.values()}
    withdrawn = [name for name in part.withdrawn if name in holder and _takes_back(part, holder[name])]
    outdated: dict[str, Any] = {name: None for name in holder if _is_later(holder[name], part)}
    news = replace(part, withdrawn=withdrawn, **outdated)
    is_repeat = news.values().keys() <= holder.keys() and _said_before(earlier, news)
    return news if withdrawn or (news.values() and not is_repeat) else None


def repeats_an_earlier_coils(journal: JournalReader, part: Outcome) -> bool:
    """The lab may still list an earlier coil of this id, and with no time nothing tells the two apart."""
    numbers = sorted(journal.requests_like(part.coil_id)[part.coil_id])[:-1]
    earlier = [old for number in numbers for old in journal.results_of(number)]
    return any(part.values().items() <= old.values().items() for old in earlier)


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
