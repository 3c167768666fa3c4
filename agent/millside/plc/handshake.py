"""The request loop: it waits for the trigger, takes a snapshot, and writes the answer back."""

import asyncio
import logging
import time
from contextlib import suppress

from asyncua import ua

from millside.core.faults import Fault, Finding
from millside.core.records import Delivery
from millside.plc import outputs
from millside.plc.session import LINK_ERRORS, Connector, LinkError, Session, describe
from millside.plc.tags import Signals, Tags, token
from millside.plc.values import good_value, identity, is_good, status
from millside.service.coordinator import Coordinator
from millside.system import clock

log = logging.getLogger(__name__)

BEAT_S = 0.5
DEAD_S = 3.0
RETRY_S = 0.5
SILENT_POLL_S = 0.1
QUIET_SIGNALS = ("begin", "coil_id", "ack.accepted")  # read, but not subscribed to


async def keep_linked(coordinator: Coordinator) -> None:
    connector = Connector(coordinator.line)
    while True:
        coordinator.pulse()
        try:
            async with connector.session() as session:
                await Link(coordinator, session).run()
        except Exception as error:  # asyncua lets all kinds through when a peer sends nonsense
            fault = error.fault if isinstance(error, LinkError) else Fault.PLC_DOWN
            coordinator.plc_interval_ms = None
            coordinator.alarms.report(
                "plc", Finding.of(fault, f"{coordinator.line.plc.url}: {describe(error)}")
            )
            log.debug("the link ended", exc_info=not isinstance(error, LINK_ERRORS))
        await asyncio.sleep(RETRY_S)


class Link:
    """All that is known within one session. A new session starts from nothing."""

    def __init__(self, coordinator: Coordinator, session: Session) -> None:
        self.coordinator = coordinator
        self.line = coordinator.line
        self.session = session
        self.tags = Tags(session, self.line.plc)
        self.outputs: outputs.Outputs | None = None
        self.wake = asyncio.Event()
        self.seen: dict[str, object] = {}  # the signals' values that have been dealt with
        self.notified: dict[ua.NodeId, object] = {}
        self.hint: int | str | None = None  # a trigger value that a notification brought
        self.subscription: int | None = None
        self.unheard_since: float | None = None  # since when a change has gone without a notification
        self.silent = False
        self.unreadable: list[str] = []
        self.looked = self.heartbeat_moved = self.next_beat = time.monotonic()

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
                signals = await self.tags.look()
                in_time = await self._attend(signals)
                trigger = token(signals["trigger"])
                if trigger and in_time and trigger != self.seen["trigger"]:
                    await self._serve(trigger)
                else:
                    self.seen["trigger"] = trigger
            await self._upkeep()
            poll_s = SILENT_POLL_S if self.silent else self.line.plc.poll_ms / 1000
            with suppress(TimeoutError):
                async with asyncio.timeout(min(poll_s, self.next_beat - time.monotonic())):
                    await self.wake.wait()

    async def _bind(self) -> None:
        signals = await self.tags.look()
        problems = self.tags.problems(signals)
        targets: dict[str, list[outputs.Target]] = {}
        if self.line.mode == "live":
            targets, faulty = await outputs.inspect(self.session, self.line)
            problems += faulty
        plc = self.line.plc
        if targets and (plc.trigger == plc.coil_id or not isinstance(token(signals["trigger"]), int | None)):
            problems.append(f"the trigger, {plc.trigger}, must be an integer counter of its own")
        await self.tags.results.read()  # checks the units now, and not in the middle of a request
        doubts = [flaw.detail for flaw in (await self.tags.inputs.read())[1].values()]
        if problems:
            raise LinkError("; ".join(problems + doubts))
        if doubts:
            log.warning("Some tags cannot be used at present: %s", "; ".join(doubts))
        if targets:
            self.outputs = outputs.Outputs(self.session, self.line, targets)
            await self.outputs.clear()
        interval_ms = await self._subscribe()
        signals = await self.tags.look()
        self.seen["trigger"] = token(signals["trigger"])  # of unknown age, so it is not answered
        self.hint = None
        await self._attend(signals)
        self.coordinator.plc_interval_ms = interval_ms  # only now is the next request sure to be answered

    async def _subscribe(self) -> float:
        """Returns the interval that the PLC granted, in ms."""
        nodes = [node for name, node in self.tags.signals.items() if name not in QUIET_SIGNALS]
        self.unheard_since = None
        interval_ms = self.line.plc.interval_ms
        try:
            if self.subscription is not None:
                old, self.subscription = self.subscription, None
                await self.session.client.uaclient.delete_subscriptions([old])
            self.notified.clear()
            self.subscription, *granted = await self.session.subscribe(nodes, interval_ms, self._notify)
        except ua.UaStatusCodeError:  # polling will do; a dead session shows at the next read
            self.silent, granted = True, [1000 * SILENT_POLL_S]
        return max(granted)

    def _notify(self, node: ua.NodeId, data: ua.DataValue) -> None:
        self.silent &= node not in self.notified  # a new subscription's first value proves nothing
        self.notified[node], self.unheard_since = data.to_python(), None
        if node == self.tags.signals["trigger"]:
            self.hint = token(data)
        if node == self.tags.signals.get("heartbeat"):
            self._note_heartbeat(data)
        else:
            self.wake.set()

    def _note_heartbeat(self, data: ua.DataValue) -> None:
        if is_good(data) and self.seen.get("heartbeat") != data.to_python():
            self.seen["heartbeat"], self.heartbeat_moved = data.to_python(), time.monotonic()

    @property
    def stopped(self) -> bool:
        return "heartbeat" in self.tags.signals and time.monotonic() - self.heartbeat_moved > DEAD_S

    async def _attend(self, signals: Signals) -> bool:
        """Deals with all but the trigger. False if the last look is so old that a request may be stale."""
        if problems := self.tags.problems(signals):
            raise LinkError("; ".join(problems))
        now, before = time.monotonic(), self.looked
        self.looked = self.tags.asked
        self.unheard_since = (self.unheard_since or now) if self._unheard(signals) else None
        self.unreadable = [
            f"{self.tags.texts[name]}: {status(data)}" for name, data in signals.items() if not is_good(data)
        ]
        if "heartbeat" in signals:
            self._note_heartbeat(signals["heartbeat"])
        if "fallback" in signals:
            self.coordinator.plc_asks(good_value(signals["fallback"]))
        if (sequence := self._moved(signals, "ack.sequence")) and is_good(signals["ack.accepted"]):
            self.coordinator.acknowledged(sequence, bool(signals["ack.accepted"].to_python()))
        found_on_connecting = "result.trigger" not in self.seen
        if (counter := self._moved(signals, "result.trigger")) and (
            outcome := await self.tags.outcome(counter)
        ):
            self.coordinator.finished(outcome, found_on_connecting)
        return now - before < self.line.answer_life_s + BEAT_S

    def _unheard(self, signals: Signals) -> bool:
        """Whether a read shows what no notification has. A PLC may decline to monitor the heartbeat."""
        nodes = self.tags.signals
        watched = ["trigger"] + ["heartbeat"] * (nodes.get("heartbeat") in self.notified)
        return any(signals[name].to_python() != self.notified.get(nodes[name]) for name in watched)

    def _moved(self, signals: Signals, name: str) -> int | str | None:
        if name not in signals or (value := token(signals[name])) in (None, self.seen.get(name)):
            return None
        self.seen[name] = value
        return value

    async def _serve(self, trigger: int | str) -> None:
        began = time.perf_counter()
        request, signals = await self.tags.snapshot(trigger)
        if request.void and token(signals["trigger"]) == trigger:
            await asyncio.sleep(0.05)  # most likely the next request is being written, and replaces this one
            request, signals = await self.tags.snapshot(trigger)
        in_time = await self._attend(signals)
        now_at = token(signals["trigger"])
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

        entry = await self.coordinator.decide(request)
        delivery = Delivery(request.coil_id, "failed", 0, "the link ended")
        try:
            if self.hint not in (None, trigger) and token((await self.tags.look())["trigger"]) != trigger:
                delivery.state, delivery.detail = "superseded", ""
            elif clock.steady() - request.steady > self.line.answer_life_s:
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
            delivery.latency_ms = round(1000 * (time.perf_counter() - began), 3)
            self.coordinator.delivered(entry, delivery)

    async def _upkeep(self) -> None:
        now = time.monotonic()
        if now >= self.next_beat:  # from this loop, so that both heartbeat and watchdog prove it alive
            self.next_beat = now + BEAT_S
            self.coordinator.pulse()
            if self.outputs:
                await self.outputs.beat()
        if (
            self.unheard_since
            and now - self.unheard_since > DEAD_S + (self.coordinator.plc_interval_ms or 0) / 500
        ):
            self.silent = True
            self.coordinator.plc_interval_ms = await self._subscribe()
        troubles = {
            Finding.of(Fault.PLC_STOPPED): self.stopped,
            Finding.of(Fault.PLC_SILENT): self.silent,
            Finding.of(Fault.TAG_UNREADABLE, ", ".join(self.unreadable)): self.unreadable,
        }
        self.coordinator.alarms.report("plc", *(finding for finding, present in troubles.items() if present))
