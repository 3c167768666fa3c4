"""A feed from an MQTT topic. The broker keeps each message until it is stored here, and acknowledged."""

import asyncio
import re
import secrets
import time
from collections import deque
from contextlib import suppress
from dataclasses import replace

from paho.mqtt.client import MQTTMessage

from millside.config.feeds import FeedSettings
from millside.core.coil_ids import match_id
from millside.core.line import Line
from millside.errors import MillsideError
from millside.feeds.inbox import inbox_of
from millside.feeds.payloads import MAX_BYTES, rows_in
from millside.feeds.retests import by_coil
from millside.feeds.source import ONLY_EARLIER, FeedHost, FeedSource, NoCoilData
from millside.feeds.values import Cells
from millside.journal.intake import BATCH, LOST, UNREADABLE, FeedBatch, LeftOut
from millside.mqtt.connection import BROKER_ERRORS, KEEP_ALIVE_S, MAX_UNREAD, BrokerConnection, connected
from millside.system.files import write_atomically

RETRY_S, LONG_AGO = 2, 1.0
IN_FLIGHT = 100  # at most so many that a broker had sent as we left come on top of its queue


def topic_of(settings: FeedSettings) -> str:
    if not settings.mqtt or settings.mqtt.startswith(("$share/", "$queue/")):
        raise MillsideError("a shared subscription would give some messages to others: name the plain topic")
    return settings.mqtt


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
        self._failure: str | None = "the broker is not yet connected"
        self._unread: deque[MQTTMessage] = deque()
        self._wake = asyncio.Event()  # a message has come, or a request wants to be sure that none has
        self._asked_at = 0.0  # when the broker was last asked for more
        self._away_since: float | None = None  # until all that the broker has kept meanwhile is read
        self._whole_at = 0.0  # all that the broker had at this time is stored

    async def inputs(self, coil_id: str) -> Cells:
        """A message that is sent together with the request may come just after it."""
        asked, cells, lack = time.monotonic(), None, "unread messages that may be"
        self._wake.set()
        while time.monotonic() < asked + self.timeout_s:
            await asyncio.sleep(0.001)
            if self._whole_at < asked:
                continue
            with self.inbox.opened():
                waiting = self.inbox.waiting(coil_id)
            row = waiting.get(match_id(coil_id, waiting) or "")
            if not row or not self.means(row.coil_id, coil_id):
                cells, lack = None, "no message"
            elif self.is_an_earlier_coils(row, coil_id):
                cells, lack = None, ONLY_EARLIER
            elif (cells := row.inputs).keys() >= self.settings.inputs.keys():
                break
        if cells is None:
            raise MillsideError(self._failure) if self._failure else NoCoilData(lack)
        return cells

    async def run(self) -> None:
        assert self.line.mqtt
        while True:
            try:
                role = f"feed-{self.name}-{_session_mark(self.line)}"
                topics = {topic_of(self.settings): self._receive}
                async with connected(self.line.mqtt, role, subscriptions=topics, keep_session=True) as broker:
                    await self._read(broker)
            except BROKER_ERRORS as error:
                self._failure = str(error)
                self._away_since = self._away_since or time.time() - 2 * KEEP_ALIVE_S
                self.report_link(self._failure)
            await asyncio.sleep(RETRY_S)
            self._unread.clear()  # the broker sends them again

    def _receive(self, message: MQTTMessage) -> None:
        self._unread.append(message)
        self._wake.set()

    async def _read(self, broker: BrokerConnection) -> None:
        with self.inbox.opened():
            qos = self.inbox.note("qos")  # of the latest message; None before the first link
        if qos == 0:
            self._lost("they come with QoS 0, which the broker does not keep while the agent is away")
        elif qos and not broker.resumed:
            self._lost("the broker has forgotten the agent's session")
        with self.inbox.opened():
            self.inbox.set_note("qos", 1)
        self._failure = None
        self.report_link(None)
        limit, room = self.settings.queue_limit, MAX_UNREAD if broker.reports_denials else 0
        backlog = await self._catch_up(broker)
        may_be_cut = limit <= backlog <= limit + IN_FLIGHT  # a longer one shows that the limit is higher
        while True:
            if may_be_cut:
                self._lost(f"{backlog:,} had queued up, which reaches the feed's `queue_limit`")
            self._whole_at, self._away_since = self._asked_at, None
            while not self._wake.is_set():
                broker.check()
                with suppress(TimeoutError):
                    async with asyncio.timeout(0.5):
                        await self._wake.wait()
            backlog = await self._catch_up(broker)
            may_be_cut = backlog >= limit + room

    async def _catch_up(self, broker: BrokerConnection) -> int:
        """Returns the number of messages, once the broker has answered a question with none before it."""
        count, unread = 0, self._unread
        while True:
            while unread:
                messages = [unread.popleft() for _ in range(min(BATCH, len(unread)))]
                self._store(messages)
                for message in messages:
                    broker.client.ack(message.mid, message.qos)
                count += sum(not message.retain for message in messages)
                await asyncio.sleep(0.001)  # a request goes first
            self._wake.clear()
            self._asked_at = time.monotonic()
            await broker.round_trip()
            if not unread:
                return count

    def _lost(self, cause: str) -> None:
        """Any of the waiting inputs may have been planned anew."""
        with self.inbox.opened():
            self.inbox.clear()
        self.host.take(FeedBatch(self.name, left_out=[LeftOut.now(LOST, cause)]))

    def _store(self, messages: list[MQTTMessage]) -> None:
        batch = FeedBatch(self.name)
        with self.inbox.opened():
            for message in messages:
                if message.payload:  # an empty one only clears a retained message
                    self._add(batch, bytes(message.payload), may_be_old=message.retain)
            if self.inbox.note("qos") != messages[-1].qos:
                self.inbox.set_note("qos", messages[-1].qos)
        batch.left_out += self.reader.left_out()
        self.host.take(batch)

    def _add(self, batch: FeedBatch, payload: bytes, *, may_be_old: bool) -> None:
        try:
            found = rows_in(self.settings, payload)
            rows = self.reader.choose(found)
        except Exception as error:  # the broker would send it again and again
            batch.left_out.append(LeftOut.now(UNREADABLE, str(error)))
            text = payload[: 16 * MAX_BYTES].decode(errors="replace") if self.settings.inputs else ""
            named = {*re.findall(r"[\w.-]+", text), *text.split('"')}
            self.inbox.forget(named)  # it may have planned these coils anew
            return
        if not found:
            batch.left_out.append(LeftOut.now(UNREADABLE, f"none of the feed's keys is in {payload[:200]!r}"))
        for row in rows:
            if row.inputs:
                after = self._away_since or self.host.journal().latest_time()
                after = LONG_AGO if row.has_result else after  # then it is no plan for a later coil
                self.inbox.put(row, 0 if may_be_old else after)
                batch.inputs += 1
            if row.time is None:  # it counts by its arrival
                row.time, row.dated = time.time(), False
        for own in by_coil(row for row in rows if row.result).values():
            parts = self.reader.parts(self.inbox.with_earlier_rows(own))
            batch.parts += [replace(part, may_be_old=may_be_old) for part in parts]
