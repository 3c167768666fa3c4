"""The inputs that wait for their request. They are in a file, so that a restart loses none.

A coil takes the values that wait under its id, and they serve no other coil.
"""

import json
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from millside.core.coil_ids import id_key
from millside.core.line import Line
from millside.errors import MillsideError
from millside.feeds.source import KEPT_S
from millside.feeds.values import Cells
from millside.system.files import make_folder

MAX_COILS = 10_000
FORMAT = 2
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE IF NOT EXISTS coils (id UNIQUE, time, cells, used);
DELETE FROM coils WHERE used IS NOT NULL;
ALTER TABLE coils RENAME used TO key;
UPDATE coils SET key = id_key(id);
CREATE INDEX by_key ON coils (key);
CREATE TABLE notes (name PRIMARY KEY, value);
PRAGMA user_version = {FORMAT};
COMMIT;
"""  # a new file starts as format 1, which had no number, and kept the inputs that were used


class Inbox:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._db: sqlite3.Connection | None = None

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Around any use. What was changed is on the disk when it ends."""
        try:
            if self._db is None:
                make_folder(self.path.parent)
                self._db = sqlite3.connect(self.path, timeout=0.1)
                self._db.create_function("id_key", 1, id_key)
                if self._run("PRAGMA user_version")[0][0] < FORMAT:
                    self._db.executescript(_SCHEMA)
            with self._db:
                yield
        except (sqlite3.Error, OSError) as error:
            self._db = None
            if str(getattr(error, "sqlite_errorname", "")).startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                self.path.unlink()
            raise MillsideError(f"{self.path}: {error}") from None

    def _run(self, sql: str, *arguments: object) -> list[Any]:
        assert self._db
        return self._db.execute(sql, arguments).fetchall()

    def waiting(self, coil_id: str) -> dict[str, Cells]:
        """Under each spelling of this id."""
        query = "SELECT id, cells FROM coils WHERE key = ? AND time > ?"
        rows = self._run(query, id_key(coil_id), time.time() - KEPT_S)
        return {written: json.loads(cells) for written, cells in rows}

    def put(self, coil_id: str, cells: Cells) -> None:
        merged = json.dumps(self.waiting(coil_id).get(coil_id, {}) | cells)
        self._run("REPLACE INTO coils VALUES (?, ?, ?, ?)", coil_id, time.time(), merged, id_key(coil_id))
        self._run("DELETE FROM coils WHERE rowid <= last_insert_rowid() - ?", MAX_COILS)

    def forget(self, coil_ids: Iterable[str]) -> None:
        keys = json.dumps([id_key(coil_id) for coil_id in coil_ids])
        self._run("DELETE FROM coils WHERE key IN (SELECT value FROM json_each(?))", keys)

    def clear(self) -> None:
        self._run("DELETE FROM coils")
        self.serve("", {})

    @property
    def served(self) -> tuple[str, Cells]:
        """The latest coil that the PLC asked about, and its inputs."""
        coil_id, cells = self.note("served") or ("", {})
        return coil_id, cells

    def serve(self, coil_id: str, cells: Cells) -> None:
        self.set_note("served", (coil_id, cells))

    def note(self, name: str) -> Any:
        rows = self._run("SELECT value FROM notes WHERE name = ?", name)
        return json.loads(rows[0][0]) if rows else None

    def set_note(self, name: str, value: object) -> None:
        self._run("REPLACE INTO notes VALUES (?, ?)", name, json.dumps(value))


def inbox_of(line: Line, name: str) -> Inbox:
    return Inbox(line.state_dir / "feeds" / f"{name}.sqlite")
