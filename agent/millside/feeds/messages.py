"""A feed from an MQTT topic. The broker keeps what is sent while the agent is away."""

import asyncio
import json
import secrets
import sqlite3
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from paho.mqtt.client import MQTTMessage

from millside.config.feeds import FeedSettings
from millside.core.line import Line
from millside.errors import MillsideError
from millside.feeds.source import FeedHost, FeedSource, NoCoilData
from millside.feeds.values import MAX_TEXT, Cells, coil_id_in, pick, plain
from millside.mqtt.connection import BROKER_ERRORS, connected
from millside.system.files import make_folder, write_atomically

MAX_BYTES = 65_536
MAX_COILS = 10_000  # that wait for their request, and also messages that wait to be read
KEPT_S = 7 * 86400  # coil ids are used again
RETRY_S = 2


@dataclass(frozen=True)
class CoilMessage:
    coil_id: str
    inputs: Cells
    result: Cells
    may_be_old: bool  # the broker sends it again

    @classmethod
    def read(cls, settings: FeedSettings, message: MQTTMessage) -> "CoilMessage":
        if len(message.payload) > MAX_BYTES:
            raise MillsideError(f"a message is longer than {MAX_BYTES:,} bytes")
        try:
            body = json.loads(message.payload)
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            raise MillsideError(f"a message is not a JSON object: {message.payload[:40]!r}")
        body = {key: value for key, value in body.items() if len(key) <= MAX_TEXT}
        coil_id = coil_id_in(body, settings.coil_id)
        if not coil_id:
            raise MillsideError(f"a message has no {settings.coil_id}")
        inputs, result = pick(settings.inputs, body), pick(settings.results, body)
        if not inputs and not result:
            raise MillsideError(f"a message has none of the feed's keys, only {plain(', '.join(body))}")
        return cls(coil_id, inputs, result, bool(message.retain or message.dup))


class Inbox:
    """The inputs that wait for their request. It is a file, so that a restart loses none."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._db: sqlite3.Connection | None = None

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            if self._db is None:
                make_folder(self.path.parent)
                self._db = sqlite3.connect(self.path, timeout=0, isolation_level=None)
                self._db.executescript(
                    "PRAGMA synchronous = OFF; "
                    "CREATE TABLE IF NOT EXISTS coils (id UNIQUE, time, cells, used)"
                )
            yield self._db
        except (sqlite3.Error, OSError) as error:
            self._db = None
            if str(getattr(error, "sqlite_errorname", "")).startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                self.path.unlink()
            raise MillsideError(f"{self.path}: {error}") from None

    def get(self, coil_id: str) -> Cells:
        with self._opened() as db:
            query = "SELECT cells FROM coils WHERE id = ? AND time > ?"
            row = db.execute(query, (coil_id, time.time() - KEPT_S)).fetchone()
        return dict(json.loads(row[0])) if row else {}

    def use(self, coil_id: str, results: int) -> Cells:
        """Inputs serve one coil. It is over once their id has more results than at their first use."""
        cells = self.get(coil_id)
        with self._opened() as db:
            db.execute("UPDATE coils SET used = ? WHERE id = ? AND used IS NULL", (results, coil_id))
        return cells if cells and self._first_use(coil_id) == results else {}

    def _first_use(self, coil_id: str) -> int | None:
        with self._opened() as db:
            row = db.execute("SELECT used FROM coils WHERE id = ?", (coil_id,)).fetchone()
        return row[0] if row else None

    def put(self, message: CoilMessage) -> None:
        known = self.get(message.coil_id)
        used = self._first_use(message.coil_id) if message.may_be_old else None
        cells = message.inputs | known if message.may_be_old else known | message.inputs
        with self._opened() as db:
            row = (message.coil_id, time.time(), json.dumps(cells), used)
            newest = db.execute("REPLACE INTO coils VALUES (?, ?, ?, ?)", row).lastrowid or 0
            db.execute("DELETE FROM coils WHERE rowid <= ?", (newest - MAX_COILS,))


def inbox_of(line: Line, name: str) -> Inbox:
    return Inbox(line.state_dir / "feeds" / f"{name}.sqlite")


def _session_mark(line: Line) -> str:
    """Each state folder has its own session at the broker, or a second agent would take our messages."""
    path = line.state_dir / "feeds" / "session"
    if not path.exists():
        write_atomically(path, secrets.token_hex(3).encode())
    return path.read_text()


class MessageFeed(FeedSource):
    def __init__(self, name: str, line: Line, host: FeedHost) -> None:
        super().__init__(name, line, host)
        self.inbox = inbox_of(line, name)
        self._arrived: deque[CoilMessage] = deque()
        self._failure: str | None = None

    async def inputs(self, coil_id: str) -> Cells:
        """A message that is sent together with the request may come just after it."""
        deadline = time.monotonic() + self.timeout_s
        results = len(self.host.known_parts(coil_id))
        while (cells := self.inbox.use(coil_id, results)).keys() < self.settings.inputs.keys():
            if time.monotonic() > deadline:
                break
            await asyncio.sleep(0.005)
        if not cells:
            raise MillsideError(self._failure) if self._failure else NoCoilData("no message")
        return cells

    async def run(self) -> None:
        assert self.line.mqtt and self.settings.mqtt
        topics = {self.settings.mqtt: self._receive}
        while True:
            try:
                role = f"feed-{self.name}-{_session_mark(self.line)}"
                async with connected(self.line.mqtt, role, subscriptions=topics, keep_session=True) as broker:
                    self._failure = None
                    self.report_link(None)
                    while True:
                        while self._arrived:
                            self._take(self._arrived.popleft())
                            await asyncio.sleep(0)  # a request goes first
                        broker.check()
                        await asyncio.sleep(0.01)
            except BROKER_ERRORS as error:
                self._failure = str(error)
                self.report_link(self._failure)
            finally:
                while self._arrived:  # the broker will not send them again
                    self._take(self._arrived.popleft())
            await asyncio.sleep(RETRY_S)

    def _receive(self, message: MQTTMessage) -> None:
        if not message.payload:  # it only clears a retained message
            return
        try:
            if len(self._arrived) >= MAX_COILS:
                raise MillsideError("messages come faster than they can be read, so some are lost")
            self._arrived.append(CoilMessage.read(self.settings, message))
        except MillsideError as error:
            self.report_data([str(error)])

    def _take(self, message: CoilMessage) -> None:
        complaints = self.hand_in(message.coil_id, message.result, may_be_old=message.may_be_old)
        try:
            if message.inputs:
                self.inbox.put(message)
        except MillsideError as error:
            complaints.append(str(error))
        self.report_data(complaints)
