"""The request loop: it reads the PLC, and does what the state machine in `machine.py` says."""

import asyncio
import logging
import math
import random
import time
from contextlib import suppress
from typing import Literal

from millside.core.faults import Fault, Finding
from millside.core.line import Line
from millside.core.records import Decision, Delivery, Request
from millside.plc.driver import LINK_ERRORS, Driver, LinkError, describe
from millside.plc.handler import Handler
from millside.plc.inputs import Taken, take_inputs, was_replaced
from millside.plc.inspection import inspect
from millside.plc.outputs import Outputs
from millside.plc.reports import PlcReports
from millside.plc.signals import POLL_S, Signals, Snapshot
from millside.plc.tags import Group
from millside.plc.values import MAX_TEXT, identity
from millside.plc.watch import BEAT_S, Watch
from millside.system import clock

log = logging.getLogger(__name__)

TURN_POLL_S = 0.02
HASTY_ALARM_S = 86400  # the race may be lost only now and then
# With no numeric heartbeat, two agents that answer in step would never see each other. So each holds its
# first answers back for a random moment, and looks again.
HELD_BACK, HOLD_BACK_S = 3, (0.02, 0.1)

DeliveryState = Literal["written", "not written", "failed", "superseded"]


class Handshake:
    def __init__(self, line: Line, handler: Handler) -> None:
        self.line, self.handler = line, handler
        self.watch = Watch(line.answer_life_s, handler)
        self.outputs = Outputs(line) if line.mode == "live" and line.plc.outputs else None
        self.hasty, self.hasty_at = "", -math.inf  # the latest coil that found an old answer
        self.answers = 0  # since this agent began to serve

    async def run(self, driver: Driver) -> None:
        """Serves the PLC until the session fails."""
        await self._attach(driver)
        try:
            await self._serve_requests()
        except asyncio.CancelledError:  # a PLC without the heartbeat cannot tell that the agent has stopped
            if self.outputs and self.watch.may_write:
                with suppress(*LINK_ERRORS):
                    await self.outputs.put(valid=False, done=False, heartbeat=0)
            raise

    async def _attach(self, driver: Driver) -> None:
        line = self.line
        self.inputs, self.reports = Group(driver, line.plc.inputs), PlcReports(driver, line, self.handler)
        answering = self.outputs is not None
        types, problems = await inspect(driver, line, answering)
        await self.reports.results.read()  # checks the units now, and not in the middle of a request
        doubts = [flaw.detail for flaw in (await self.inputs.read())[1].values()]
        if problems:
            unfit = [f"{tag} {why}" for (_, tag), why in problems.items()]
            raise LinkError("; ".join(unfit + doubts), Fault.PLC_MAPPING)
        if doubts:
            log.warning("Some tags cannot be used at present: %s", "; ".join(doubts))
        if self.outputs:
            self.outputs.driver, self.outputs.types = driver, types
        self.signals = Signals(driver, line.plc, self.inputs.nodes, answering)
        await self.signals.subscribe()

    async def _serve_requests(self) -> None:
        self.next_beat, self.is_ready = clock.steady(), False
        self.request = (await self._read(first=True)).request  # the one that is being served, or has been
        while True:
            while self.latest.request != self.request:
                await self._take_request(self.latest)
            await self._tidy()
            if not self.signals.announced:  # a request goes first
                await self._keep_alive()
                await self.signals.renew_if_silent()
                await self.signals.wait(self._poll_s())
            await self._read(self.signals.announced)

    def _poll_s(self) -> float:
        if self.watch.machine.role != "serving" or self.watch.machine.stage == "ending":
            return POLL_S
        return min(self.line.plc.poll_ms / 1000, self.line.answer_life_s / 4, self.next_beat - clock.steady())

    async def _read(self, with_inputs: bool = False, first: bool = False) -> Snapshot:
        unsure = self.outputs is not None and await self.outputs.may_still_land()
        self.latest = snapshot = await self.signals.read(with_inputs)
        as_left = first and self.handler.connected(snapshot)
        if self.signals.has_just_stopped() or snapshot.pulsed:
            self.handler.linked(None, "")
        asked_for = snapshot.coil_id if snapshot.pulsed else self.watch.machine.last.coil
        for note in self.watch.see(snapshot, first, unsure):
            if note == "warn":
                self.reports.doubted = self.hasty = snapshot.coil_id
                self.hasty_at = snapshot.began
            elif note == "latch":
                self.reports.doubted, self.hasty_at = asked_for, -math.inf
                self.handler.close_latch(Finding.of(Fault.PLC_TOOK_OLD_ANSWER, f"coil {asked_for}"))
            elif not as_left:
                self.handler.close_latch(Finding.of(Fault.SWITCHES_LOST, "another agent has served this PLC"))
        if self.watch.machine.last.lapsed or self.watch.machine.role == "standby":
            self.answers = 0
        await self.reports.pass_on(snapshot)
        if clock.steady() > self.next_beat + BEAT_S / 2:  # requests leave no pause, or one takes long
            await self._keep_alive()
        return snapshot

    async def _keep_alive(self) -> None:
        """Called from the request loop, so the heartbeat and the watchdog prove that this loop still runs."""
        beating = "outputs.heartbeat" in self.latest.signals
        if clock.steady() >= self.next_beat:
            self.next_beat = clock.steady() + BEAT_S
            if self.outputs and beating and self.watch.may_write:
                await self.outputs.put(heartbeat=self.watch.next_beat(self.outputs.type("heartbeat").name))
            await self.signals.check_cpu()
        role, findings = self.watch.machine.role, self.signals.findings()
        if clock.steady() - self.hasty_at < HASTY_ALARM_S:
            findings.append(Finding.of(Fault.PLC_HASTY, f"coil {self.hasty}"))
        if role == "standby":
            findings.append(Finding.of(Fault.SECOND_AGENT, self.line.plc.url))
        self.is_ready |= not (role == "watching" and beating)
        self.handler.pulse(self.signals.interval_ms if self.is_ready else None, findings)

    async def _tidy(self) -> None:
        """Takes back whatever must not stand, a write that has landed late included."""
        duty = self.watch.duty
        if self.outputs and duty == "withdraw":
            await self.outputs.put(valid=False, done=False)
        elif self.outputs and duty == "close":
            await self.outputs.close()
            self.watch.note("closed")

    async def _take_request(self, first: Snapshot) -> None:
        self.request, earliest = first.request, self.watch.asked
        self.reports.deciding = first.coil_id
        deadline = earliest + self.line.answer_life_s
        try:
            taken = None
            if await self._await_turn():
                taken = await take_inputs(self.latest, self._read, self.signals, self.line)
            if taken and clock.steady() < deadline:
                await self._serve(taken, first.began, earliest)
            elif first.request or first.sequence == 0:  # at 0, the PLC has restarted
                self.handler.linked(first.sequence, first.coil_id)
                if clock.steady() >= deadline:
                    log.warning("Coil %s is not answered: the PLC's timeout may have passed", first.coil_id)
        finally:
            self.reports.note_decided(first)
        if self.latest.request == self.request:
            self.watch.note("given up")

    async def _await_turn(self) -> bool:
        """Whether this agent is the one to answer, while the request is still open."""
        while self.latest.request == self.request and self.watch.machine.is_open:
            if not self.outputs or self.watch.duty in ("answer", "hold"):
                return True
            await self._tidy()
            await self.signals.wait(TURN_POLL_S)
            await self._read()
        return False

    async def _serve(self, taken: Taken, noticed: float, earliest: float) -> None:
        snapshot, deadline = taken.snapshot, earliest + self.line.answer_life_s
        asked = time.time() - (clock.steady() - earliest)
        values = await self.inputs.values(snapshot.inputs)
        request = Request(snapshot.coil_id, snapshot.sequence, asked, snapshot.began, *values)
        request.refusal = self._refusal(snapshot, taken.moving)
        deciding = asyncio.create_task(self.handler.decide(request))
        state: DeliveryState = "failed"
        detail, ended = "the link ended", None
        try:
            # A slow model or feed must not look like an agent that has gone.
            while not (await asyncio.wait([deciding], timeout=BEAT_S / 2))[0] and clock.steady() < deadline:
                await self._read()
                await self._keep_alive()
            state, detail = await self._deliver((await deciding).decision, snapshot, deadline)
            ended = clock.steady()
            if not taken.proven and await was_replaced(snapshot, self.signals, state == "written"):
                state = "superseded"
        except LINK_ERRORS as error:
            detail = "" if ended else describe(error)
            raise  # a tag's type may have changed, and a new session clears `valid` again
        finally:
            latency_ms = round(1000 * ((ended or clock.steady()) - noticed), 3)
            self.handler.delivered(await deciding, Delivery(request.coil_id, state, latency_ms, detail))

    def _refusal(self, snapshot: Snapshot, moving: str) -> Finding | None:
        if stopped := self.signals.plc_stopped:
            return stopped
        if moving:
            return Finding.of(Fault.INPUTS_MOVING, moving)
        if not 0 < len(snapshot.coil_id) <= MAX_TEXT:
            return Finding.of(Fault.COIL_ID_BAD, f"status {snapshot.signals['coil_id'].why}")
        return None

    async def _deliver(
        self, decision: Decision, snapshot: Snapshot, deadline: float
    ) -> tuple[DeliveryState, str]:
        if not self.outputs:
            return "not written", ""
        self.answers += 1
        if held_back := self.answers <= HELD_BACK and not self.watch.machine.last.counting:
            await asyncio.sleep(random.uniform(*HOLD_BACK_S))
        if held_back or self.signals.changed.is_set():
            await self._read()
        stands = await self._await_turn()
        machine = self.watch.machine
        if clock.steady() >= deadline:
            return "failed", "the answer was ready too late"
        if machine.role == "standby":
            return "failed", "another agent has taken over"
        if not stands:
            return "superseded", ""
        if machine.duty == "hold":
            return "failed", "an earlier answer got no reply, and may still land"
        echo = identity(snapshot.signals["coil_id"])
        if failure := await self.outputs.answer(decision, echo, machine, deadline):
            return "failed", failure
        self.watch.note("given" if decision.valid else "closed")
        return "written", ""
