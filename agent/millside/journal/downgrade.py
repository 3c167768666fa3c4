"""Makes the journal readable by release 0.1.0 again, for a rollback.

Each newer record is rewritten as that release would have written it, and carries its original under a key
which that release ignores. `Journal.upgrade` puts the originals back.
"""

import json
from dataclasses import replace
from typing import Any

from millside.core.faults import Fault
from millside.core.records import AGENT, Ack, Decision, Delivery, Outcome, Record, Switch
from millside.core.state import LATCHES
from millside.journal.bodies import KIND_NAMES, adapter
from millside.journal.database import SEALED, UPGRADED, Journal
from millside.journal.format1 import OUTPUTS
from millside.journal.seal import SEAL_FILE

OLD_CODES = {*range(5), *range(10, 18), *range(20, 29), *range(30, 38), *range(40, 48), *range(50, 56)}
OLD_FAULTS = {fault.key for fault in Fault if fault.code in OLD_CODES}
STAND_IN = Switch("later record", False, AGENT, "it is damaged, or of a kind that came after 0.1.0")


def downgrade(journal: Journal) -> None:
    """No agent may be running."""
    if journal.version() == 1:
        return
    journal.seal()  # this closes a latch if the switches are in doubt
    journal.seal(*_stand_in_latches(journal.switches()))
    with journal.writing(durable=True):
        query = (
            "SELECT id, CAST(kind AS BLOB), CAST(body AS BLOB) FROM records WHERE id > ? ORDER BY id LIMIT 1"
        )
        number = journal.mark(UPGRADED) or 0
        while row := journal.db.execute(query, (number,)).fetchone():
            number, kind, body = row
            old_kind, fields = _as_format_1(journal, number)
            fields["format2"] = {"kind": kind.decode(errors="replace"), "body": body.decode(errors="replace")}
            update = "UPDATE records SET kind = ?, body = ? WHERE id = ?"
            journal.db.execute(update, (old_kind, json.dumps(fields, ensure_ascii=False), number))
        journal.db.execute("INSERT OR IGNORE INTO marks VALUES (?, 0)", (UPGRADED,))
        journal.db.execute("DELETE FROM marks WHERE name = ?", (SEALED,))
        journal.db.execute("PRAGMA user_version = 1")
    journal.path.with_name(SEAL_FILE).unlink()  # that release changes switches, and knows of no seal


def _stand_in_latches(switches: dict[str, Switch]) -> list[Switch]:
    """That release would overlook a newer latch, and let the model answer."""
    newer = [latch.text for latch in LATCHES if latch.key in switches and latch.key not in OLD_FAULTS]
    return [Switch(Fault.FALLBACK_LATCHED.key, True, AGENT, " ".join(newer))] if newer else []


def _as_format_1(journal: Journal, number: int) -> tuple[str, dict[str, Any]]:
    found, _, record = next(journal.records(number - 1), (0, 0, None))
    if found != number or not isinstance(record, Decision | Delivery | Ack | Outcome | Switch):
        record = STAND_IN
    if isinstance(record, Outcome):  # that release takes a coil's first result, so each part tells the whole
        entry = journal.entry(record.request or 0)
        record = (entry and entry.outcome) or record
    fields = _fields(record)
    if isinstance(record, Decision):
        _old_decision(fields)
    elif isinstance(record, Ack):
        fields["sequence"] = record.sequence or 0
    elif isinstance(record, Outcome):
        fields = _old_outcome(record)
    return KIND_NAMES[type(record)], fields


def _fields(record: Record) -> dict[str, Any]:
    return dict(json.loads(adapter(KIND_NAMES[type(record)]).dump_json(record)))


def _old_decision(fields: dict[str, Any]) -> None:
    request, situation = fields["request"], fields["situation"]
    request["values"] |= request.pop("raw")
    request["void"] = request.pop("refusal")
    situation["holds"] = situation.pop("restrictions")
    fields |= {name: fields["outputs"].get(name) for name in OUTPUTS}
    findings = [*fields["findings"], *situation["holds"], *request["flaws"].values(), request["void"]]
    for finding in filter(None, findings):
        if finding["reason"] not in OLD_FAULTS:
            finding["detail"] = f"{finding['reason']}, from a later release: {finding['detail']}"
            finding["reason"] = Fault.AGENT_ERROR.key


def _old_outcome(outcome: Outcome) -> dict[str, Any]:
    """That release knows no unknown `good`, so such a coil is given no measurement."""
    measured = outcome.measured if outcome.sound or outcome.spoilt else None
    return _fields(replace(outcome, steady=outcome.steady or 0.0, measured=measured, good=not outcome.spoilt))
