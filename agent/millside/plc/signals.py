"""Watches the handshake's tags, by notification and by reading, and says which request stands in the PLC."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from millside.config.plc import Plc
from millside.core.faults import Fault, Finding
from millside.plc.driver import Driver, LinkError, Reading
from millside.plc.layout import signal_nodes
from millside.plc.values import clean, good_value, identity, trigger_value
from millside.system import clock

DEAD_S = 3.0
POLL_S = 0.1  # where no notification can be expected
MOST_READS = 5
SUBSCRIBED = ("trigger", "heartbeat", "fallback", "ack.sequence", "result.trigger")
OUTPUTS = ("valid", "coil_id", "sequence", "done", "heartbeat")  # that are read with the PLC's own tags
WRITTEN_LAST = ("trigger", "ack.sequence")  # each vouches for the tags that the PLC wrote before it


@dataclass
class Snapshot:
    """What one read gave."""

    began: float  # nothing in it is older than this
    signals: dict[str, Reading]  # by their keys under `plc`
    inputs: list[Reading]  # empty where they were not asked for
    request: int | str = 0  # differs from one request to the next; 0 or empty while there is none
    sequence: int | None = None  # the trigger's value, where that is a counter
    pulsed: bool = False  # a Boolean request was over before it could be read

    def value(self, key: str) -> Any:
        return good_value(self.signals[key]) if key in self.signals else None

    def text(self, key: str) -> str:
        return clean(identity(self.signals[key])) if key in self.signals else ""

    @property
    def coil_id(self) -> str:
        return self.text("coil_id")

    @property
    def echo(self) -> str:
        return self.text("outputs.coil_id")


class EdgeCounter:
    """Numbers the requests of a Boolean trigger, as the PLC would have with a counter."""

    def __init__(self) -> None:
        self.number = 0
        self.coil_id: str | None = None  # that the trigger is high for
        self.notified = self.read = 0  # how many rises each has shown since the trigger was last at rest

    def count(self, snapshot: Snapshot, high: bool, notified: int, at_rest: bool) -> None:
        """`notified` is as it was before the read. `at_rest`: the last notification says low."""
        # A short fall can escape every read. Another coil id, or one more notified rise, still shows it.
        if high and (snapshot.coil_id != self.coil_id or notified > self.read):
            self.read += 1
            self.number += 1
        self.coil_id = snapshot.coil_id if high else None
        if not high and at_rest:
            snapshot.pulsed = notified > self.read
            self.notified -= notified
            self.read = 0
        snapshot.request = self.number if high else 0


class Signals:
    def __init__(self, driver: Driver, plc: Plc, inputs: list[str], answering: bool) -> None:
        self.inputs = inputs
        self.driver = driver
        self.plc = plc
        # Most servers read in order. Then the first read already shows a request that is being replaced.
        self.tags = {"coil_id": plc.coil_id} | signal_nodes(plc)
        if answering:
            self.tags |= {
                f"outputs.{name}": tag.node for name, tag in plc.output_tags.items() if name in OUTPUTS
            }
        self.edges = EdgeCounter()
        self.last: dict[str, Reading] = {}
        self.notified: dict[str, object] = {}  # by tag
        self.changed = asyncio.Event()
        self.announced = False  # a notification has told of a request that no read has shown yet
        self.interval_ms: float = min(plc.poll_ms, 1000 * POLL_S)  # or as the PLC granted it
        self.unheard_since: float | None = None  # since when a change has gone without a notification
        self.silent = False
        self.heartbeat: object = None
        self.heartbeat_moved = clock.steady()
        self.cpu_stopped = self.was_stopped = False

    async def read(self, with_inputs: bool = False) -> Snapshot:
        """The order inside a read is undefined. So one that is the first to show a new count is repeated."""
        for _ in range(MOST_READS):
            began, notified, rises = clock.steady(), dict(self.notified), self.edges.notified
            inputs = self.inputs if with_inputs else []
            self.announced = False
            self.changed.clear()
            readings = await self.driver.read([*inputs, *self.tags.values()])
            before, self.last = self.last, dict(zip(self.tags, readings[len(inputs) :], strict=True))
            if all(self._was_known(key, before, notified) for key in WRITTEN_LAST if key in self.tags):
                snapshot = Snapshot(began, self.last, readings[: len(inputs)])
                self._find_request(snapshot, rises)
                self._check_notifications()
                if self.cpu_stopped:  # its first request after a start must be answered
                    await self.check_cpu()
                return snapshot
            with_inputs |= self.last["trigger"] != before.get("trigger")
        raise LinkError(f"the trigger, {self.plc.trigger}, never holds still", Fault.PLC_MAPPING)

    def _was_known(self, key: str, before: dict[str, Reading], notified: dict[str, object]) -> bool:
        return self.last[key] == before.get(key) or self.last[key].value == notified.get(self.tags[key])

    def _find_request(self, snapshot: Snapshot, rises: int) -> None:
        trigger = trigger_value(snapshot.signals["trigger"])
        if trigger is None:
            raise LinkError(f"{self.plc.trigger}: {snapshot.signals['trigger'].why}", Fault.PLC_MAPPING)
        if isinstance(trigger, bool):
            self.edges.count(snapshot, trigger, rises, at_rest=not self.notified.get(self.plc.trigger))
            return
        snapshot.request = trigger
        if isinstance(trigger, int) and self.plc.trigger != self.plc.coil_id:
            snapshot.sequence = trigger

    async def wait(self, seconds: float) -> None:
        """Until a notification comes, or at most this long."""
        polling = self.silent or not self.driver.notifies
        with suppress(TimeoutError):
            async with asyncio.timeout(min(seconds, POLL_S) if polling else seconds):
                await self.changed.wait()

    async def subscribe(self) -> None:
        await self._watch_missing()
        if self.driver.notifies:
            tags = [self.tags[key] for key in SUBSCRIBED if key in self.tags]
            self.unheard_since = None
            self.notified.clear()
            granted = await self.driver.subscribe(tags, self.plc.interval_ms, self._notify)
            self.silent |= granted is None
            self.interval_ms = 1000 * POLL_S if granted is None else granted

    async def _watch_missing(self) -> None:
        """Tags that the PLC lacks are read with the signals, so that an alarm stands before a coil comes."""
        nodes = [*self.inputs, *(tag.node for tag in self.plc.result_tags.values())]
        readings = await self.driver.read(nodes)
        bad = [node for node, reading in zip(nodes, readings, strict=True) if not reading.good]
        types = await self.driver.types(bad)
        self.tags |= {node: node for node, kind in zip(bad, types, strict=True) if kind.missing}

    async def renew_if_silent(self) -> None:
        patience_s = DEAD_S + 2 * self.interval_ms / 1000
        if self.unheard_since is not None and clock.steady() - self.unheard_since > patience_s:
            self.silent = True
            await self.subscribe()

    def _notify(self, tag: str, reading: Reading) -> None:
        if tag in self.notified:  # a new subscription's first value proves nothing
            self.silent = False
        if tag == self.plc.trigger and reading.value:
            self.announced = True
            if self.notified.get(tag) is False:
                self.edges.notified += 1
        self.notified[tag], self.unheard_since = reading.value, None
        if tag == self.plc.heartbeat:
            self._note_heartbeat(reading)
        else:
            self.changed.set()

    def _check_notifications(self) -> None:
        """Whether the last read shows what no notification has. A PLC may decline to monitor a heartbeat."""
        watched = ["trigger"]
        if "heartbeat" in self.last:
            self._note_heartbeat(self.last["heartbeat"])
        if self.plc.heartbeat in self.notified:
            watched.append("heartbeat")
        heard = all(self.last[key].value == self.notified.get(self.tags[key]) for key in watched)
        if heard or not self.driver.notifies:
            self.unheard_since = None
        elif self.unheard_since is None:
            self.unheard_since = clock.steady()

    def _note_heartbeat(self, reading: Reading) -> None:
        if reading.good and reading.value != self.heartbeat:
            self.heartbeat, self.heartbeat_moved = reading.value, clock.steady()

    async def check_cpu(self) -> None:
        self.cpu_stopped = await self.driver.is_stopped()

    @property
    def plc_stopped(self) -> Finding | None:
        if self.cpu_stopped:
            return Finding.of(Fault.PLC_STOPPED, "its CPU is in STOP")
        is_still = self.plc.heartbeat and clock.steady() - self.heartbeat_moved > DEAD_S
        return Finding.of(Fault.PLC_STOPPED) if is_still else None

    def has_just_stopped(self) -> bool:
        before, self.was_stopped = self.was_stopped, bool(self.plc_stopped)
        return self.was_stopped and not before

    def findings(self) -> list[Finding]:
        findings = [stopped] if (stopped := self.plc_stopped) else []
        if self.silent:
            findings.append(Finding.of(Fault.PLC_SILENT))
        if bad := [f"{self.tags[key]}: {each.why}" for key, each in self.last.items() if not each.good]:
            findings.append(Finding.of(Fault.TAG_UNREADABLE, ", ".join(bad)))
        return findings
