"""The feeds' part of `doctor` and `tags check`. It reads as the agent would, and takes no message from it."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from paho.mqtt.client import MQTTMessage

from millside.commissioning.check_tags import TagCheck, judge_values
from millside.core.coil_ids import match_id
from millside.core.diagnosis import Diagnosis
from millside.core.faults import Fault
from millside.core.line import Line
from millside.core.model_card import Card
from millside.errors import MillsideError
from millside.feeds.database import CoilQuery, only_row
from millside.feeds.inbox import inbox_of
from millside.feeds.messages import topic_of
from millside.feeds.payloads import rows_in
from millside.feeds.retests import RowReader, by_coil
from millside.feeds.source import NoCoilData
from millside.feeds.values import Cells, raw_input
from millside.journal.database import FILE, Journal
from millside.journal.intake import left_out_counts
from millside.journal.queries import last_coil_id
from millside.mqtt.connection import BROKER_ERRORS, connected

RETAINED_S = 0.3  # the wait for a broker's retained messages


@dataclass
class FeedSample:
    """What one look at a feed showed."""

    about: str = ""
    failure: str = ""
    warnings: list[str] = field(default_factory=list)
    inputs: Cells | None = None


async def sample(line: Line, name: str, coil_id: str | None) -> FeedSample:
    found, settings = FeedSample(), line.feeds[name]
    try:
        if settings.sql:
            await _ask_database(line, name, coil_id, found)
        else:
            await _ask_broker(line, name, coil_id, found)
    except NoCoilData as lack:
        if coil_id and settings.inputs:
            found.warnings.append(f"it has {lack} for coil {coil_id}")
    except BROKER_ERRORS as error:
        found.failure = str(error)
    return found


async def _ask_database(line: Line, name: str, coil_id: str | None, found: FeedSample) -> None:
    settings = line.feeds[name]
    query, reader = CoilQuery(settings), RowReader(line, name, settings.results, settings.rows)
    coil_id = coil_id if settings.asks_by_coil else None
    await query.ask(None)  # this one has to connect first
    began = time.perf_counter()
    rows = reader.choose(await query.ask(coil_id))
    took_ms = 1000 * (time.perf_counter() - began)
    found.about = f"the query gives every column, in {took_ms:.0f} ms"
    if settings.inputs and took_ms > settings.timeout_ms / 2:
        found.warnings.append(f"a request waits only {settings.timeout_ms:g} ms: index the coil id's column")
    for written, own in list(by_coil(rows).items())[-10:]:
        found.warnings += [f"coil {written}: {flaw}" for part in reader.parts(own) for flaw in part.flaws]
    if settings.inputs:
        found.inputs = only_row(rows).inputs


async def _ask_broker(line: Line, name: str, coil_id: str | None, found: FeedSample) -> None:
    settings, inbox = line.feeds[name], inbox_of(line, name)
    assert line.mqtt
    offered: dict[str, Cells] = {}

    def receive(message: MQTTMessage) -> None:
        try:
            rows = rows_in(settings, bytes(message.payload))
            offered.update({row.coil_id: row.inputs for row in rows})
        except MillsideError as error:
            found.warnings = [str(error)]

    async with connected(line.mqtt, "dr-feed", subscriptions={topic_of(settings): receive}):
        await asyncio.sleep(RETAINED_S)
    found.about = f"the broker accepts the subscription to {settings.mqtt}"
    if coil_id and inbox.path.exists():
        with inbox.opened():
            offered |= {written: row.inputs for written, row in inbox.waiting(coil_id).items()}
    found.inputs = offered.get(match_id(coil_id or "", offered) or "") or None
    if not found.inputs:
        raise NoCoilData("no message")


async def feeds(line: Line) -> AsyncIterator[Diagnosis]:
    coil_id = last_coil_id(line) if line.feeds else None
    for name in line.feeds:
        found = await sample(line, name, coil_id)
        advice = f"Compare feeds.{name} in the line file with its source."
        if found.failure:
            yield Diagnosis("fail", f"{name}: {found.failure}", advice)
            continue
        yield Diagnosis("ok", f"{name}: {found.about}")
        for warning in found.warnings:
            yield Diagnosis("warn", f"{name}: {warning}", advice)
    if (line.state_dir / FILE).exists():
        with Journal(line.state_dir) as journal:
            for count in left_out_counts(journal):
                yield Diagnosis("warn", f"Left out in the last week: {count}", Fault.FEED_DATA.action)


async def feed_rows(line: Line, card: Card | None, coil_id: str | None) -> list[TagCheck]:
    """A row for each feed, and one for each of its inputs, with the value for this coil."""
    rows = []
    for name, settings in line.feeds.items():
        found, kind = await sample(line, name, coil_id), "SQL" if settings.sql else "MQTT"
        row = TagCheck(f"feeds.{name}", name, kind, "read", "Bad" if found.failure else "Good", None)
        if found.failure or found.warnings:
            row.level = "fail" if found.failure else "warn"
            row.note = found.failure or "; ".join(found.warnings)
        rows.append(row)
        if found.inputs is None:
            continue
        section, wanted = f"feeds.{name}.inputs", settings.inputs
        values = {key: raw_input(rules, found.inputs.get(key)) for key, rules in wanted.items()}
        own = [
            TagCheck(f"{section}.{key}", wanted[key].column or key, kind, "read", "Good", None)
            for key in wanted
        ]
        judge_values(wanted, (values, {}), section, {row.key: row for row in own}, line, card, filled=True)
        rows += own
    return rows
