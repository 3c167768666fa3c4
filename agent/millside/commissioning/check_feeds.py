"""The feeds' part of `doctor` and `tags check`. It reads as the agent would, and takes no message from it."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from paho.mqtt.client import MQTTMessage

from millside.commissioning.check_tags import TagCheck, judge_values
from millside.commissioning.diagnosis import Diagnosis
from millside.core.line import Line
from millside.core.model_card import Card
from millside.errors import MillsideError
from millside.feeds.database import PATIENCE_S, CoilQuery, only_row
from millside.feeds.messages import CoilMessage, inbox_of
from millside.feeds.source import NoCoilData
from millside.feeds.values import Cells, raw_input, result_part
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
    query = CoilQuery(settings)
    await query.ask(coil_id, PATIENCE_S)  # this one has to connect first
    began = time.perf_counter()
    rows = await query.ask(coil_id, PATIENCE_S)
    took_ms = 1000 * (time.perf_counter() - began)
    found.about = f"the query gives every column, in {took_ms:.0f} ms"
    if settings.inputs and took_ms > settings.timeout_ms / 2:
        found.warnings.append(f"a request waits only {settings.timeout_ms:g} ms: index the coil id's column")
    for listed_id, _, cells in rows[-10:]:
        found.warnings += result_part(listed_id or coil_id or "", name, settings.results, cells)[1]
    if settings.inputs:
        found.inputs = only_row(rows)


async def _ask_broker(line: Line, name: str, coil_id: str | None, found: FeedSample) -> None:
    settings, inbox = line.feeds[name], inbox_of(line, name)
    assert line.mqtt and settings.mqtt

    def receive(message: MQTTMessage) -> None:
        try:
            read = CoilMessage.read(settings, message)
        except MillsideError as error:
            found.warnings = [str(error)]
            return
        if read.coil_id == coil_id:
            found.inputs = read.inputs

    async with connected(line.mqtt, "dr-feed", subscriptions={settings.mqtt: receive}):
        await asyncio.sleep(RETAINED_S)
    found.about = f"the broker accepts the subscription to {settings.mqtt}"
    if coil_id and inbox.path.exists():
        found.inputs = inbox.get(coil_id) or found.inputs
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
