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
from millside.core.coil_ids import match_id
from millside.core.line import Line
from millside.errors import MillsideError
from millside.feeds.retests import IN_VAIN, by_coil
from millside.feeds.source import ONLY_EARLIER, FeedHost, FeedSource, NoCoilData
from millside.feeds.values import Cells, Row, column_named, columns_for, read_row
from millside.journal.intake import BATCH, FeedBatch, LeftOut
from millside.journal.reader import JournalError
from millside.system.files import read_secret
from millside.system.sql import PATIENCE_S, Database

MAX_QUERIES = 4  # that have run for less than `PATIENCE_S`, and have not returned
MAX_HUNG = 200  # that never return. A login to Oracle has no time limit
MAX_LISTED, MAX_FOR_A_COIL = 20_000, 100  # rows
COILS_A_ROUND = 50
OLDER_REQUESTS = 20_000  # before the recent coils, whose results are still asked for
CHECK_S = 10  # between two queries that only show whether the database still answers
LONGEST_POLL_S = 900


class CoilQuery:
    def __init__(self, settings: FeedSettings) -> None:
        self.settings = settings
        self._database: Database | None = None
        self._running: dict[Future[list[Row]], float] = {}  # with the time at which each began

    def prepare(self) -> Database:
        """Imports the driver, and connects to nothing."""
        if (database := self._database) is None:
            settings, folder = self.settings, os.environ.get("CREDENTIALS_DIRECTORY")
            has_password = settings.password_file or (folder and Path(folder, "sql-password").exists())
            password = read_secret(settings.password_file, "sql-password") if has_password else ""
            database = self._database = Database(settings.sql or "", Path(), password or None, MAX_LISTED + 1)
        return database

    @property
    def waiting(self) -> int:
        """The queries that may still return."""
        self._running = {answer: began for answer, began in self._running.items() if not answer.done()}
        return sum(began > time.monotonic() - PATIENCE_S for began in self._running.values())

    async def ask(self, coil_id: str | None, timeout_s: float = PATIENCE_S) -> list[Row]:
        if self.waiting >= MAX_QUERIES or len(self._running) >= MAX_HUNG:
            raise MillsideError("the database does not answer in time")
        answer: Future[list[Row]] = Future()
        answer.set_running_or_notify_cancel()
        self._running[answer] = time.monotonic()
        threading.Thread(target=self._work, args=(coil_id, answer), daemon=True).start()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(answer), timeout_s)
        except TimeoutError:
            if timeout_s >= PATIENCE_S:
                self._database = None  # its other links may hang too
            raise MillsideError("the database does not answer in time") from None

    def _work(self, coil_id: str | None, answer: Future[list[Row]]) -> None:
        try:
            answer.set_result(self._rows_of(coil_id) if coil_id else self._select(None))
        except (MillsideError, OSError) as error:
            failed, self._database = self._database, None  # so that a new password is read
            answer.set_exception(MillsideError(str(error)))
            if failed:
                failed.close()

    def _rows_of(self, coil_id: str) -> list[Row]:
        """The database may be stricter about ids than our rule, or looser."""
        rows: list[Row] = []
        spellings = coil_id, coil_id.lstrip("0") or "0", coil_id.upper(), coil_id.lower()
        for spelling in dict.fromkeys(spellings):
            try:
                rows += self._select(spelling)
            except MillsideError as error:  # one that quotes the id says that its column holds only numbers
                if f"'{spelling}'" not in str(error).replace('"', "'"):
                    raise
            if any(row.coil_id == coil_id or row.coil_id != spelling for row in rows):
                break  # it is found, or the database is loose and would give the same rows again
        coils = by_coil(rows)
        return coils.get(match_id(coil_id, coils) or "", [])

    def _select(self, coil_id: str | None) -> list[Row]:
        settings = self.settings
        limit = MAX_FOR_A_COIL if settings.asks_by_coil else MAX_LISTED
        with self.prepare().select(settings.query or "", {"coil_id": coil_id}) as (names, found):
            self._check_columns(tuple(names))
            rows = [
                read_row(settings, dict(zip(names, row, strict=True))) for row in islice(found, limit + 1)
            ]
            if len(rows) > limit:
                cure = "choose the coil's own" if settings.asks_by_coil else "ask for the last days only"
                raise MillsideError(f"the query gives more than {limit:,} rows: {cure}")
        for row in rows:
            row.coil_id = row.coil_id or coil_id or ""
        return rows

    def _check_columns(self, names: tuple[str, ...]) -> None:
        settings = self.settings
        wanted = settings.inputs | settings.results
        found = columns_for(wanted, names)
        missing = [rules.column or name for name, rules in wanted.items() if name not in found]
        needed = filter(None, [settings.time, None if settings.asks_by_coil else settings.coil_id])
        missing += [column for column in needed if not column_named((column,), names)]
        if missing:
            raise MillsideError(f"the query gives no {', '.join(missing)}, only {', '.join(names)}")
        if twice := [column for column in found.values() if names.count(column) > 1]:
            raise MillsideError(f"the query gives two columns named {twice[0]}")


def only_row(rows: list[Row]) -> Row:
    """A join with several tests repeats the coil's inputs."""
    if not rows or any(row.inputs != rows[0].inputs for row in rows):
        raise NoCoilData("more than one row" if rows else "no row")
    return rows[0]


class DatabaseFeed(FeedSource):
    def __init__(self, name: str, line: Line, host: FeedHost) -> None:
        super().__init__(name, line, host)
        self.query = CoilQuery(self.settings)
        with suppress(MillsideError, OSError):  # `run` raises the alarm
            self.query.prepare()
        self._latest: str | None = None  # the coil id of the last request
        self._down = self._has_rows = False
        self._check_at = 0.0
        self._poll_at: dict[str, float] = {}
        self._older = self._older_coils()
        self._listed: dict[str, list[Row]] = {}

    async def inputs(self, coil_id: str) -> Cells:
        self._latest = coil_id
        rows = await self._ask(coil_id, self.timeout_s)
        row = only_row([row for row in rows if self.means(row.coil_id, coil_id)])
        if self.is_an_earlier_coils(row, coil_id):
            raise NoCoilData(ONLY_EARLIER)
        return row.inputs

    async def _ask(self, coil_id: str | None, timeout_s: float = PATIENCE_S) -> list[Row]:
        try:
            rows = self.reader.choose(await self.query.ask(coil_id, timeout_s))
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
            await asyncio.sleep(min(pause_s, CHECK_S) if self._down else pause_s)
            while self._down and self.query.waiting:  # a slow database gets no more work
                await asyncio.sleep(0.1)

    async def _round(self) -> None:
        if not self.settings.asks_by_coil:
            await self._read_list()
            return
        if self._down or time.monotonic() > self._check_at:
            # It counts as back only once it is quick enough for a request.
            await self._ask(self._latest, self.timeout_s if self._down and self._latest else PATIENCE_S)
        if self.settings.result:
            if len(self._poll_at) >= IN_VAIN and not self._has_rows:
                example = f"coil {self._latest or next(reversed(self._poll_at))}"
                note = LeftOut("the query has found no row for any coil", example, time.strftime("%F"))
                self.host.take(FeedBatch(self.name, left_out=[note]))
            for coil_id in [*self._due_coils(), *filter(None, [next(self._older)])]:
                if rows := await self._ask(coil_id):
                    self._has_rows = True
                    self._hand_in([rows])

    def _due_coils(self) -> list[str]:
        """A coil is asked about again after a tenth of its age, since even a result may be corrected."""
        asked = {coil.id: coil.decision.request.time for coil in self.host.recent().coils if coil.decision}
        self._poll_at = {coil_id: self._poll_at.get(coil_id, 0) for coil_id in asked}
        now = time.monotonic()
        due = [coil_id for coil_id, at in self._poll_at.items() if at <= now]
        due.sort(key=self._poll_at.__getitem__)
        for coil_id in due[:COILS_A_ROUND]:
            self._poll_at[coil_id] = now + min((time.time() - asked[coil_id]) / 10, LONGEST_POLL_S)
        return due[:COILS_A_ROUND]

    def _older_coils(self) -> Iterator[str | None]:
        """Round and round the coils before the recent ones, so that a very late result is found too."""
        while True:
            before = min((coil.request for coil in self.host.recent().coils if coil.decision), default=0)
            with suppress(JournalError):
                for number in self.host.journal().find_decisions(None, 0, before, OLDER_REQUESTS, True):
                    entry = self.host.journal().entry(number)
                    yield entry.decision.request.coil_id if entry else None
            yield None

    async def _read_list(self) -> None:
        listed = by_coil(await self._ask(None), self.host.journal())
        if left_out := self.reader.left_out():
            self.host.take(FeedBatch(self.name, left_out=left_out))
        changed = [rows for coil_id, rows in listed.items() if rows != self._listed.get(coil_id)]
        for start in range(0, len(changed), BATCH):
            self._hand_in(changed[start : start + BATCH])
            await asyncio.sleep(0.001)  # a request goes first
        self._listed = listed

    def _hand_in(self, coils: list[list[Row]]) -> None:
        self.host.take(FeedBatch(self.name, [part for rows in coils for part in self.reader.parts(rows)]))
