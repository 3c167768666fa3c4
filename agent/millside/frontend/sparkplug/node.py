"""The agent as a Sparkplug edge node. It is online while the agent reports. Its one command is rebirth."""

import asyncio
import json
import logging
import time
from contextlib import suppress
from typing import Any

from paho.mqtt.client import MQTTMessage
from pydantic import BaseModel, ValidationError

from millside.config.links import Mqtt, Sparkplug
from millside.core.status import Answer, Status
from millside.errors import MillsideError
from millside.frontend.points import STATUS_POINTS, Point, answer_points
from millside.frontend.reports import AgentReports
from millside.frontend.sparkplug.payload import MAX_COMMAND, REBIRTH, Metric, asks_for_rebirth, encode, metric
from millside.journal.database import Journal, JournalError
from millside.mqtt.backlog import BATCH, next_batch
from millside.mqtt.connection import BROKER_ERRORS, BrokerConnection, Handler, LastWill, connected
from millside.system import clock
from millside.system.files import write_atomically

log = logging.getLogger(__name__)

FORMAT = 1
TICK_S = 1.0  # also the shortest time between two rebirths
UNNOTICED_S = 600  # how long a host may have been dead before the broker sends its will


class HostState(BaseModel):
    online: bool
    timestamp: int


class EdgeNode:
    def __init__(self, broker: Mqtt, names: Sparkplug, reports: AgentReports) -> None:
        self.broker = broker
        self.reports = reports
        self.line = line = reports.line
        self.group, self.node, self.primary_host = names.group, names.node or line.line, names.primary_host
        self.points = [point for point in answer_points(line) if not point.length]
        self.news = reports.subscribe()
        # Not in the journal: a process of low priority must not hold its lock while a PLC waits.
        self.path = line.state_dir / "sparkplug.json"
        self.bd_seq, self.mark = self._load()
        self.seq = 0
        self.rebirth_wanted = False
        self.host: HostState | None = None  # a new object for each change
        self.told: dict[Point[Any], object] = {}  # each metric's value as last sent
        self.told_coil: object = None

    def _load(self) -> tuple[int, int]:
        with suppress(OSError, ValueError, LookupError, TypeError):
            saved = json.loads(self.path.read_bytes())
            if saved["format"] > FORMAT:
                raise MillsideError(f"{self.path} is from a later Millside than this one")
            return int(saved["bd_seq"]), int(saved["mark"])
        with suppress(JournalError), Journal(self.line.state_dir) as journal:
            return 0, journal.last_id()
        return 0, 0

    async def _save(self) -> None:
        text = json.dumps({"format": FORMAT, "bd_seq": self.bd_seq, "mark": self.mark})
        with suppress(OSError):  # on a full disk, the telemetry matters more than its bookkeeping
            await asyncio.to_thread(write_atomically, self.path, text.encode())

    def _topic(self, kind: str) -> str:
        return f"spBv1.0/{self.group}/{kind}/{self.node}"

    async def run(self) -> None:
        await self._save()
        complaint = ""
        while True:
            await self._wait()
            if self.reports.status is None:
                continue
            try:
                await self._connect()
                complaint = ""
            except BROKER_ERRORS as error:
                if str(error) != complaint:
                    log.warning("Sparkplug is offline: %s: %s", self.broker.url, error)
                complaint = str(error)
                await asyncio.sleep(TICK_S)

    async def _wait(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(TICK_S):
                await self.news.wait()
        self.news.clear()

    async def _connect(self) -> None:
        """One life, from birth to death. It ends when the agent falls silent or the host's state changes."""
        life = metric("bdSeq", "Int64", self.bd_seq, time.time())
        death = LastWill(self._topic("NDEATH"), encode([life], None))
        handlers: dict[str, Handler] = {self._topic("NCMD"): self._on_command}
        if self.primary_host:
            handlers[f"spBv1.0/STATE/{self.primary_host}"] = self._on_host_state
        self.host = None if self.primary_host else HostState(online=True, timestamp=0)
        async with connected(self.broker, "sp", will=death, subscriptions=handlers) as connection:
            self.bd_seq = (self.bd_seq + 1) % 256
            await self._save()
            while self.reports.status and not (self.host and self.host.online):
                connection.check()
                await self._wait()
            if self.primary_host:
                self._rewind()
            host, self.rebirth_wanted, born_at = self.host, True, -TICK_S
            while (status := self.reports.status) and self.host is host:
                connection.check()
                if self.rebirth_wanted and time.monotonic() - born_at >= TICK_S:
                    self.rebirth_wanted, born_at = False, time.monotonic()
                    self._birth(connection, status, life)
                # No data may come between a request for rebirth and its birth.
                if self.rebirth_wanted or not await self._report(connection, status):
                    await self._wait()

    def _on_command(self, command: MQTTMessage) -> None:
        if not command.retain and asks_for_rebirth(bytes(command.payload)):
            self.rebirth_wanted = True
            self.news.set()

    def _on_host_state(self, message: MQTTMessage) -> None:
        """A state that is older than the one known is the late will of the host's earlier connection."""
        with suppress(ValidationError):
            state = HostState.model_validate_json(message.payload[:MAX_COMMAND])
            if state != self.host and state.timestamp >= (self.host.timestamp if self.host else 0):
                self.host = state
                self.news.set()

    def _rewind(self) -> None:
        """The last coils that the broker got may have gone to a host that was dead already."""
        with suppress(JournalError), Journal(self.line.state_dir) as journal:
            if last := journal.entry(self.mark):
                since = last.decision.request.time - UNNOTICED_S
                self.mark = next(journal.entries(since=since, limit=1), last).id - 1

    def _values(self, answer: Answer | None, status: Status) -> dict[Point[Any], object]:
        values = {point: point.value(answer) for point in self.points}
        return values | {point: point.value(status) for point in STATUS_POINTS}

    def _birth(self, connection: BrokerConnection, status: Status, life: Metric) -> None:
        answer, now = self.reports.answer, time.time()
        self.seq, self.told, self.told_coil = 0, self._values(answer, status), answer and answer.request
        metrics = [_metric(point, value, now, point.unit) for point, value in self.told.items()]
        self._publish(connection, "NBIRTH", [life, metric(REBIRTH, "Boolean", False, now), *metrics])

    def _changes(self, status: Status) -> list[Metric]:
        """A new coil brings all its metrics, changed or not, so that a historian has each coil whole."""
        answer, now, metrics = self.reports.answer, time.time(), []
        if answer and answer.request != self.told_coil:
            metrics = self._whole(answer)
            self.told |= {point: point.value(answer) for point in self.points}
        before, self.told, self.told_coil = self.told, self._values(answer, status), answer and answer.request
        return metrics + [
            _metric(point, value, now) for point, value in self.told.items() if value != before[point]
        ]

    def _whole(self, answer: Answer) -> list[Metric]:
        return [_metric(point, point.value(answer), clock.seconds(answer.time)) for point in self.points]

    async def _report(self, connection: BrokerConnection, status: Status) -> bool:
        """Sends the coils that the broker has missed, then what has changed. True if there may be more."""
        seq, last, missed, mark = self.seq, status.last, list[Answer](), self.mark
        if last and last.id and last.id != mark:
            live = [] if last.request == self.told_coil else [last.id]  # it is about to be sent
            with suppress(JournalError), Journal(self.line.state_dir) as journal:
                missed, mark = next_batch(self.line, journal, mark, last.id, live)
        for answer in missed:
            self._publish(
                connection, "NDATA", [each | {"is_historical": True} for each in self._whole(answer)]
            )
        more = len(missed) == BATCH
        if not more and (changes := self._changes(status)):
            self._publish(connection, "NDATA", changes)
        if self.seq != seq:
            await connection.round_trip()
        if mark != self.mark:
            self.mark = mark
            await self._save()
        return more

    def _publish(self, connection: BrokerConnection, kind: str, metrics: list[Metric]) -> None:
        connection.client.publish(self._topic(kind), encode(metrics, self.seq))  # QoS 0, as Sparkplug asks
        self.seq = (self.seq + 1) % 256


def _metric(point: Point[Any], value: object, at: float, unit: str = "") -> Metric:
    return metric(point.name.replace(".", "/"), point.kind, value, at, unit)
