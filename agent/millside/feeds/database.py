"""A feed from an SQL database. Each query runs on a thread of its own, which the agent may give up on."""

import asyncio
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from itertools import islice
from pathlib import Path

from millside.config.feeds import FeedSettings
from millside.core.line import Line
from millside.errors import MillsideError
from millside.feeds.source import FeedHost, FeedSource, NoCoilData
from millside.feeds.values import Cells, coil_id_in, columns_for, pick
from millside.system.files import read_secret
from millside.system.sql import Database
from millside.text import find_name

MAX_QUERIES = 4  # that have not returned
MAX_LISTED = 20_000  # rows, from a query that lists results
COILS_A_ROUND = 50
OLDER_REQUESTS = 20_000  # before the recent coils, whose results are still asked for
PATIENCE_S = 10  # where no request waits
CHECK_S = 10  # between two queries that only show whether the database still answers
LONGEST_POLL_S = 900

Rows = list[tuple[str, Cells, Cells]]  # each row's coil id, inputs and parts of a result


class CoilQuery:
    def __init__(self, settings: FeedSettings) -> None:
        self.settings = settings
        self._database: Database | None = None
        self._running: dict[Future[Rows], threading.Thread] = {}

    def prepare(self) -> Database:
        """Imports the driver, and connects to nothing."""
        database = self._database or Database(self.settings.sql or "", Path(), self._password())
        self._database = database
        return database

    def _password(self) -> str | None:
        folder = os.environ.get("CREDENTIALS_DIRECTORY")
        if self.settings.password_file or (folder and Path(folder, "sql-password").exists()):
            return read_secret(self.settings.password_file, "sql-password") or None
        return None

    @property
    def waiting(self) -> int:
        """On a busy machine, a thread may live on for a while after it has answered."""
        self._running = {answer: thread for answer, thread in self._running.items() if thread.is_alive()}
        return sum(not answer.done() for answer in self._running)

    async def ask(self, coil_id: str | None, timeout_s: float) -> Rows:
        if self.waiting >= MAX_QUERIES:
            raise MillsideError("the database does not answer in time")
        answer: Future[Rows] = Future()
        answer.set_running_or_notify_cancel()
        thread = threading.Thread(target=self._work, args=(coil_id, answer), daemon=True)
        self._running[answer] = thread
        thread.start()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(answer), timeout_s)
        except TimeoutError:
            raise MillsideError("the database does not answer in time") from None

    def _work(self, coil_id: str | None, answer: Future[Rows]) -> None:
        try:
            answer.set_result(self._select(coil_id))
        except (MillsideError, OSError) as error:
            failed, self._database = self._database, None  # so that a new password is read
            answer.set_exception(MillsideError(str(error)))
            if failed:
                failed.close()

    def _select(self, coil_id: str | None) -> Rows:
        settings = self.settings
        with self.prepare().select(settings.query or "", {"coil_id": coil_id}) as (names, rows):
            self._check_columns(names)
            limit = 2 if settings.asks_by_coil else MAX_LISTED + 1
            named = (dict(zip(names, row, strict=True)) for row in islice(rows, limit))
            found = [
                (coil_id_in(row, settings.coil_id), pick(settings.inputs, row), pick(settings.results, row))
                for row in named
            ]
        if len(found) > MAX_LISTED:
            raise MillsideError(f"the query lists more than {MAX_LISTED:,} rows: ask for the last days only")
        return found

    def _check_columns(self, names: list[str]) -> None:
        wanted = self.settings.inputs | self.settings.results
        found = columns_for(wanted, dict.fromkeys(names))
        missing = [rules.column or name for name, rules in wanted.items() if name not in found]
        if not self.settings.asks_by_coil and not find_name(self.settings.coil_id, names):
            missing.append(self.settings.coil_id)
        if missing:
            raise MillsideError(f"the query gives no {', '.join(missing)}, only {', '.join(names)}")
        if twice := [column for column in found.values() if names.count(column) > 1]:
            raise MillsideError(f"the query gives two columns named {twice[0]}")


def only_row(rows: Rows) -> Cells:
    if len(rows) != 1:
        raise NoCoilData("more than one row" if rows else "no row")
    return rows[0][1]


class DatabaseFeed(FeedSource):
    def __init__(self, name: str, line: Line, host: FeedHost) -> None:
        super().__init__(name, line, host)
        self.query = CoilQuery(self.settings)
        with suppress(MillsideError, OSError):  # `run` raises the alarm
            self.query.prepare()
        self._latest: str | None = None  # the coil id of the last request
        self._down = False
        self._check_at = 0.0
        self._poll_at: dict[str, float] = {}
        self._older: Iterator[str] = iter(())
        self._listed: dict[str, Cells] = {}
        self._complaints: dict[str, list[str]] = {}

    async def inputs(self, coil_id: str) -> Cells:
        self._latest = coil_id
        return only_row(await self._ask(coil_id, self.timeout_s))

    async def _ask(self, coil_id: str | None, timeout_s: float) -> Rows:
        try:
            rows = await self.query.ask(coil_id, timeout_s)
        except MillsideError as error:
            self._down = True
            self.report_link(str(error))
            raise
        self._down = False
        self._check_at = time.monotonic() + CHECK_S
        self.report_link(None)
        return rows

    async def run(self) -> None:
        pause_s = self.settings.poll_s
        while True:
            try:
                await self._round()
                pause_s = self.settings.poll_s
            except MillsideError:
                pause_s = max(self.settings.poll_s, min(2 * pause_s, CHECK_S))
            await asyncio.sleep(pause_s)
            for _ in range(PATIENCE_S * 3):  # a slow database gets no more work, but a lost query never ends
                if not (self._down and self.query.waiting):
                    break
                await asyncio.sleep(1)

    async def _round(self) -> None:
        if not self.settings.asks_by_coil:
            await self._read_list()
            return
        if self._down or time.monotonic() > self._check_at:
            # It counts as back only once it is quick enough for a request.
            await self._ask(self._latest, self.timeout_s if self._down and self._latest else PATIENCE_S)
        if self.settings.result:
            await self._poll_coils()
            await self._poll_older_coil()

    async def _poll_coils(self) -> None:
        """A coil is asked about again after a tenth of its age, since even a result may be corrected."""
        asked = {coil.id: coil.decision.request.time for coil in self.host.recent_coils() if coil.decision}
        self._poll_at = {coil_id: self._poll_at.get(coil_id, 0) for coil_id in asked}
        due = sorted((at, place, coil_id) for place, (coil_id, at) in enumerate(self._poll_at.items()))
        for at, _, coil_id in due[:COILS_A_ROUND]:
            if at > time.monotonic():
                break
            pause_s = min((time.time() - asked[coil_id]) / 10, LONGEST_POLL_S)
            self._poll_at[coil_id] = time.monotonic() + pause_s
            rows = await self._ask(coil_id, PATIENCE_S)
            if len(rows) > 1:
                self._complaints[coil_id] = [f"coil {coil_id} has more than one row"]
            elif rows:
                self._complaints[coil_id] = self.hand_in(coil_id, rows[0][2])
        # The alarm is about the newest coil with a row, so that one old slip does not keep it up.
        self._complaints = {
            coil_id: self._complaints[coil_id] for coil_id in asked if coil_id in self._complaints
        }
        self.report_data(next(reversed(self._complaints.values()), []))

    async def _poll_older_coil(self) -> None:
        """One in each round, so that a very late result is found and the database has little work."""
        coil_id = next(self._older, None)
        if coil_id is None:
            self._older = self._older_coils()
        elif len(rows := await self._ask(coil_id, PATIENCE_S)) == 1:
            self.hand_in(coil_id, rows[0][2])

    def _older_coils(self) -> Iterator[str]:
        """Those in the journal before the recent ones, newest first."""
        before = min((coil.request for coil in self.host.recent_coils() if coil.decision), default=0)
        for _ in range(OLDER_REQUESTS):
            entry = self.host.entry_before(before)
            if entry is None:
                return
            before = entry.id
            yield entry.decision.request.coil_id

    async def _read_list(self) -> None:
        """Of two rows for one coil, the later one's values count."""
        listed: dict[str, Cells] = {}
        for coil_id, _, cells in await self._ask(None, PATIENCE_S):
            listed.setdefault(coil_id, {}).update({name: v for name, v in cells.items() if v is not None})
        for coil_id, cells in listed.items():
            if cells != self._listed.get(coil_id):
                self.report_data(self.hand_in(coil_id, cells))
                await asyncio.sleep(0.001)  # a request goes first
        self._listed = listed
