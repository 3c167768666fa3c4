"""Fills the templates from the status and the journal. Jinja escapes all text."""

import asyncio
import re
import time
import zlib
from dataclasses import replace
from datetime import date, datetime
from functools import partial
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from millside.config.links import Web
from millside.core.account import Fate, gap_text
from millside.core.faults import Fault
from millside.core.formatting import number_text, setpoint_text
from millside.core.status import Status
from millside.core.trust import SHIFT_ALARMS
from millside.frontend.reports import AgentReports
from millside.frontend.web import drawing, effects
from millside.frontend.web.rows import CoilRow, coil_row, plotted
from millside.journal.database import Entry, Journal, JournalError
from millside.journal.explain import explain
from millside.journal.listing import LAST_ID, Listing, MissedCoils, Search, list_coils, why_not_found
from millside.system import clock

CHARTED = 60
RECENT = 5
LISTED = 50


def _local(moment: float | str) -> datetime:
    return datetime.fromtimestamp(clock.seconds(moment) if isinstance(moment, str) else moment)


def time_text(moment: float | str) -> str:
    """The IPC's local time, with the date unless it is today's."""
    local = _local(moment)
    return local.strftime("%H:%M:%S" if local.date() == date.today() else "%Y-%m-%d %H:%M")


def short_time(moment: float | str) -> str:
    """Five characters, for narrow places: the time within the last day, and the date before that."""
    local = _local(moment)
    return local.strftime("%H:%M" if time.time() - local.timestamp() < 86400 else "%m-%d")


def query_of(search: Search, **changes: Any) -> str:
    search = replace(search, **changes)
    fields = {"id": search.text, "only": search.only, "before": search.before, "after": search.after}
    usual = {"id": "", "only": "all", "before": LAST_ID, "after": None}
    return urlencode({name: value for name, value in fields.items() if value != usual[name]})


def with_code(text: str) -> Markup:
    """The fault table puts commands between backticks."""
    return Markup(re.sub("`([^`]*)`", r"<code>\1</code>", str(escape(text))))


class Pages:
    def __init__(self, reports: AgentReports, settings: Web) -> None:
        self.reports = reports
        self.line = line = reports.line
        self.templates = Environment(
            loader=PackageLoader("millside.frontend.web"),
            autoescape=True,
            undefined=StrictUndefined,
            auto_reload=False,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        filters, names = self.templates.filters, self.templates.globals
        filters.update(time=time_text, short_time=short_time, seconds=clock.seconds)
        filters.update(code=with_code, number=number_text, figures=partial(setpoint_text, unit=""))
        names.update(line=line, law=line.law, outputs=line.law.outputs(), needs_login=settings.needs_login)
        names.update(Fault=Fault, Fate=Fate, gap_text=gap_text, query_of=query_of, LAST_ID=LAST_ID)
        names.update(
            SHIFT_ALARMS=SHIFT_ALARMS, drawing=drawing, effects=effects, plotted=partial(plotted, line)
        )
        self._drawn_from: object = None
        self._overview = "", ""
        self._drawing = asyncio.Lock()

    def _render(self, name: str, **values: Any) -> str:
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
        try:
            with Journal(self.line.state_dir, wait_s=0) as journal:
                return journal.last_id()
        except JournalError:
            return None

    def _draw_overview(self, status: Status | None, silent_since: float | None) -> str:
        try:
            with Journal(self.line.state_dir) as journal:
                items, trouble = self._rows(list_coils(self.line, journal, Search(), CHARTED)), ""
        except JournalError as error:
            items, trouble = [], str(error)
        rows = [item for item in items if isinstance(item, CoilRow)]
        latest = rows[0] if rows else None
        if status and status.last and status.last.id is None:  # the journal could not take it
            latest = CoilRow(status.last)
        rows = [
            replace(row, measured=None, quality=None) if row.impossible else row for row in reversed(rows)
        ]
        values = [plotted(self.line, row, value) for row in rows for value in (row.predicted, row.measured)]
        qualities = [row.quality for row in rows]
        quality_chart = None
        if self.line.law.quality and any(value is not None for value in qualities):
            quality_chart = drawing.chart(len(rows), [*qualities, *self.line.law.quality.good])
        return self._render(
            "overview",
            status=status,
            silent_since=silent_since,
            latest=latest,
            recent=items[:RECENT],
            rows=rows,
            chart=drawing.chart(len(rows), values),
            quality_chart=quality_chart,
            trouble=trouble,
        )

    def _rows(self, listing: Listing) -> list[CoilRow | MissedCoils]:
        return [coil_row(self.line, item) if isinstance(item, Entry) else item for item in listing.items]

    def coils(self, search: Search, until: float | None = None) -> str:
        """With `until`, the list begins at that time."""
        with Journal(self.line.state_dir) as journal:
            if until is not None:
                later = list(journal.entries(since=until, limit=1))
                search = replace(search, before=later[0].id if later else LAST_ID, after=None)
            listing = list_coils(self.line, journal, search, LISTED)
            hints = why_not_found(journal) if search.text and not listing.items else []
            if search.before == LAST_ID and search.after is None:  # so that a way back leads to these coils
                search = replace(search, before=journal.last_id() + 1)
        rows, now = self._rows(listing), time.time()
        at = "" if until is None else _local(until - 1).isoformat(timespec="minutes")
        return self._render("coils", rows=rows, listing=listing, search=search, hints=hints, now=now, at=at)

    def coil(self, number: int, search: Search) -> str | None:
        """`search` is the list that led here."""
        with Journal(self.line.state_dir) as journal:
            entry = journal.entry(number)
            if entry is None:
                return None
            parts = explain(self.line, journal, entry, self.reports.line_hash)
        return self._render("coil", row=coil_row(self.line, entry), parts=parts, search=search)

    def login(self, complaint: str) -> str:
        return self._render("login", complaint=complaint)
