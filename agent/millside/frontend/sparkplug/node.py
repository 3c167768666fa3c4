"""The agent as a Sparkplug edge node. It is online while the agent reports. Its one command is rebirth."""

import asyncio
import json
import logging
import time
import zlib
from contextlib import suppress
from typing import Any

from paho.mqtt.client import Client, MQTTMessage

from millside.config.links import Mqtt, Sparkplug
from millside.core.answer import message
from millside.errors import MillsideError
from millside.frontend.feed import Feed, Status, seconds
from millside.frontend.points import STATUS_POINTS, Point, answer_facts, answer_points, status_facts
from millside.frontend.sparkplug.payload import REBIRTH, asks_for_rebirth, encode, metric
from millside.journal.database import Journal, JournalError
from millside.mqtt.connection import BROKER_ERRORS, connected, make_client, until
from millside.system import clock
from millside.system.files import write_atomically

log = logging.getLogger(__name__)

FORMAT = 1
TICK_S = 1.0  # also the shortest time between two rebirths
BATCH = 20

Metrics = list[dict[str, Any]]


class EdgeNode:
    def __init__(self, broker: Mqtt, names: Sparkplug, feed: Feed) -> None:
        self.broker = broker
        self.feed = feed
        self.group, self.node = names.group, names.node or feed.line.line
        self.points = [point for point in answer_points(feed.line) if not point.length]
        self.news = feed.subscribe()
        # Not in the journal: a process of low priority must not hold its lock while a PLC waits.
        self.path = feed.line.state_dir / "sparkplug.json"
        self.bd_seq, self.mark = self._load()  # the mark is the journal id up to which the broker has all
        self.seq = 0
        self.rebirth_wanted = False
        self.told: dict[str, Any] = {}

    def _load(self) -> tuple[int, int]:
        with suppress(OSError, ValueError, LookupError, TypeError):
            saved = json.loads(self.path.read_bytes())
            if saved["format"] > FORMAT:
                raise MillsideError(
                    f"{self.path} has format {saved['format']}, from a later Millside than this one"
                )
            return int(saved["bd_seq"]), int(saved["mark"])
        with suppress(JournalError), Journal(self.feed.line.state_dir) as journal:
            return 0, journal.last_id()
        return 0, 0

    async def _save(self, bd_seq: int) -> None:
        text = json.dumps({"format": FORMAT, "bd_seq": bd_seq, "mark": self.mark})
        with suppress(OSError):  # on a full disk, the telemetry matters more than its bookkeeping
            await asyncio.to_thread(write_atomically, self.path, text.encode())

    def _topic(self, kind: str) -> str:
        return f"spBv1.0/{self.group}/{kind}/{self.node}"

    async def run(self) -> None:
        await self._save(self.bd_seq)
        complaint = ""
        while True:
            await self._wait()
            if self.feed.status is None:
                continue
            try:
                await self._connect()
                complaint = ""
            except BROKER_ERRORS as error:
                if complaint != (complaint := str(error)):
                    log.warning("Sparkplug is offline: %s: %s", self.broker.url, error)
                await asyncio.sleep(TICK_S)

    async def _wait(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(TICK_S):
                await self.news.wait()
        self.news.clear()

    async def _connect(self) -> None:
        """Ends by cutting the connection, so that the broker publishes the death."""
        client = make_client(self.broker, f"millside-sp{zlib.crc32(self._topic('').encode()):08x}")
        life = metric("bdSeq", "Int64", self.bd_seq, time.time())
        client.will_set(self._topic("NDEATH"), encode([life], None), qos=1)
        client.on_message = self._on_command
        async with connected(client, self.broker):
            self.bd_seq = (self.bd_seq + 1) % 256
            await self._save(self.bd_seq)
            client.subscribe(self._topic("NCMD"), qos=1)
            self.rebirth_wanted, born_at = True, -TICK_S
            while status := self.feed.status:
                if not client.is_connected():
                    raise MillsideError("the connection was lost")
                if self.rebirth_wanted and time.monotonic() - born_at >= TICK_S:
                    self.rebirth_wanted, born_at = False, time.monotonic()
                    self._birth(client, status, life)
                if not await self._report(client, status):
                    await self._wait()

    def _on_command(self, _client: Client, _data: None, command: MQTTMessage) -> None:
        """Runs on paho's thread, so it only raises a flag."""
        if not command.retain and asks_for_rebirth(bytes(command.payload)):
            self.rebirth_wanted = True

    def _birth(self, client: Client, status: Status, life: dict[str, Any]) -> None:
        self.seq, self.told = 0, {}
        metrics = [life, metric(REBIRTH, "Boolean", False, time.time())]
        self._publish(client, "NBIRTH", metrics + self._changes(status, units=True))

    def _changes(self, status: Status, units: bool = False) -> Metrics:
        """A new coil brings all its metrics, changed or not, so that a historian has each coil whole."""
        answer, now = self.feed.answer, time.time()
        facts = answer_facts(answer) if answer else {"valid": False, "time": now}
        new_coil = self.told.get("last", ()) != status["last"]
        self.told["last"], metrics = status["last"], []
        for points, source in ((self.points, facts), (STATUS_POINTS, status_facts(status))):
            for point in points:
                value, whole = point.find(source), new_coil and source is facts
                if whole or self.told.get(point.name, ()) != value:
                    self.told[point.name] = value
                    metrics.append(
                        _metric(point, value, facts["time"] if whole and not units else now, units)
                    )
        return metrics

    async def _report(self, client: Client, status: Status) -> bool:
        """Sends the coils that the broker has missed, then what has changed. True if there may be more."""
        last, seq = status["last"] or {}, self.seq
        live = last.get("id") if self.told["last"] != status["last"] else None
        missed, mark = self._missed(status, live)
        for answer in missed:
            facts = answer_facts(answer)
            past = [_metric(p, p.find(facts), facts["time"]) | {"is_historical": True} for p in self.points]
            self._publish(client, "NDATA", past)
        more = len(missed) == BATCH
        if not more and (changes := self._changes(status)):
            self._publish(client, "NDATA", changes)
        if self.seq != seq:
            await _round_trip(client, self._topic("DCMD"))
        if mark != self.mark:
            self.mark = mark
            await self._save(self.bd_seq)
        return more

    def _missed(self, status: Status, live: int | None) -> tuple[list[dict[str, Any]], int]:
        """Answers past the mark, but for the one that goes out live, and the mark once they are sent."""
        newest, mark, missed = (status["last"] or {}).get("id") or 0, self.mark, []
        if self.told.get("caught up") == newest:
            return [], mark
        with suppress(JournalError), Journal(self.feed.line.state_dir) as journal:
            mark = mark if mark <= journal.last_id() else 0  # the journal has begun anew
            for entry in list(journal.entries(after=mark, limit=BATCH)):
                if entry.id > newest and entry.decision.request.time >= seconds(status["started"]):
                    break  # still on its way to the PLC
                mark = entry.id
                if entry.id != live:
                    missed.append(
                        message(self.feed.line, entry.id, entry.decision, entry.delivery, clock.iso)
                    )
        if len(missed) < BATCH:
            self.told["caught up"] = newest
        return missed, mark

    def _publish(self, client: Client, kind: str, metrics: Metrics) -> None:
        client.publish(self._topic(kind), encode(metrics, self.seq))
        self.seq = (self.seq + 1) % 256


def _metric(point: Point, value: Any, at: float, with_unit: bool = False) -> dict[str, Any]:
    return metric(point.name.replace(".", "/"), point.kind, value, at, point.unit if with_unit else "")


async def _round_trip(client: Client, unused_topic: str) -> None:
    """Sparkplug's data is QoS 0. A broker answers in order, so its reply to this shows that it has it all."""
    replies: list[object] = []
    client.on_unsubscribe = lambda *reply: replies.append(reply)
    client.unsubscribe(unused_topic)
    await until(lambda: bool(replies), "the broker has stopped answering")
