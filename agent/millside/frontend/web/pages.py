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
from millside.core.answer import message
from millside.core.faults import Fault
from millside.core.formatting import number_text
from millside.core.line import Line
from millside.frontend.feed import Feed, Status, seconds
from millside.frontend.web import drawing
from millside.journal.database import Entry, Journal, JournalError
from millside.journal.explain import explain
from millside.system import clock

CHARTED = 60
RECENT = 8
LISTED = 50


def time_text(moment: float | str) -> str:
    """The IPC's local time, with the date unless it is today's."""
    local = datetime.fromtimestamp(seconds(moment) if isinstance(moment, str) else moment)
    return local.strftime("%H:%M:%S" if local.date() == date.today() else "%Y-%m-%d %H:%M")


def with_code(text: str) -> Markup:
    """The fault table puts commands between backticks."""
    return Markup(re.sub("`([^`]*)`", r"<code>\1</code>", str(escape(text))))


def set_aside(status: Status) -> str:
    """The health of the alarm that keeps the line on the formula. A line with no model at all has none."""
    causes = (a["health"] for a in status["alarms"] if Fault.named(a["reason"]).consequence == "formula")
    return next(causes, "") if status["source"] == "formula" else ""


def verdict(status: Status) -> tuple[str, str]:
    """The headline, and what it means for the line."""
    shadow, source, last = status["mode"] == "shadow", status["source"], status["last"]
    if source == "none":
        return "Giving no setpoints", "The line runs on the PLC's own presets."
    if last and last["source"] == "none" and Fault.named(last["reason"]).health:
        return (
            "No setpoint for the last coil",
            "That coil runs on the PLC's own preset. The next is tried afresh.",
        )
    headline, meaning = "Working", f"Each coil gets its setpoint from the {source}."
    if set_aside(status):
        headline, meaning = "Running on the formula", "The model is set aside. The line still gets setpoints."
    elif status["alarms"]:
        headline, meaning = "Working, with an alarm", "The line still gets setpoints. See below what to do."
    return headline, "Shadow mode: setpoints are only recorded. The PLC gets none." if shadow else meaning


def coil_row(line: Line, entry: Entry) -> dict[str, Any]:
    """The answer as everyone else sees it, with what became of it."""
    row = message(line, entry.id, entry.decision, entry.delivery, clock.iso)
    fate = "Sent"
    if row["source"] == "none":
        fate = "Own preset"
    elif row["mode"] == "shadow":
        fate = "Not sent"
    elif entry.ack:
        fate = "Applied" if entry.applied else "Refused"
    elif entry.delivery is None:
        fate = "Unknown"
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
    def __init__(self, feed: Feed, settings: Web) -> None:
        self.feed = feed
        self.line = line = feed.line
        self.templates = Environment(
            loader=PackageLoader("millside.frontend.web"),
            autoescape=True,
            undefined=StrictUndefined,
            auto_reload=False,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self.templates.filters.update(time=time_text, seconds=seconds, code=with_code, number=number_text)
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
            status, silent_since = self.feed.heard, None if self.feed.status else self.feed.heard_at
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
        if status and (last := status["last"]) and last["id"] is None:  # the journal could not take it
            answer = last | {"fate": "Own preset"}
        return self._render(
            "overview",
            status=status,
            silent_since=silent_since,
            verdict=status and verdict(status),
            set_aside=status and set_aside(status),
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
        parts = explain(self.line, entry, self.feed.line_hash)
        return True, self._render("coil", answer=coil_row(self.line, entry), parts=parts)

    def login(self, complaint: str) -> str:
        return self._render("login", complaint=complaint)
