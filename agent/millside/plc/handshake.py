"""The request loop: it waits for the trigger, takes a snapshot, and writes the answer back."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass

from millside.core.faults import Fault, Finding
from millside.core.line import Line
from millside.core.records import Delivery
from millside.plc import outputs
from millside.plc.driver import LINK_ERRORS, Driver, LinkError, Reading, describe
from millside.plc.handler import Clock, Handler
from millside.plc.tags import Signals, Tags
from millside.plc.values import good_value, identity, trigger_value

log = logging.getLogger(__name__)

BEAT_S = 0.5
DEAD_S = 3.0
SILENT_POLL_S = 0.1
QUIET_SIGNALS = ("begin", "coil_id", "ack.accepted")  # read, but not subscribed to


@dataclass
class Handshake:
    """All that lasts from one session to the next."""

    line: Line
    handler: Handler
    clock: Clock

    async def run(self, driver: Driver) -> None:
        await Link(self, driver).run()


class Link:
    """All that is known within one session. A new session starts from nothing."""

    def __init__(self, handshake: Handshake, driver: Driver) -> None:
        self.line, self.handler, self.clock = handshake.line, handshake.handler, handshake.clock
        self.driver = driver
        self.tags = Tags(driver, self.line.plc)
        self.outputs: outputs.Outputs | None = None
        self.wake = asyncio.Event()
        self.seen: dict[str, object] = {}  # the signals' values that have been dealt with
        self.notified: dict[str, object] = {}
        self.hint: int | str | None = None  # a trigger value that a notification brought
        self.unheard_since: float | None = None  # since when a change has gone without a notification
        self.silent = False
        self.unreadable: list[str] = []
        self.last_read = self.read_began = self.heartbeat_moved = self.next_beat = self.clock.steady()

    async def run(self) -> None:
        await self._bind()
        try:
            await self._listen()
        except asyncio.CancelledError:  # a PLC without the heartbeat cannot tell that the agent has stopped
            if self.outputs:
                with suppress(*LINK_ERRORS):
                    await self.outputs.clear()
            raise

    async def _listen(self) -> None:
        while True:
            self.wake.clear()
            hint, self.hint = self.hint, None
            if hint and hint != self.seen["trigger"]:
                await self._serve(hint)
            else:
                signals = await self._read_signals()
                in_time = await self._handle_signals(signals)
                trigger = trigger_value(signals["trigger"])
                if trigger and in_time and trigger != self.seen["trigger"]:
                    await self._serve(trigger)
                else:
                    self.seen["trigger"] = trigger
            await self._upkeep()
            poll_s = SILENT_POLL_S if self.silent else self.line.plc.poll_ms / 1000
            with suppress(TimeoutError):
                async with asyncio.timeout(min(poll_s, self.next_beat - self.clock.steady())):
                    await self.wake.wait()

    async def _bind(self) -> None:
        signals = await self._read_signals()
        problems = self.tags.problems(signals)
        targets: outputs.Types = {}
        if self.line.mode == "live":
            targets, faulty = await outputs.inspect(self.driver, self.line)
            problems += faulty
        plc = self.line.plc
        if targets and (
            plc.trigger == plc.coil_id or not isinstance(trigger_value(signals["trigger"]), int | None)
        ):
            problems.append(f"the trigger, {plc.trigger}, must be an integer counter of its own")
        await self.tags.results.read()  # checks the units now, and not in the middle of a request
        doubts = [flaw.detail for flaw in (await self.tags.inputs.read())[1].values()]
        if problems:
            raise LinkError("; ".join(problems + doubts))
        if doubts:
            log.warning("Some tags cannot be used at present: %s", "; ".join(doubts))
        if targets:
            self.outputs = outputs.Outputs(self.driver, self.line, targets)
            await self.outputs.clear()
        interval_ms = await self._subscribe()
        signals = await self._read_signals()
        self.seen["trigger"] = trigger_value(signals["trigger"])  # of unknown age, so it is not answered
        self.hint = None
        await self._handle_signals(signals)
        self.handler.plc_interval_ms = interval_ms  # only now is the next request sure to be answered

    async def _subscribe(self) -> float:
        """Returns the interval that the PLC granted, in ms."""
        nodes = [node for name, node in self.tags.texts.items() if name not in QUIET_SIGNALS]
        self.unheard_since = None
        self.notified.clear()
        granted = await self.driver.subscribe(nodes, self.line.plc.interval_ms, self._notify)
        if granted is None:
            self.silent = True
            return 1000 * SILENT_POLL_S
        return granted

    async def _read_signals(self) -> Signals:
        self.read_began = self.clock.steady()  # what comes back is no older than this
        return await self.tags.read_signals()

    def _notify(self, node: str, data: Reading) -> None:
        self.silent &= node not in self.notified  # a new subscription's first value proves nothing
        self.notified[node], self.unheard_since = data.value, None
        if node == self.tags.texts["trigger"]:
            self.hint = trigger_value(data)
        if node == self.tags.texts.get("heartbeat"):
            self._note_heartbeat(data)
        else:
            self.wake.set()

    def _note_heartbeat(self, data: Reading) -> None:
        if data.good and self.seen.get("heartbeat") != data.value:
            self.seen["heartbeat"], self.heartbeat_moved = data.value, self.clock.steady()

    @property
    def stopped(self) -> bool:
        return "heartbeat" in self.tags.texts and self.clock.steady() - self.heartbeat_moved > DEAD_S

    async def _handle_signals(self, signals: Signals) -> bool:
        """Deals with all but the trigger. False if the last read is so old that a request may be stale."""
        if problems := self.tags.problems(signals):
            raise LinkError("; ".join(problems))
        now, before = self.clock.steady(), self.last_read
        self.last_read = self.read_began
        self.unheard_since = (self.unheard_since or now) if self._unheard(signals) else None
        self.unreadable = [
            f"{self.tags.texts[name]}: {data.why}" for name, data in signals.items() if not data.good
        ]
        if "heartbeat" in signals:
            self._note_heartbeat(signals["heartbeat"])
        if "fallback" in signals:
            self.handler.plc_asks(good_value(signals["fallback"]))
        if (sequence := self._moved(signals, "ack.sequence")) and signals["ack.accepted"].good:
            self.handler.acknowledged(sequence, bool(signals["ack.accepted"].value))
        found_on_connecting = "result.trigger" not in self.seen
        if (counter := self._moved(signals, "result.trigger")) and (
            outcome := await self.tags.outcome(counter, self.clock)
        ):
            self.handler.finished(outcome, found_on_connecting)
        return now - before < self.line.answer_life_s + BEAT_S

    def _unheard(self, signals: Signals) -> bool:
        """Whether a read shows what no notification has. A PLC may decline to monitor the heartbeat."""
        nodes = self.tags.texts
        watched = ["trigger"] + ["heartbeat"] * (nodes.get("heartbeat") in self.notified)
        return any(signals[name].value != self.notified.get(nodes[name]) for name in watched)

    def _moved(self, signals: Signals, name: str) -> int | str | None:
        if name not in signals or (value := trigger_value(signals[name])) in (None, self.seen.get(name)):
            return None
        self.seen[name] = value
        return value

    async def _serve(self, trigger: int | str) -> None:
        began = self.read_began = self.clock.steady()
        request, signals = await self.tags.snapshot(trigger, self.clock)
        if request.void and trigger_value(signals["trigger"]) == trigger:
            await asyncio.sleep(0.05)  # most likely the next request is being written, and replaces this one
            request, signals = await self.tags.snapshot(trigger, self.clock)
        in_time = await self._handle_signals(signals)
        now_at = trigger_value(signals["trigger"])
        if not in_time:
            self.seen["trigger"] = now_at
            log.warning("Request %s is not answered: the link stalled, so its age is unknown", now_at)
        if not in_time or now_at != trigger:
            self.hint = now_at
            self.wake.set()
            return
        self.seen["trigger"] = trigger
        if self.stopped:
            request.void = Finding.of(Fault.PLC_STOPPED)

        entry = await self.handler.decide(request)
        delivery = Delivery(request.coil_id, "failed", 0, "the link ended")
        try:
            if (
                self.hint not in (None, trigger)
                and trigger_value((await self._read_signals())["trigger"]) != trigger
            ):
                delivery.state, delivery.detail = "superseded", ""
            elif self.clock.steady() - request.steady > self.line.answer_life_s:
                delivery.detail = "the answer was ready too late"
            elif self.outputs:
                await self.outputs.answer(entry.decision, identity(signals["coil_id"]))
                delivery.state, delivery.detail = "written", ""
            else:
                delivery.state, delivery.detail = "not written", ""
        except LINK_ERRORS as error:
            delivery.detail = describe(error)
            raise  # a tag's type may have changed, and a new session clears `valid` again
        finally:
            delivery.latency_ms = round(1000 * (self.clock.steady() - began), 3)
            self.handler.delivered(entry, delivery)

    async def _upkeep(self) -> None:
        now = self.clock.steady()
        if now >= self.next_beat:  # from this loop, so that both heartbeat and watchdog prove it alive
            self.next_beat = now + BEAT_S
            self.handler.pulse()
            if self.outputs:
                await self.outputs.beat()
        if (
            self.unheard_since
            and now - self.unheard_since > DEAD_S + (self.handler.plc_interval_ms or 0) / 500
        ):
            self.silent = True
            self.handler.plc_interval_ms = await self._subscribe()
        troubles = {
            Finding.of(Fault.PLC_STOPPED): self.stopped,
            Finding.of(Fault.PLC_SILENT): self.silent,
            Finding.of(Fault.TAG_UNREADABLE, ", ".join(self.unreadable)): self.unreadable,
        }
        self.handler.alarms.report("plc", *(finding for finding, present in troubles.items() if present))
