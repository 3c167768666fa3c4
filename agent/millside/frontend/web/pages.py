"""Fills the templates from the status and the journal. Jinja escapes all text."""

import asyncio
import re
import time
import zlib
from datetime import date, datetime
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from millside.config.links import Web
from millside.core.answer import answer_of
from millside.core.faults import Fault
from millside.core.formatting import number_text
from millside.core.line import Line
from millside.core.status import Status
from millside.frontend.reports import AgentReports
from millside.frontend.web import drawing
from millside.journal.database import Entry, Journal, JournalError
from millside.journal.explain import explain
from millside.system import clock

CHARTED = 60
RECENT = 8
LISTED = 50


def time_text(moment: float | str) -> str:
    """The IPC's local time, with the date unless it is today's."""
    local = datetime.fromtimestamp(clock.seconds(moment) if isinstance(moment, str) else moment)
    return local.strftime("%H:%M:%S" if local.date() == date.today() else "%Y-%m-%d %H:%M")


def with_code(text: str) -> Markup:
    """The fault table puts commands between backticks."""
    return Markup(re.sub("`([^`]*)`", r"<code>\1</code>", str(escape(text))))


def coil_row(line: Line, entry: Entry) -> dict[str, Any]:
    """The answer as everyone else sees it, with what became of it."""
    answer = answer_of(line, entry.id, entry.decision, entry.delivery, entry.ack, clock.iso)
    row, fate = answer.model_dump(), answer.fate.label
    predicted, target = row["prediction"], None
    if predicted is not None and entry.decision.trim and entry.decision.prediction is not None:
        target = predicted - entry.decision.prediction
        predicted = row["crown_after"] if entry.applied else predicted
    measured = entry.outcome and entry.outcome.measured
    abnormal = row["source"] != "model" and bool(Fault.named(row["reason"]).health)
    return row | {
        "fate": fate,
        "abnormal": abnormal,
        "predicted": predicted,
        "measured": measured,
        "target": target,
    }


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
        self.templates.filters.update(
            time=time_text, seconds=clock.seconds, code=with_code, number=number_text
        )
        self.templates.globals.update(
            line=line, needs_login=settings.needs_login, fault=Fault.named, drawing=drawing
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
            rows, trouble = self._rows(newest_first=True, limit=CHARTED), ""
        except JournalError as error:
            rows, trouble = [], str(error)
        answer = rows[0] if rows else None
        if status and (last := status.last) and last.id is None:  # the journal could not take it
            answer = last.model_dump() | {"fate": "Own preset"}
        return self._render(
            "overview",
            status=status,
            silent_since=silent_since,
            answer=answer,
            rows=rows[:RECENT],
            chart=drawing.chart(rows[::-1]),
            trouble=trouble,
        )

    def _rows(self, **filters: Any) -> list[dict[str, Any]]:
        with Journal(self.line.state_dir) as journal:
            return [coil_row(self.line, entry) for entry in journal.entries(**filters)]

    def coils(self, coil_id: str, before: int | None) -> str:
        rows = self._rows(coil_id=coil_id or None, before=before, newest_first=True, limit=LISTED + 1)
        older = rows[LISTED - 1]["id"] if len(rows) > LISTED else None
        return self._render("coils", rows=rows[:LISTED], coil_id=coil_id, older=older, now=time.time())

    def coil(self, number: int) -> tuple[bool, str]:
        with Journal(self.line.state_dir) as journal:
            entry = next(
                (e for e in list(journal.entries(after=number - 1, limit=1)) if e.id == number), None
            )
        if entry is None:
            return False, self._render("coils", rows=[], coil_id="", older=None, now=time.time())
        parts = explain(self.line, entry, self.reports.line_hash)
        return True, self._render("coil", answer=coil_row(self.line, entry), parts=parts)

    def login(self, complaint: str) -> str:
        return self._render("login", complaint=complaint)
