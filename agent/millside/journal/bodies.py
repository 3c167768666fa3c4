"""A record as the journal holds it: JSON, with a checksum as its last key."""

import sqlite3
import zlib
from functools import cache
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from millside.core.records import Ack, Decision, Delivery, FollowUp, Gap, Outcome, Record, Resync, Switch

# Journals hold these names, so none is ever changed.
KINDS: dict[str, type] = {
    "decision": Decision,
    "delivery": Delivery,
    "ack": Ack,
    "outcome": Outcome,
    "gap": Gap,
    "resync": Resync,
    "switch": Switch,
}
KIND_NAMES = {kind: name for name, kind in KINDS.items()}
DAMAGE = (LookupError, TypeError, ValueError)  # what reading a damaged record raises
CHECK = b',"check":"'


@cache
def adapter(kind: str) -> TypeAdapter[Any]:
    # By default an overflow would be written as null, and its record could never be read again.
    optional: Any = KINDS[kind] | None  # a bare dataclass would refuse the setting
    return TypeAdapter(optional, config=ConfigDict(ser_json_inf_nan="strings", serialize_by_alias=True))


def encode(record: Record) -> str:
    content = adapter(KIND_NAMES[type(record)]).dump_json(record).removesuffix(b"}")
    return (content + CHECK + _ending(content)).decode()


def insert(db: sqlite3.Connection, record: Record, when: float) -> int:
    """Returns the record's id."""
    coil_id, decision = getattr(record, "coil_id", None), None
    if isinstance(record, Decision):
        when, coil_id = record.request.time, record.request.coil_id
    elif isinstance(record, FollowUp):
        decision = record.request or None
    row = (when, KIND_NAMES[type(record)], coil_id, decision, encode(record))
    return db.execute("INSERT INTO records VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid or 0


def decode(kind: str, body: bytes) -> Any:
    """None for a body of format 1, which has no checksum."""
    content, marker, ending = body.rpartition(CHECK)
    if not marker or len(ending) != len(_ending(b"")):
        return None
    if ending != _ending(content):
        raise ValueError("wrong checksum")
    return adapter(kind).validate_json(body)


def _ending(content: bytes) -> bytes:
    return b'%08x"}' % zlib.crc32(content)
