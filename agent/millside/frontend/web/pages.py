"""Fills the templates from the status and the journal."""

import asyncio
import logging
import math
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import Any
from urllib.parse import urlencode

from millside.config.links import Web
from millside.core.account import gap_text
from millside.core.status import Status
from millside.core.trust import SHIFT_ALARMS
from millside.core.verdict import verdict_of
from millside.errors import MillsideError
from millside.frontend.reports import AgentReports
from millside.frontend.web import effects
from millside.frontend.web.rendering import environment
from millside.frontend.web.results import shown
from millside.frontend.web.rows import CoilRow, coil_row
from millside.journal.database import FILE, Entry, Journal, JournalError
from millside.journal.explain import explain
from millside.journal.queries import judged_between
from millside.review.figures import NoCoils, Review
from millside.review.ledger import Ledger
from millside.review.listing import LAST_ID, Listing, MissedCoils, Search, list_coils, why_not_found
from millside.system import clock

log = logging.getLogger(__name__)

CHARTED = 60
RECENT = 5
LISTED = 50
LEDGER_EVERY_S = 600
COMMIT_S = 5  # by then, what was written to the journal can be read


def query_of(search: Search, **changes: Any) -> str:
    fields, usual = vars(replace(search, **changes)), vars(Search())
    return urlencode(
        {name.replace("text", "id"): value for name, value in fields.items() if value != usual[name]}
    )


def moment(text: str) -> float:
    try:
        return clock.seconds(text)
    except (ValueError, OverflowError):
        raise MillsideError(f"{text!r} is not a time such as 2027-01-31T06:00") from None


class Pages:
    def __init__(self, reports: AgentReports, settings: Web) -> None:
        self.reports = reports
        self.line = line = reports.line
        self.templates = environment()
        names = self.templates.globals
        names.update(line=line, law=line.law, outputs=line.law.outputs(), web=settings, effects=effects)
        names.update(gap_text=gap_text, query_of=query_of, SHIFT_ALARMS=SHIFT_ALARMS)
        self._drawn_from: object = None
        self._overview = "", ""
        self._last_id, self._quiet_since = 0, 0.0
        self._drawing = asyncio.Lock()

    async def keep_the_ledger(self) -> None:
        """So that the results open at once. It goes block by block, as a thread cannot be stopped."""
        while True:
            try:
                with Journal(self.line.state_dir) as journal:
                    ledger = Ledger(self.line, journal)
                    for number in ledger.blocks[:-1]:
                        await asyncio.to_thread(list, ledger.read([number]))
                    ledger.tidy()
            except Exception as error:  # this must never take the fallback switch down with it
                log.warning("The results could not be prepared: %r", error)
            await asyncio.sleep(LEDGER_EVERY_S)

    def render(self, name: str, **values: Any) -> str:
        return self.templates.get_template(f"{name}.html").render(values)

    async def overview(self) -> tuple[str, str]:
        """Its version, and the page. However many browsers ask, it is drawn once for each change."""
        async with self._drawing:
            status, silent_since = self.reports.heard, None if self.reports.status else self.reports.heard_at
            sources = status, silent_since, date.today(), self._journal_stamp()
            if sources != self._drawn_from:
                page = await asyncio.to_thread(self._draw_overview, status, silent_since)
                self._drawn_from, self._overview = sources, (f"{zlib.crc32(page.encode()):x}", page)
            return self._overview

    def _journal_stamp(self) -> int | None:
        """Its last id. A browser asks every second, so a journal that has been quiet is not opened again."""
        try:
            written = (self.line.state_dir / f"{FILE}-wal").stat().st_mtime
            if written != self._quiet_since:
                with Journal(self.line.state_dir, wait_s=0) as journal:
                    self._last_id = journal.last_id()
                if time.time() > written + COMMIT_S:
                    self._quiet_since = written
        except (JournalError, OSError):
            return None
        return self._last_id

    def _draw_overview(self, status: Status | None, silent_since: float | None) -> str:
        try:
            with Journal(self.line.state_dir) as journal:
                listing = list_coils(self.line, journal, Search(), CHARTED)
                first = listing.items[-1].id if listing.items else LAST_ID
                judged = judged_between(self.line, journal, first, LAST_ID)
                verdicts = {entry.id: verdict_of(self.line, coil) for entry, coil, _ in judged}
                items, trouble = self._rows(listing, verdicts), ""
        except JournalError as error:
            items, trouble = [], str(error)
        rows = [item for item in reversed(items) if isinstance(item, CoilRow)]
        latest = rows[-1] if rows else None
        if status and status.last and status.last.id is None:  # the journal could not take it
            latest = CoilRow(status.last)
        values = {"latest": latest, "recent": items[:RECENT], "rows": rows, "trouble": trouble}
        return self.render("overview", status=status, silent_since=silent_since, **values)

    def _rows(self, listing: Listing, verdicts: Mapping[int, str]) -> list[CoilRow | MissedCoils]:
        return [
            coil_row(self.line, item, verdicts.get(item.id, "")) if isinstance(item, Entry) else item
            for item in listing.items
        ]

    def coils(self, search: Search) -> str:
        with Journal(self.line.state_dir) as journal:
            if search.before == LAST_ID:  # so that a way back leads to these coils
                later = list(journal.entries(since=moment(search.at) + 60, limit=1)) if search.at else []
                search = replace(search, before=later[0].id if later else journal.last_id() + 1)
            listing = list_coils(self.line, journal, search, LISTED)
            verdicts = Ledger(self.line, journal).verdicts({item.id for item in listing.items})
            unfound = search.text and not listing.items
            elsewhere = unfound and list_coils(self.line, journal, Search(search.text), 1).items
            hints = why_not_found(journal, search.text) if unfound and not elsewhere else []
        values = {"rows": self._rows(listing, verdicts), "elsewhere": elsewhere, "hints": hints}
        return self.render("coils", listing=listing, search=search, now=time.time(), **values)

    def coil(self, number: int, search: Search) -> str | None:
        """`search` is the list that led here."""
        with Journal(self.line.state_dir) as journal:
            entry = journal.entry(number)
            if entry is None:
                return None
            parts = explain(self.line, journal, entry, self.reports.line_hash)
        return self.render("coil", row=coil_row(self.line, entry), parts=parts, search=search)

    def results(self, query: Mapping[str, str]) -> str:
        since, until, by = (query.get(name, "") for name in ("since", "until", "by"))
        if by and by not in self.line.inputs:
            raise MillsideError(f"the line has no input {by!r}")
        period, values = (moment(since) if since else 0, moment(until) if until else math.inf), {}
        with suppress(NoCoils), Journal(self.line.state_dir) as journal:
            values = shown(Review(self.line, journal, period, by))
        return self.render("results", since=since, until=until, by=by, **values)
