"""What a topic has said of each coil. It is a file, so that a restart loses nothing."""

import json
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from millside.core.coil_ids import id_key
from millside.core.line import Line
from millside.errors import MillsideError
from millside.feeds.retests import ONE_TEST_S
from millside.feeds.source import KEPT_S
from millside.feeds.values import Row
from millside.system.files import make_folder

MAX_COILS, MAX_ROWS = 10_000, 20
FORMAT = 2
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE IF NOT EXISTS coils (id UNIQUE, time, cells, used);
DELETE FROM coils WHERE used IS NOT NULL;
ALTER TABLE coils RENAME used TO key;
UPDATE coils SET key = id_key(id), cells = (
    SELECT json_group_object(key, json_array(value, time, NULL)) FROM json_each(cells));
CREATE TABLE tests (key, time, row);
CREATE INDEX by_time ON tests (time);
CREATE INDEX by_coil ON tests (key);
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

    def _values(self, coil_id: str) -> dict[str, dict[str, list[Any]]]:
        """Under each spelling of this id: each value, a time before it came, and its message's own time."""
        query = "SELECT id, cells FROM coils WHERE key = ? AND time > ?"
        rows = self._run(query, id_key(coil_id), time.time() - KEPT_S)
        return {written: json.loads(cells) for written, cells in rows}

    def waiting(self, coil_id: str) -> dict[str, Row]:
        """A row is as old as its oldest value."""
        rows = {}
        for written, values in self._values(coil_id).items():
            inputs, arrivals, stamps = zip(*values.values(), strict=True)
            row = Row(written, inputs=dict(zip(values, inputs, strict=True)), came_after=min(arrivals))
            row.time = min(stamps) if all(stamps) else None
            rows[written] = row
        return rows

    def put(self, row: Row, after: float) -> None:
        """`after` is a time at which the message had not yet come, or 0. One that old undoes no other."""
        spellings = self._values(row.coil_id)
        values = spellings.pop(row.coil_id, {})
        for written, other in spellings.items():
            if row.id_is_number:  # it may be a new plan for that coil, or another coil's
                changed = [name for name in other if row.inputs.get(name, other[name][0]) != other[name][0]]
                self.put(Row(written, inputs=dict.fromkeys(changed)), after)
        for name, value in row.inputs.items():
            known, _, stamp = values.get(name, (None, 0, None))
            if not after:
                values.setdefault(name, [value, 0, None])
            elif row.time and stamp and row.time < stamp and value != known:  # which plan holds is in doubt
                values[name] = [None, after, stamp]
            else:
                values[name] = [value, after, row.time]
        cells = row.coil_id, time.time(), json.dumps(values), id_key(row.coil_id)
        self._run("REPLACE INTO coils VALUES (?, ?, ?, ?)", *cells)
        self._run("DELETE FROM coils WHERE rowid <= last_insert_rowid() - ?", MAX_COILS)

    def with_earlier_rows(self, rows: list[Row]) -> list[Row]:
        """The positions of one test may come in a message each. A row replaces one with the same labels."""
        key, labels = rows[0].coil_id, [row.others for row in rows]
        self._run("DELETE FROM tests WHERE time < ?", time.time() - 4 * ONE_TEST_S)
        stored = self._run("SELECT row FROM tests WHERE key = ? ORDER BY rowid", key)
        self._run("DELETE FROM tests WHERE key = ?", key)
        earlier = [Row(**json.loads(text)) for (text,) in stored]
        rows = [row for row in earlier if row.others not in labels][-MAX_ROWS:] + rows
        for row in rows:
            self._run("INSERT INTO tests VALUES (?, ?, ?)", key, time.time(), json.dumps(asdict(row)))
        return rows

    def forget(self, coil_ids: Iterable[str]) -> None:
        keys = json.dumps([id_key(coil_id) for coil_id in coil_ids])
        self._run("DELETE FROM coils WHERE key IN (SELECT value FROM json_each(?))", keys)

    def clear(self) -> None:
        self._run("DELETE FROM coils")

    def note(self, name: str) -> Any:
        rows = self._run("SELECT value FROM notes WHERE name = ?", name)
        return json.loads(rows[0][0]) if rows else None

    def set_note(self, name: str, value: object) -> None:
        self._run("REPLACE INTO notes VALUES (?, ?)", name, json.dumps(value))


def inbox_of(line: Line, name: str) -> Inbox:
    return Inbox(line.state_dir / "feeds" / f"{name}.sqlite")
