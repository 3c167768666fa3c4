"""Reading the journal. A record that is damaged is left out, and costs nothing else."""

import json
import logging
import os
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

from millside.core.coil_ids import id_key
from millside.core.records import PLC, Decision, FollowUp, Outcome, Switch
from millside.errors import MillsideError
from millside.journal import format1
from millside.journal.bodies import DAMAGE, decode
from millside.journal.entry import Entry

log = logging.getLogger(__name__)

SAME_ID = 20  # the most requests for one coil id that are looked at
UNIQUE_IDS = "unique ids"  # a mark: the line file says that no two coils share an id
FEWEST_UNIQUE, MOST_UNIQUE = 100, 1000  # coils that show the same
_RECORDS = "SELECT id, time, CAST(kind AS BLOB), decision, CAST(body AS BLOB) FROM records"


class JournalError(MillsideError):
    @property
    def damaged(self) -> bool:
        """Whether the file itself is broken, so that no waiting will help."""
        return self._is("SQLITE_CORRUPT", "SQLITE_NOTADB")

    @property
    def read_only(self) -> bool:
        """A connection that was opened so stays so, even once the file may be written."""
        return self._is("SQLITE_READONLY")

    def _is(self, *names: str) -> bool:
        return str(getattr(self.__cause__, "sqlite_errorname", "")).startswith(names)


class JournalReader:
    def __init__(self, path: Path, db: sqlite3.Connection) -> None:
        self.path = path
        self.db = db
        self.damaged: set[int] = set()  # the ids of the records that were left out

    def _rows(self, sql: str, *arguments: object) -> Iterator[Any]:
        with sqlite_errors(self.path):
            # Not from the cursor itself: a reader that stops early would close it, perhaps after the journal.
            yield from iter(self.db.execute(sql, arguments).fetchone, None)

    def _one(self, sql: str, *arguments: object) -> Any:
        return next(self._rows(sql, *arguments), [None])[0]

    def _read(self, clauses: str, *arguments: object) -> Iterator[tuple[int, float, Any]]:
        for number, when, kind, decision, body in self._rows(f"{_RECORDS} {clauses}", *arguments):
            try:
                record = self._parse(number, kind.decode(), body)
            except DAMAGE:
                if number not in self.damaged:
                    log.warning("Record %d of %s is damaged, and is left out", number, self.path)
                self.damaged.add(number)
                continue
            if isinstance(record, Decision):
                record.id = number
            elif isinstance(record, FollowUp):
                record.request = decision or 0
            yield number, when, record

    def _parse(self, number: int, kind: str, body: bytes) -> Any:
        return decode(kind, body) or format1.read(number, kind, body, self._known_files)

    @cached_property
    def _known_files(self) -> list[format1.KnownFile]:
        if not self._one("SELECT 1 FROM sqlite_master WHERE name = 'line_files'"):
            return []
        rows = self._rows("SELECT hash, last_id, scales FROM line_files ORDER BY rowid")
        return [
            format1.KnownFile(line_hash, last_id, format1.Scales.model_validate_json(scales))
            for line_hash, last_id, scales in rows
        ]

    def version(self) -> int:
        return int(self._one("PRAGMA user_version"))

    def last_id(self) -> int:
        return self._one("SELECT max(id) FROM records") or 0

    def records(self, after: int = 0, kind: str | None = None) -> Iterator[tuple[int, float, Any]]:
        """Each record's id, time and content, oldest first."""
        if kind:
            return self._read("WHERE id > ? AND kind = ? ORDER BY id", after, kind)
        return self._read("WHERE id > ? ORDER BY id", after)

    def records_of(self, requests: list[int], up_to: int) -> Iterator[tuple[int, float, Any]]:
        """Of these requests, and the switches since the first of them."""
        listed = "(SELECT value FROM json_each(?1))"
        own = f"id IN {listed} OR decision IN {listed} OR (kind = 'switch' AND id > ?2)"
        return self._read(
            f"WHERE ({own}) AND +id <= ?3 ORDER BY +id", json.dumps(requests), min(requests), up_to
        )

    def entries(
        self,
        *,
        after: int = 0,
        before: int | None = None,
        since: float | None = None,
        until: float | None = None,
        coil_id: str | None = None,
        newest_first: bool = False,
        limit: int = -1,
    ) -> Iterator[Entry]:
        filters: dict[str, object] = {"id > ?": after or None, "id < ?": before, "coil_id = ?": coil_id}
        filters |= {"time >= ?": since, "time < ?": until}
        filters = {test: value for test, value in filters.items() if value is not None}
        clauses = "" if coil_id is None else "INDEXED BY by_coil "
        clauses += " AND ".join(["WHERE kind = 'decision'", *filters])
        clauses += f" ORDER BY id {'DESC' if newest_first else 'ASC'} LIMIT ?"
        for number, _, decision in self._read(clauses, *filters.values(), limit):
            entry = Entry(number, decision)
            for own_id, _, record in self._read("WHERE decision = ? ORDER BY id", number):
                entry.note(record)
                if isinstance(record, Outcome):
                    entry.result_id = own_id
            yield entry

    def entry(self, number: int) -> Entry | None:
        return next(self.entries(after=number - 1, before=number + 1), None)

    def decision_ids(self, after: int, up_to: int, limit: int) -> list[int]:
        return self.find_decisions(None, after, up_to + 1, limit, newest_first=False)

    def find_decisions(
        self, id_test: Callable[[str], bool] | None, after: int, before: int, limit: int, newest_first: bool
    ) -> list[int]:
        """The ids of those whose coil id passes the test."""
        query = "SELECT id FROM records WHERE kind = 'decision'"
        if id_test:
            self.db.create_function("wanted", 1, lambda raw: id_test((raw or b"").decode(errors="replace")))
            query = "SELECT id FROM records INDEXED BY by_coil WHERE kind = 'decision'"
            query += " AND wanted(CAST(coil_id AS BLOB))"
        query += f" AND id > ? AND id < ? ORDER BY id {'DESC' if newest_first else 'ASC'} LIMIT ?"
        return [number for (number,) in self._rows(query, after, before, limit)]

    def before_latest(self, coils: int) -> int:
        """The id after which come so many coils, and as many that the model has predicted. It looks back
        twenty times as far for those, over other products or a model that was out."""
        query = "SELECT id, CAST(coil_id AS BLOB), NOT instr(body, ?) FROM records WHERE kind = 'decision'"
        rows = self._rows(f"{query} ORDER BY id DESC LIMIT ?", '"model":null,"correction"', 20 * coils)
        start, later, seen, predicted = self.last_id(), None, 0, 0
        for number, coil_id, has_prediction in rows:
            if seen > coils and predicted >= coils:
                break
            if seen < coils or has_prediction:
                start = number - 1
            if coil_id != later:
                seen += 1
                predicted += has_prediction
            later = coil_id
        return start if seen > coils else max(0, start - coils)

    def live_coils(self) -> list[tuple[str, float]]:
        """The id and time of each coil that was given a valid setpoint."""
        query = "SELECT coil_id, time FROM records WHERE kind = 'decision'"
        query += " AND instr(body, ?) AND NOT instr(body, ?)"
        return list(self._rows(f"{query} ORDER BY id", '"mode":"live"', '"source":"none"'))

    def requests_like(self, coil_id: str) -> dict[str, dict[int, float]]:
        """Each spelling of this id that the PLC has used, with the ids and times of its latest requests."""
        query = "SELECT id, coil_id, time FROM coil_keys JOIN records USING (id) WHERE key = ?"
        rows = self._rows(f"{query} ORDER BY id DESC LIMIT ?", id_key(coil_id), SAME_ID)
        found: dict[str, dict[int, float]] = {}
        for number, spelling, when in rows:
            found.setdefault(spelling, {})[number] = when
        return found

    def results_of(self, number: int) -> list[Outcome]:
        found = self._read("WHERE decision = ? AND kind = 'outcome' ORDER BY id", number)
        return [part for _, _, part in found]

    def latest_time(self) -> float:
        """Of the latest records. What is taken in now is known to be later than they are."""
        return self._one("SELECT max(time) FROM (SELECT time FROM records ORDER BY id DESC LIMIT 5)") or 1.0

    def over_at(self, number: int, coil_id: str) -> float:
        """When this request's coil got a result, or the PLC asked about another. 0 if it is still open."""
        ends = "(kind = 'decision' AND coil_id != ?2 COLLATE BINARY) OR (kind = 'outcome' AND decision = ?1)"
        query = f"SELECT time FROM records NOT INDEXED WHERE id > ?1 AND ({ends}) ORDER BY id LIMIT 1"
        return self._one(query, number, coil_id) or 0

    def missed_since(self, number: int, coil_id: str) -> int:
        """The id of the last gap in which a later request for a coil of this name went unanswered, or 0."""
        query = "SELECT max(id) FROM records WHERE kind = 'gap' AND id > ? AND coil_id = ? COLLATE BINARY"
        return self._one(query, number, coil_id) or 0

    def shows_unique_ids(self, asked: float) -> bool:
        """Whether no id has come twice, in many coils and for longer before this time than since."""
        query = "SELECT CAST(coil_id AS BLOB), time FROM records WHERE kind = 'decision'"
        ids, times = zip(*self._rows(f"{query} ORDER BY id DESC LIMIT ?", MOST_UNIQUE), strict=True)
        coils = [coil_id for coil_id, _ in groupby(ids)]  # the PLC may ask twice in a row
        return FEWEST_UNIQUE <= len(coils) == len(set(coils)) and asked - times[-1] > time.time() - asked

    def left_out_since(self, since: float) -> list[tuple[str, str, int, str, int, float]]:
        """For each source and reason: the count, and of the latest note its example, how many good results
        are due before its alarm ends, and its time."""
        query = "SELECT source, why, count(*), example, due, max(time) FROM left_out"
        query += " WHERE time > ? GROUP BY source, why ORDER BY 6"
        return list(self._rows(query, since)) if self.version() > 2 else []

    def left_out_changes(self) -> list[int]:
        query = "SELECT max(id) FROM left_out UNION ALL SELECT count(*) FROM left_out WHERE due > 0"
        return list(self._rows(query))

    def plc_results(self, after: int = 0, before: int = sys.maxsize) -> Iterator[Outcome]:
        """The latest first. Format 1 had no other origin, and names none."""
        clauses = "WHERE kind = 'outcome' AND id > ? AND id < ? AND (instr(body, ?) OR NOT instr(body, ?))"
        found = self._read(f"{clauses} ORDER BY id DESC", after, before, f'"origin":"{PLC}"', '"origin":')
        return (result for _, _, result in found)

    def switches(self) -> dict[str, Switch]:
        """Those that are on. They outlast their records, and the second copy makes up for a damaged one."""
        every: list[Switch] = []
        for (body,) in self._rows("SELECT CAST(body AS BLOB) FROM switches"):
            with suppress(*DAMAGE):
                every.append(self._parse(0, "switch", body))
        return {switch.name: switch for switch in every if switch.on}

    def mark(self, name: str) -> int | None:
        """How far a reader, such as MQTT, has come."""
        number: int | None = self._one("SELECT id FROM marks WHERE name = ?", name)
        return number


@contextmanager
def sqlite_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        hint = "" if os.access(path, os.W_OK) or not path.exists() else "; run this with sudo"
        raise JournalError(f"{path}: {error}{hint}") from error
