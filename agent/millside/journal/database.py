"""The journal: one SQLite log of every decision, what became of it, and every switch.

Records are only ever appended, each as JSON. A delivery, acknowledgement or result points at its decision.
"""

import os
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, TypeAdapter, ValidationError

from millside.core.records import Ack, Decision, Delivery, Outcome, Resync, Switch
from millside.core.state import Record
from millside.errors import MillsideError
from millside.journal.seal import repairs, write_seal
from millside.system.files import inherit_owner, inode, make_folder

FORMAT = 1
FILE = "journal.sqlite"
FILES = (FILE, f"{FILE}-wal", f"{FILE}-shm")
SEALED = "sealed"  # a mark
# Journals hold these names, so none is ever changed.
KINDS: dict[str, type] = {
    "decision": Decision,
    "delivery": Delivery,
    "ack": Ack,
    "outcome": Outcome,
    "resync": Resync,
    "switch": Switch,
}
_KIND_NAMES = {kind: name for name, kind in KINDS.items()}
SCHEMA = f"""
CREATE TABLE IF NOT EXISTS records (
    id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, kind TEXT NOT NULL,
    coil_id TEXT COLLATE NOCASE, decision INTEGER, body TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS by_coil ON records (coil_id) WHERE kind = 'decision';
CREATE INDEX IF NOT EXISTS by_kind ON records (kind, id, time);
CREATE INDEX IF NOT EXISTS by_decision ON records (decision, kind) WHERE decision IS NOT NULL;
CREATE TABLE IF NOT EXISTS switches (name TEXT PRIMARY KEY, time REAL NOT NULL, body TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS marks (name TEXT PRIMARY KEY, id INTEGER NOT NULL);
PRAGMA user_version = {FORMAT};
"""
_FOLLOW_UP = "(SELECT body FROM records f WHERE f.decision = d.id AND f.kind = '{}' ORDER BY f.id {} LIMIT 1)"
_ENTRIES = (
    f"SELECT id, body, {_FOLLOW_UP.format('delivery', 'DESC')}, {_FOLLOW_UP.format('ack', 'DESC')}, "
    f"{_FOLLOW_UP.format('outcome', 'ASC')} FROM records d WHERE kind = 'decision'"
)


class JournalError(MillsideError):
    @property
    def damaged(self) -> bool:
        """Whether the file itself is broken, so that no waiting will help."""
        name = getattr(self.__cause__, "sqlite_errorname", "")
        return name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


@dataclass
class Entry:
    """A decision with all that is known of it."""

    id: int
    decision: Decision
    delivery: Delivery | None
    ack: Ack | None
    outcome: Outcome | None

    @property
    def applied(self) -> bool:
        """Whether the PLC took the setpoint. Without an acknowledgement, whether it was written."""
        written = self.delivery is not None and self.delivery.state == "written"
        return self.decision.valid and (self.ack.accepted if self.ack else written)


@cache
def _codec(kind: Any) -> TypeAdapter[Any]:
    # By default an overflow would be written as null, and its record could never be read again.
    return TypeAdapter(kind | None, config=ConfigDict(ser_json_inf_nan="strings"))


def _parse(kind: type, body: str | None) -> Any:
    return body and _codec(kind).validate_json(body)


def set_aside(state_dir: Path) -> Path:
    """Moves a damaged journal into a folder of its own. Its place is taken by a new one, in doubt."""
    folder = Path(tempfile.mkdtemp(prefix=time.strftime("damaged-%Y%m%d-"), dir=state_dir))
    for name in FILES:
        with suppress(FileNotFoundError):
            (state_dir / name).rename(folder / name)
    return folder


class Journal:
    def __init__(self, state_dir: Path, *, create: bool = False, wait_s: float = 5) -> None:
        self.path = state_dir / FILE
        if not create and not self.path.exists():
            raise JournalError(f"there is no journal at {self.path}: the agent has not run here yet")
        with self._errors():
            if not self.path.exists():
                make_folder(state_dir)
                self.path.touch()
                inherit_owner(self.path)
            self.db = sqlite3.connect(
                self.path, timeout=wait_s, isolation_level=None, check_same_thread=False
            )
            version = self.db.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT:
                raise JournalError(f"{self.path} has format {version}, from a later Millside than this one")
            if version == 0:
                self.db.executescript(f"PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; {SCHEMA}")
            self.db.execute("PRAGMA journal_size_limit = 8000000")
            self._durable: bool | None = None
            if create and (self.mark(SEALED) is None or self._repairs()):
                self.seal()
            self._inodes = {file: inode(file) for file in map(state_dir.joinpath, FILES)}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.db.close()

    def replaced(self) -> bool:
        """Whether a file was removed or swapped. SQLite would go on writing where no one can read."""
        return any(inode(file) != number for file, number in self._inodes.items())

    def let_go(self) -> None:
        """Closes it. What only a deleted write-ahead log still holds is first saved into the main file."""
        main, *sides = self._inodes
        ours = {file: inode(file) == number for file, number in self._inodes.items()}
        try:
            with self._errors():
                for file in sides:
                    if ours[file] != ours[main]:  # one database's log would corrupt another
                        file.unlink(missing_ok=True)
                self.db.execute("PRAGMA wal_checkpoint")
        except JournalError as error:
            if ours[main] and not error.damaged:
                raise  # a full disk, say: those records would be lost
        self.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, ValidationError) as error:
            hint = "" if os.access(self.path, os.W_OK) or not self.path.exists() else "; run this with sudo"
            raise JournalError(f"{self.path}: {error}{hint}") from error

    @contextmanager
    def _writing(self, *, durable: bool) -> Iterator[None]:
        with self._errors():
            if durable != self._durable:
                self.db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                # A checkpoint is slow, so it never happens in the commit that a PLC is waiting for.
                self.db.execute(f"PRAGMA wal_autocheckpoint = {0 if durable else 100}")
                self._durable = durable
            self.db.execute("BEGIN IMMEDIATE")
            with self.db:
                yield

    def _rows(self, sql: str, *arguments: object) -> Iterator[Any]:
        with self._errors():
            yield from self.db.execute(sql, arguments)

    def append(self, record: Record, *, durable: bool = True, at: float | None = None) -> int:
        """Returns the record's id. One that is not durable survives a crash, but maybe not a power cut."""
        if isinstance(record, Switch):
            return self.seal(record, at=at)
        kind = _KIND_NAMES[type(record)]
        body = _codec(KINDS[kind]).dump_json(record).decode()
        when, coil_id, decision = at or time.time(), getattr(record, "coil_id", None), None
        with self._writing(durable=durable):
            if isinstance(record, Decision):
                when, coil_id = record.request.time, record.request.coil_id
            elif coil_id is not None:
                latest = (
                    "SELECT max(id) FROM records INDEXED BY by_coil WHERE kind = 'decision' AND coil_id = ?1"
                )
                decision = self.db.execute(
                    f"{latest} AND coil_id = ?1 COLLATE BINARY", (coil_id,)
                ).fetchone()[0]
            row = (when, kind, coil_id, decision, body)
            return self.db.execute("INSERT INTO records VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid or 0

    def seal(self, *changes: Switch, at: float | None = None) -> int:
        """Records these switches, and renews the seal. A journal that does not match it is repaired first."""
        when = at or time.time()
        with self._writing(durable=True):
            for switch in [*self._repairs(), *changes]:
                body = _codec(Switch).dump_json(switch).decode()
                self.db.execute("REPLACE INTO switches VALUES (?, ?, ?)", (switch.name, when, body))
                self.db.execute(
                    "INSERT INTO records (time, kind, body) VALUES (?, 'switch', ?)", (when, body)
                )
            self.db.execute("REPLACE INTO marks VALUES (?, 1)", (SEALED,))
            write_seal(self.path.parent, self.last_id(), self.switches())
            return self.last_id()

    def _repairs(self) -> list[Switch]:
        return repairs(self.path.parent, self.last_id(), self.switches(), self.mark(SEALED) is not None)

    def last_id(self) -> int:
        return next(self._rows("SELECT coalesce(max(id), 0) FROM records"))[0] or 0

    def records(self, after: int = 0, kind: str | None = None) -> Iterator[tuple[int, float, Record]]:
        """Each record's id, time and content, oldest first."""
        where, arguments = ("AND kind = ?", [kind]) if kind else ("", [])
        query = f"SELECT id, time, kind, body FROM records WHERE id > ? {where} ORDER BY id"
        for number, when, name, body in self._rows(query, after, *arguments):
            with self._errors():
                record = _parse(KINDS[name], body)
            yield number, when, record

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
        query = _ENTRIES if coil_id is None else _ENTRIES.replace("records d", "records d INDEXED BY by_coil")
        query += "".join(f" AND {test}" for test in filters)
        query += f" ORDER BY id {'DESC' if newest_first else 'ASC'} LIMIT ?"
        for number, *bodies in self._rows(query, *filters.values(), limit):
            with self._errors():
                entry = Entry(number, *map(_parse, (Decision, Delivery, Ack, Outcome), bodies))
            yield entry

    def decision_ids(self, after: int, up_to: int, limit: int) -> list[int]:
        query = "SELECT id FROM records WHERE kind = 'decision' AND id > ? AND id <= ? ORDER BY id LIMIT ?"
        return [number for (number,) in self._rows(query, after, up_to, limit)]

    def switches(self) -> dict[str, Switch]:
        """Those that are on. They outlast the records that set them."""
        with self._errors():
            every = [_parse(Switch, body) for (body,) in self._rows("SELECT body FROM switches")]
        return {switch.name: switch for switch in every if switch.on}

    def mark(self, name: str) -> int | None:
        """How far a reader, such as MQTT, has come."""
        return next((number for (number,) in self._rows("SELECT id FROM marks WHERE name = ?", name)), None)

    def set_mark(self, name: str, number: int) -> None:
        with self._writing(durable=False):
            self.db.execute("REPLACE INTO marks VALUES (?, ?)", (name, number))

    def prune(self, max_mb: float) -> bool:
        """Drops a few of the oldest records if the journal is over its size. Age plays no part, because
        a wrong clock would then erase it. Freed pages are used again, so the file stops growing."""
        pages, free, size = (
            next(self._rows(f"PRAGMA {p}"))[0] for p in ("page_count", "freelist_count", "page_size")
        )
        if (pages - free) * size <= max_mb * 1e6:
            return False
        with self._writing(durable=False):
            self.db.execute("DELETE FROM records WHERE id < (SELECT min(id) + 100 FROM records)")
        return True
