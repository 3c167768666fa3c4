"""The request loop: it waits for the trigger, takes a snapshot, and writes the answer back.

Three rules hold throughout. Inputs count only between two reads that show the same request. A request is as
old as the last read that did not show it. Nothing is written without the lease.
"""

import asyncio
import logging
from contextlib import suppress
from typing import Any, Literal

from millside.core.faults import Fault, Finding
from millside.core.line import Line
from millside.core.records import Decision, Delivery, Request
from millside.plc.driver import LINK_ERRORS, Driver, LinkError, Write, describe
from millside.plc.handler import Clock, Handler
from millside.plc.haste import Haste
from millside.plc.inputs import Taken, confirmed, has_begun, settled, was_replaced
from millside.plc.inspection import inspect
from millside.plc.lease import BEAT_S, READ_WITH_SIGNALS, Lease
from millside.plc.outputs import Outputs
from millside.plc.reports import PlcReports
from millside.plc.signals import Signals, Snapshot
from millside.plc.tags import Group
from millside.plc.values import MAX_TEXT, identity

log = logging.getLogger(__name__)

LEASE_POLL_S = 0.1
LATE_WRITE_S = 10.0  # how long a write that got no reply may still land: the life of its session

DeliveryState = Literal["written", "not written", "failed", "superseded"]


class Handshake:
    """All that lasts from one session to the next."""

    def __init__(self, line: Line, handler: Handler, clock: Clock) -> None:
        self.line = line
        self.handler = handler
        self.clock = clock
        self.lease = Lease(line.answer_life_s)
        self.lost_writes: list[Write] = []  # numbers that may yet land, with no checksum to show it
        self.lost_at = 0.0
        self.haste = Haste(handler.close_latch)

    async def run(self, driver: Driver) -> None:
        """Serves the PLC until the session fails."""
        line = self.line
        inputs, reports = Group(driver, line.plc.inputs), PlcReports(driver, line, self.handler, self.haste)
        answering = line.mode == "live" and line.plc.outputs is not None
        types, problems = await inspect(driver, line, answering)
        await reports.results.read()  # checks the units now, and not in the middle of a request
        doubts = [flaw.detail for flaw in (await inputs.read())[1].values()]
        if problems:
            raise LinkError("; ".join([*map(str, problems), *doubts]), Fault.PLC_MAPPING)
        if doubts:
            log.warning("Some tags cannot be used at present: %s", "; ".join(doubts))
        outputs = Outputs(driver, line, types, self.clock.steady) if answering else None
        try:
            await RequestLoop(self, driver, inputs, reports, outputs).run()
        except asyncio.CancelledError:  # a PLC without the heartbeat cannot tell that the agent has stopped
            if outputs and self.lease.holds(self.clock.steady()):
                with suppress(*LINK_ERRORS):
                    await self.lease.release()
            raise
        except LINK_ERRORS as error:
            refused = isinstance(error, LinkError) and error.fault is Fault.PLC_WRITE
            if outputs and outputs.in_flight and not refused:
                self.lost_writes, self.lost_at = outputs.in_flight, self.clock.steady()
            raise


class RequestLoop:
    """All that is known within one session."""

    def __init__(
        self,
        handshake: Handshake,
        driver: Driver,
        inputs: Group,
        reports: PlcReports,
        outputs: Outputs | None,
    ) -> None:
        self.handshake = handshake
        self.line, self.handler, self.lease = handshake.line, handshake.handler, handshake.lease
        self.now = handshake.clock.steady
        self.inputs, self.reports, self.outputs = inputs, reports, outputs
        own = {}
        if outputs:
            self.lease.attach(outputs)
            own = {
                f"outputs.{name}": tags[0] for name, tags in outputs.tags.items() if name in READ_WITH_SIGNALS
            }
        self.signals = Signals(driver, self.line.plc, inputs.nodes, own, self.now)
        # A PLC with a checksum refuses an answer to an old request. So the answer need not wait for proof.
        self.checked_by_plc = outputs is not None and "checksum" in outputs.tags
        self.request: int | str = 0  # the one that is being served, or has been
        self.request_seen = self.next_beat = self.now()  # the last read that still showed it
        self.closed: int | str = 0  # the last request for which `done` was raised

    async def run(self) -> None:
        self.handshake.haste.doubted = None  # a new session numbers its requests anew
        await self.signals.subscribe()
        snapshot = await self.signals.read()
        self.request, self.request_seen = snapshot.request, snapshot.began  # of unknown age: not answered
        self.handler.linked(snapshot.sequence, snapshot.coil_id)
        if self.outputs and self.handler.is_first_run:
            self.handler.is_first_run = False
            if snapshot.text("outputs.coil_id") not in ("", "0"):
                self.handler.follows_another_agent()
        await self._note(snapshot)
        await self._tidy(snapshot)
        while True:
            while self.latest.request != self.request:
                await self._take_request(self.latest)
            if not self.signals.announced:  # a request goes first
                await self._keep_alive()
                await self.signals.renew_if_silent()
                await self.signals.wait(self._poll_s())
            snapshot = await self._read(self.signals.announced)
            if snapshot.request == self.request:
                await self._tidy(snapshot)

    def _poll_s(self) -> float:
        if self.outputs and not self.lease.held:
            return LEASE_POLL_S
        return min(self.line.plc.poll_ms / 1000, self.line.answer_life_s / 4, self.next_beat - self.now())

    async def _read(self, with_inputs: bool) -> Snapshot:
        snapshot = await self.signals.read(with_inputs)
        await self._note(snapshot)
        if self.now() > self.next_beat + BEAT_S / 2:  # requests leave no pause, or one takes long
            await self._keep_alive()
        return snapshot

    async def _note(self, snapshot: Snapshot) -> None:
        self.latest = snapshot
        if snapshot.request == self.request:
            self.request_seen = snapshot.began
        if self.signals.take_gap():
            self.handler.linked(None, "")
        if self.outputs:
            if not self.lease.rival:
                self.handshake.haste.observe(snapshot, answered=self.closed)
            stood_by = self.lease.rival
            self.lease.observe(snapshot)
            if stood_by and self.lease.held:
                self.handler.follows_another_agent()
        await self.reports.pass_on(snapshot)

    async def _keep_alive(self) -> None:
        """Called from the request loop, so the heartbeat and the watchdog prove that this loop still runs."""
        if self.now() >= self.next_beat:
            self.next_beat = self.now() + BEAT_S
            self.handler.pulse()
            if self.lease.holds(self.now()):
                await self.lease.beat()
        findings = self.signals.findings() + self.handshake.haste.findings(self.now())
        if self.lease.rival:
            findings.append(Finding.of(Fault.SECOND_AGENT, self.line.plc.url))
        self.handler.alarms.report("plc", *findings)
        if not (self.outputs and self.lease.watching):
            self.handler.plc_interval_ms = self.signals.interval_ms

    async def _tidy(self, snapshot: Snapshot) -> None:
        """Between requests: takes back whatever must not stand, a write that has landed late included."""
        outputs = self.outputs
        if not outputs:
            return
        unanswered = "done" in outputs.tags and snapshot.request not in (0, self.closed)
        if not self.lease.holds(self.now()):
            if unanswered and not snapshot.value("outputs.done"):
                self.lease.note_unanswered(snapshot.began, self.now())
            return
        if snapshot.value("outputs.valid") and not outputs.valid:
            await outputs.withdraw()
        if unanswered:  # it gets no answer, and its PLC may wait for `done` for ever
            await outputs.withdraw()
            self.closed, self.lease.answered = snapshot.request, (None, snapshot.text("outputs.coil_id"))
            await outputs.put(done=True)
        elif snapshot.value("outputs.done") and not self.reports.is_open(snapshot):
            await outputs.withdraw(done=False)
        await self.lease.leave_mark(snapshot)

    async def _take_request(self, first: Snapshot) -> None:
        earliest = self.request_seen
        self.request, self.request_seen = first.request, first.began
        outputs = self.outputs
        stands = outputs and "done" in outputs.tags and (outputs.valid or first.value("outputs.done"))
        if outputs and stands and self.lease.holds(self.now()):
            await outputs.withdraw(done=False)
        if first.sequence == 0:  # the PLC has restarted
            self.handler.linked(0, first.coil_id)
        if not first.request:
            return
        self.reports.undecided = first.coil_id
        try:
            await self._answer(first, earliest)
        finally:
            self.reports.note_decided(first.sequence)

    async def _answer(self, first: Snapshot, earliest: float) -> None:
        deadline = earliest + self.line.answer_life_s
        taken = await self._take_inputs(first) if self.now() < deadline else None
        if taken and self.outputs and not self.lease.holds(self.now()):
            self.lease.note_unanswered(earliest, self.now())
            taken = taken if await self._await_lease(deadline) else None
        if taken and self.now() < deadline:
            await self._serve(taken, first.began, earliest)
            return
        self.handler.linked(first.sequence, first.coil_id)
        if self.now() >= deadline:
            log.warning("Coil %s is not answered: the PLC's timeout may have passed", first.coil_id)

    async def _take_inputs(self, first: Snapshot) -> Taken | None:
        snapshot = first if first.inputs else await self._read(True)
        if snapshot.request != first.request:
            return None
        if not self.line.plc.begin:
            return await settled(snapshot, self._read, self.signals.wait, self.line)
        if self.checked_by_plc and has_begun(snapshot):
            return Taken(snapshot, proven=False)
        return await confirmed(snapshot, self._read)

    async def _await_lease(self, deadline: float) -> bool:
        """Whether this agent has the lease while the request still stands."""
        while not self.lease.rival and self.now() < deadline:
            if (await self._read(False)).request != self.request:
                return False
            if self.lease.held:
                return True
            await asyncio.sleep(LEASE_POLL_S)
        return False

    async def _serve(self, taken: Taken, noticed: float, earliest: float) -> None:
        snapshot, deadline = taken.snapshot, earliest + self.line.answer_life_s
        asked = self.handshake.clock.wall() - (self.now() - earliest)
        values = await self.inputs.values(snapshot.inputs)
        request = Request(snapshot.coil_id, snapshot.sequence, asked, snapshot.began, *values)
        request.refusal = await self._refusal(snapshot, taken.moving)
        deciding = asyncio.create_task(self.handler.decide(request))
        state: DeliveryState = "failed"
        detail, ended = "the link ended", None
        try:
            await self._keep_lease_until(deciding, deadline)
            state, detail = await self._deliver((await deciding).decision, snapshot, deadline)
            ended = self.now()
            if state == "written" and not taken.proven and await was_replaced(snapshot, self.signals):
                state = "superseded"
        except LINK_ERRORS as error:
            detail = "" if ended else describe(error)
            raise  # a tag's type may have changed, and a new session clears `valid` again
        finally:
            latency_ms = round(1000 * ((ended or self.now()) - noticed), 3)
            self.handler.delivered(await deciding, Delivery(request.coil_id, state, latency_ms, detail))

    async def _keep_lease_until(self, deciding: asyncio.Task[Any], deadline: float) -> None:
        """A slow model or feed must not look like an agent that has gone."""
        await asyncio.wait([deciding], timeout=BEAT_S / 2)
        while not deciding.done() and self.now() < deadline:
            await self._read(False)
            await self._keep_alive()
            await asyncio.wait([deciding], timeout=BEAT_S / 2)

    async def _refusal(self, snapshot: Snapshot, moving: str) -> Finding | None:
        if self.signals.plc_stopped:
            return Finding.of(Fault.PLC_STOPPED)
        if moving:
            return Finding.of(Fault.INPUTS_MOVING, moving)
        if not 0 < len(snapshot.coil_id) <= MAX_TEXT:
            return Finding.of(Fault.COIL_ID_BAD, f"status {snapshot.signals['coil_id'].why}")
        lost = self.handshake.lost_writes
        recent = self.now() - self.handshake.lost_at < LATE_WRITE_S
        if self.outputs and lost and recent and await self.outputs.differing(lost):
            return Finding.of(Fault.PLC_WRITE, "an earlier answer got no reply, and may still land")
        self.handshake.lost_writes = []
        return None

    async def _deliver(
        self, decision: Decision, snapshot: Snapshot, deadline: float
    ) -> tuple[DeliveryState, str]:
        if not self.outputs:
            return "not written", ""
        moved = self.signals.changed.is_set() or self.latest.request != self.request
        in_doubt = moved or not self.lease.holds(self.now())
        stands = not in_doubt or await self._await_lease(deadline)
        if self.now() >= deadline:
            return "failed", "the answer was ready too late"
        if self.lease.rival:
            return "failed", "another agent has taken over"
        if not stands:
            return "superseded", ""
        self.lease.answered = snapshot.sequence, snapshot.coil_id
        echo, was_valid = identity(snapshot.signals["coil_id"]), bool(snapshot.value("outputs.valid"))
        if failure := await self.outputs.answer(decision, echo, was_valid, deadline):
            return "failed", failure
        self.closed = self.request
        return "written", ""
