"""Which request a delivery, an acknowledgement or a result belongs to. It is settled as it is written."""

from functools import reduce

from millside.core.records import PLC, Ack, FollowUp, Outcome, merge
from millside.journal.reader import Entry, JournalReader

SAME_ID = 20  # the most requests for one coil id that are looked at
OVERDUE = 100  # requests; an older one is no longer expected to get its result from the PLC


def match(journal: JournalReader, record: FollowUp) -> bool:
    """Sets the record's `request`, to 0 if it has none. Returns whether the record tells anything new."""
    found = journal.entries(coil_id=record.coil_id, newest_first=True, limit=SAME_ID)
    entries = (entry for entry in found if entry.decision.request.coil_id == record.coil_id)
    if isinstance(record, Ack):
        entries = (entry for entry in entries if entry.decision.request.sequence == record.sequence)
    entry = next(entries, None)
    record.request = entry.id if entry and not _may_be_another_coils(journal, entry, record) else 0
    if (
        isinstance(record, Outcome)
        and record.request
        and next(entries, None)
        and _may_be_late(journal, record)
    ):
        record.request = 0
    if isinstance(record, Outcome) and record.origin == PLC:
        # One that fits no request is kept too, as it shows which result the PLC held last.
        return not _still_in_the_plc(journal, record)
    if entry is None or not record.request:
        return False
    if isinstance(record, Outcome):
        return not _said_before(journal, record)
    return entry.ack is None if isinstance(record, Ack) else entry.delivery is None


def _may_be_another_coils(journal: JournalReader, entry: Entry, record: FollowUp) -> bool:
    """Ids are used again, so the record may be about a coil that went by unseen since."""
    gaps = (gap for _, _, gap in journal.records(entry.id, "gap"))
    if isinstance(record, Ack):  # a counter that went back may have come to the same number again
        return record.sequence is not None and any(gap.requests is None for gap in gaps)
    if journal.missed_since(entry.id, record.coil_id):
        return True
    if not (isinstance(record, Outcome) and record.origin == PLC):
        return False
    finished = any(part.origin == PLC for part in entry.parts)
    if finished and record.steady is None and entry.decision.request.sequence is None:
        return True  # it was found on connecting, and no counter says that no coil came in between
    if all(gap.requests == 0 or (gap.requests == 1 and gap.coil_id) for gap in gaps):  # every id is known
        return False
    return finished or len(journal.decision_ids(entry.id, journal.last_id(), OVERDUE)) == OVERDUE


def _may_be_late(journal: JournalReader, result: Outcome) -> bool:
    """Whether an earlier coil of this name is due a result: none has come for it, nor for a later coil."""
    others_between = False
    for entry in journal.entries(before=(result.request or 0) + 1, newest_first=True, limit=OVERDUE):
        if any((part.origin == PLC) == (result.origin == PLC) for part in entry.parts):
            return False
        if entry.decision.request.coil_id != result.coil_id:
            others_between = True
        elif others_between:
            return True
    return False


def _still_in_the_plc(journal: JournalReader, result: Outcome) -> bool:
    last = journal.last_plc_result()
    if last is None or (last.counter, last.coil_id) != (result.counter, result.coil_id):
        return False
    return result.counter is not None or last.values() == result.values()


def _said_before(journal: JournalReader, part: Outcome) -> bool:
    """Whether its origin last sent the same values for this id, even for an earlier coil of that id."""
    for entry in list(journal.entries(coil_id=part.coil_id, newest_first=True, limit=SAME_ID)):
        said = [old for old in entry.parts if (old.origin, old.coil_id) == (part.origin, part.coil_id)]
        if said:
            before = reduce(merge, said)
            return merge(before, part).values() == before.values()
    return False
