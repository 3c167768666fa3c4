"""The journal: one SQLite log of every decision, what became of it, and every switch.

Records are only ever appended, each as JSON. A delivery, acknowledgement or result points at its decision.
"""

import logging
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Self

from millside.core.line import Line
from millside.core.records import Ack, Decision, Delivery, Outcome, Record, Switch
from millside.journal import format1
from millside.journal.bodies import encode, insert
from millside.journal.entry import Entry
from millside.journal.intake import FeedBatch, Intake, index_coil_ids, take
from millside.journal.matching import match_follow_up
from millside.journal.reader import JournalError, JournalReader, sqlite_errors
from millside.journal.switch_copy import SWITCHES_FILE, repairs, write_copy
from millside.system.files import inherit_owner, inode, locked, make_folder, replacing

log = logging.getLogger(__name__)

__all__ = ["Entry", "Journal", "JournalError", "keep_scales", "set_aside"]

FORMAT = 3  # it has the tables of 2, and those of `INTAKE`
FILE = "journal.sqlite"
FILES = (FILE, f"{FILE}-wal", f"{FILE}-shm")
HAS_COPY = "sealed"  # a mark: the switches have a second copy
UPGRADED = "upgraded"  # a mark: no record up to it has format 2
REHEARSED = "rehearsed"  # a mark of earlier releases: the records up to it are simulated
COMMITS_TO_A_CHECKPOINT = 20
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
INTAKE = """
CREATE TABLE IF NOT EXISTS coil_keys (id INTEGER PRIMARY KEY, key TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS by_key ON coil_keys (key);
CREATE TABLE IF NOT EXISTS left_out (
    id INTEGER PRIMARY KEY, time, source, due, why, example, key, UNIQUE (why, key));
CREATE INDEX IF NOT EXISTS still_due ON left_out (source) WHERE due > 0;
"""
_LINE_FILES = "CREATE TABLE IF NOT EXISTS line_files (hash TEXT PRIMARY KEY, last_id INTEGER, scales TEXT)"
# A record that release 0.2.0 rewrote for 0.1.0 carries its original inside.
_UNWRAP = """
UPDATE records SET kind = json_extract(body, '$.format2.kind'), body = json_extract(body, '$.format2.body')
WHERE id > ? AND CASE WHEN json_valid(body) THEN json_extract(body, '$.format2') IS NOT NULL END
"""


def keep_scales(line: Line, text: bytes) -> None:
    """For a journal with records of format 1. `text` is the line file's. Release 0.1.0 takes no notice."""
    with suppress(JournalError), Journal(line.state_dir) as journal:
        journal.keep_scales(line, format1.hashes_in_either_mode(text))


def set_aside(state_dir: Path) -> Path:
    """Moves a damaged journal into a folder of its own. The next one starts with a latch closed."""
    folder = Path(tempfile.mkdtemp(prefix=time.strftime("damaged-%Y%m%d-"), dir=state_dir))
    for name in FILES:
        with suppress(FileNotFoundError):
            (state_dir / name).rename(folder / name)
    return folder


class Journal(JournalReader):
    def __init__(self, state_dir: Path, *, create: bool = False, wait_s: float = 5) -> None:
        self.path = state_dir / FILE
        if not create and not self.path.exists():
            raise JournalError(f"there is no journal at {self.path}: the agent has not run here yet")
        with sqlite_errors(self.path):
            if not self.path.exists():
                make_folder(state_dir)
                self.path.touch()
                inherit_owner(self.path)
            db = sqlite3.connect(self.path, timeout=wait_s, isolation_level=None, check_same_thread=False)
            super().__init__(self.path, db)
            version = self.version()
            if version > FORMAT:
                raise JournalError(f"{self.path} has format {version}, from a later Millside than this one")
            if version == 0:
                self.db.executescript(f"PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; {SCHEMA}")
            if self.version() == FORMAT:
                self.db.executescript(INTAKE)
            self.db.execute("PRAGMA journal_size_limit = 8000000")
            self.db.execute("PRAGMA wal_autocheckpoint = 0")
            self._durable: bool | None = None
            self._commits = 0
            if create and (self.mark(HAS_COPY) is None or self._repairs()):
                self.record_switches()
            self._inodes = {file: inode(file) for file in map(state_dir.joinpath, FILES)}
            self._schema = self._one("PRAGMA schema_version")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.db.close()

    def wait_for_locks(self, seconds: float) -> None:
        self.db.execute(f"PRAGMA busy_timeout = {round(1000 * seconds)}")

    def replaced(self) -> bool:
        """Whether a file was removed or swapped. SQLite would go on writing where no one can read."""
        return any(inode(file) != number for file, number in self._inodes.items())

    def restored(self) -> bool:
        """Whether SQLite's `.restore` has filled the file anew. That counts as a change of the schema."""
        return bool(self._one("PRAGMA schema_version") != self._schema)

    def let_go(self) -> None:
        """Closes it. What only a deleted write-ahead log still holds is first saved into the main file."""
        main, *sides = self._inodes
        ours = {file: inode(file) == number for file, number in self._inodes.items()}
        try:
            with sqlite_errors(self.path):
                for file in sides:
                    if ours[file] != ours[main]:  # one database's log would corrupt another
                        file.unlink(missing_ok=True)
                self.db.execute("PRAGMA wal_checkpoint")
        except JournalError as error:
            if ours[main] and not error.damaged:
                raise  # a full disk, say: those records would be lost
        self.close()

    @contextmanager
    def writing(self, *, durable: bool, awaited: bool = True) -> Iterator[None]:
        with sqlite_errors(self.path):
            if durable != self._durable:
                self.db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                self._durable = durable
            self.db.execute("BEGIN IMMEDIATE")
            with self.db:
                yield
        self._commits += 1
        # A checkpoint is slow, so it never follows the commit that a PLC is waiting for.
        if not (durable and awaited) and self._commits >= COMMITS_TO_A_CHECKPOINT:
            self._checkpoint()

    def _checkpoint(self) -> None:
        """SQLite before 3.51.3 can lose a commit that restarts the log while another connection checkpoints.
        So none does that by itself, and this one holds the write lock while a second does it."""
        self._commits = 0
        with suppress(sqlite3.Error), self.db:
            self.db.execute("BEGIN IMMEDIATE")
            if not self.replaced():
                with closing(sqlite3.connect(self.path)) as second:
                    second.execute("PRAGMA wal_checkpoint")

    def append(self, record: Record, *, durable: bool = True, at: float | None = None) -> int:
        """Returns the record's id, or 0 for a follow-up that is left out as it tells nothing new. A record
        that is not durable survives a crash, but maybe not a power cut."""
        if isinstance(record, Switch):
            return self.record_switches(record, at=at)
        if isinstance(record, Outcome):
            return self.take(FeedBatch(record.origin, [record]), durable=durable, at=at).number
        self._upgrade_if_no_agent_runs()
        with self.writing(durable=durable):
            if isinstance(record, Ack | Delivery) and not match_follow_up(self, record):
                return 0
            number = insert(self.db, record, at or time.time())
        if isinstance(record, Decision):
            record.id = number
        return number

    def take(self, batch: FeedBatch, *, durable: bool = True, at: float | None = None) -> Intake:
        self._upgrade_if_no_agent_runs()
        with self.writing(durable=durable, awaited=False):
            return take(self, batch, at or time.time())

    def _upgrade_if_no_agent_runs(self) -> None:
        if self.version() == FORMAT:  # the agent upgrades it as it starts, so only a command gets further
            return
        try:
            with locked(self.path.parent, wait=False):
                self.upgrade()
        except BlockingIOError:
            raise JournalError("the running agent is still an earlier release: restart it first") from None

    def upgrade(self) -> None:
        """From here on, earlier releases refuse the journal, so a copy is kept for a rollback. Reading, or a
        switch, does not call for that."""
        if (version := self.version()) == FORMAT:
            return
        try:
            self.copy_to(self.path.with_name(f"journal-format{version}.sqlite"))
        except JournalError as error:  # the line must get its setpoints even on a disk that is nearly full
            log.warning("No copy of the journal could be kept for a rollback: %s", error)
        with sqlite_errors(self.path):
            self.db.executescript(INTAKE)
        self._schema = self._one("PRAGMA schema_version")
        with self.writing(durable=True):
            index_coil_ids(self)
            if version == 1:
                self.db.execute("INSERT OR IGNORE INTO marks VALUES (?, ?)", (UPGRADED, self.last_id()))
                self.db.execute(_UNWRAP, (self.mark(UPGRADED),))
            # A simulator that was killed left its mark past the end, where it would cover real coils.
            self.db.execute("UPDATE marks SET id = min(id, ?) WHERE name = ?", (self.last_id(), REHEARSED))
            self.db.execute(f"PRAGMA user_version = {FORMAT}")
        self.record_switches()

    def copy_to(self, path: Path) -> None:
        """Whole, while the agent goes on. A plain copy would lack the records in the write-ahead log."""
        with sqlite_errors(path), replacing(path) as draft, closing(sqlite3.connect(draft.name)) as copy:
            self.db.backup(copy)

    def keep_scales(self, line: Line, hashes: set[str]) -> None:
        has_format_1 = self.version() == 1 or self.mark(UPGRADED) is not None
        if has_format_1 and hashes - {file.line_hash for file in self._known_files}:
            scales = format1.Scales.of(line).model_dump_json()
            with self.writing(durable=True):
                self.db.execute(_LINE_FILES)
                rows = [(line_hash, self.last_id(), scales) for line_hash in hashes]
                self.db.executemany("INSERT OR IGNORE INTO line_files VALUES (?, ?, ?)", rows)
            del self._known_files

    def record_switches(self, *changes: Switch, at: float | None = None) -> int:
        """Also renews their second copy. A journal that does not match that copy is repaired first."""
        when = at or time.time()
        with self.writing(durable=True):
            for switch in [*self._repairs(), *changes]:
                self.db.execute("REPLACE INTO switches VALUES (?, ?, ?)", (switch.name, when, encode(switch)))
                insert(self.db, switch, when)
            # While the journal has format 1, release 0.1.0 may still change switches, and renews no copy.
            if self.version() > 1 or self.path.with_name(SWITCHES_FILE).exists():
                self.db.execute("REPLACE INTO marks VALUES (?, 1)", (HAS_COPY,))
                write_copy(self.path.parent, self.last_id(), self.switches())
            return self.last_id()

    def _repairs(self) -> list[Switch]:
        return repairs(self.path.parent, self.last_id(), self.switches(), self.mark(HAS_COPY) is not None)

    def set_mark(self, name: str, number: int) -> None:
        with self.writing(durable=False):
            self.db.execute("REPLACE INTO marks VALUES (?, ?)", (name, number))

    def prune(self, max_mb: float) -> bool:
        """Drops a few of the oldest records if the journal is over its size. Age plays no part, because
        a wrong clock would then erase it. Freed pages are used again, so the file stops growing."""
        pages, free, size = (self._one(f"PRAGMA {p}") for p in ("page_count", "freelist_count", "page_size"))
        if (pages - free) * size <= max_mb * 1e6:
            return False
        with self.writing(durable=False):
            self.db.execute("DELETE FROM records WHERE id < (SELECT min(id) + 100 FROM records)")
            self.db.execute("DELETE FROM coil_keys WHERE id < (SELECT min(id) FROM records)")
        return True
