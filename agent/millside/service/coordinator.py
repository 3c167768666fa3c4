"""Where the PLC link hands in requests and results: each is decided, journalled and only then passed on."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from millside.core.answer import message
from millside.core.decide import decide, withdraw
from millside.core.faults import Fault, Finding
from millside.core.formatting import setpoint_text
from millside.core.line import Line
from millside.core.model_card import Card
from millside.core.records import Ack, Decision, Delivery, Outcome, Request, Situation, Switch
from millside.core.state import LATCHES, fallback_switch
from millside.journal.database import Entry
from millside.journal.switches import fallback_state
from millside.service.alarms import Alarms
from millside.service.recorder import Recorder
from millside.service.supervisor import Supervisor
from millside.system import clock

log = logging.getLogger(__name__)

IN_A_ROW = 5  # refused answers, or bars with no measurement, that raise an alarm
# These stand or fall with their own part of the agent, not with the last coil. JOURNAL_DOWN does both:
# a journal that takes the agent's small probe may still refuse every coil.
NOT_PER_COIL = {Fault.FALLBACK_ON, Fault.MODEL_MISSING, Fault.MODEL_UNFIT, Fault.PLC_STOPPED}
NOT_PER_COIL |= {Fault.STEP_TEST, *LATCHES}


class Coordinator:
    def __init__(self, line: Line, line_hash: str, pulse: Callable[[], None]) -> None:
        self.line = line
        self.line_hash = line_hash
        self.pulse = pulse  # tells the watchdog that the request loop is alive
        self.alarms = Alarms()
        self.recorder = Recorder(line, self.alarms)
        self.supervisor = Supervisor(self.recorder)
        self.listeners: list[Callable[[dict[str, Any]], None]] = []  # none of them may wait
        self.plc_interval_ms: float | None = None  # as the PLC revised it; None with no link
        self.broker_linked = False
        self.started = time.time()
        self.last: dict[str, Any] | None = None
        self.counts: Counter[tuple[str, str]] = Counter()
        self.rejected = self.unmeasured = 0

    async def decide(self, request: Request) -> Entry:
        informed = self.recorder.catch_up()
        async with self.supervisor.busy:
            worker = self.supervisor.worker
            try:
                case = self.recorder.state.open(self.supervisor.card, request)
                answer = (
                    case.row if isinstance(case.row, Finding) else await self.supervisor.predict(case.row)
                )
                decision = decide(case, answer)
            except Exception as error:
                log.exception("Coil %s could not be decided", request.coil_id)
                decision = Decision(request, Situation(), self.line.mode)
                withdraw(decision, Finding.of(Fault.AGENT_ERROR, repr(error)))
        decision.bundle, decision.line_hash = worker.id if worker else None, self.line_hash
        number = self.recorder.append(decision, durable=True) if informed else 0
        if not number:
            withdraw(decision, Finding.of(Fault.JOURNAL_DOWN, self.recorder.failure))
        return Entry(number, decision, None, None, None)

    def delivered(self, entry: Entry, delivery: Delivery) -> None:
        self.last = last = message(self.line, entry.id, entry.decision, delivery, clock.iso)
        self.counts[last["source"], last["reason"]] += 1
        findings = [finding for finding in entry.decision.findings if finding.fault not in NOT_PER_COIL]
        if delivery.state == "failed":
            findings.append(Finding.of(Fault.PLC_WRITE, delivery.detail))
        self.alarms.report("coil", *findings)
        for listener in self.listeners:
            listener(last)
        if entry.id:
            self.recorder.record(delivery)
        self.upkeep()
        told = last | {"setpoint": setpoint_text(last["setpoint"], last["unit"])}
        log.info("Coil %(coil_id)s: %(setpoint)s (%(source)s, %(reason)s) in %(latency_ms).1f ms", told)

    def acknowledged(self, sequence: int | str, accepted: bool) -> None:
        with self.recorder.guarded():
            for entry in list(self.recorder.opened().entries(newest_first=True, limit=3)):
                if entry.decision.request.sequence == sequence:
                    if entry.ack is None:
                        self._note_ack(
                            entry.decision, Ack(entry.decision.request.coil_id, int(sequence), accepted)
                        )
                    return

    def _note_ack(self, decision: Decision, ack: Ack) -> None:
        self.recorder.record(ack)
        if decision.valid:
            self.rejected = 0 if ack.accepted else self.rejected + 1
            self.alarms.report("acks", *[Finding.of(Fault.PLC_REJECTED)] * (self.rejected >= IN_A_ROW))

    def finished(self, outcome: Outcome, found_on_connecting: bool) -> None:
        coil = self.recorder.state.recent.find(outcome.coil_id)
        if not found_on_connecting or (coil and not coil.outcome):
            self.recorder.record(outcome)
            self.unmeasured = self.unmeasured + 1 if self.line.mill and outcome.measured is None else 0
            self.alarms.report("results", *[Finding.of(Fault.NO_MEASUREMENT)] * (self.unmeasured >= IN_A_ROW))
            self.upkeep()

    def plc_asks(self, flag: object) -> None:
        """A fallback tag that cannot be read counts as asking."""
        name, on = fallback_switch("plc"), flag is None or bool(flag)
        if on != (name in self.recorder.state.switches):
            why = "its tag cannot be read" if flag is None else f"its tag is {'set' if on else 'clear'}"
            self.recorder.record(Switch(name, on, "PLC", why), durable=True)

    def upkeep(self) -> None:
        self.recorder.catch_up()
        card = self.supervisor.card
        for latch in self.recorder.state.due(card if isinstance(card, Card) else None):
            self.recorder.record(latch, durable=True)
        self.alarms.report("switches", *self.recorder.state.holds())
        self.recorder.upkeep()

    def status(self) -> dict[str, Any]:
        state, worker = self.recorder.state, self.supervisor.worker
        lasting = [f.fault for part, group in self.alarms.by_part.items() if part != "coil" for f in group]
        consequences = {fault.consequence for fault in lasting} | ({"formula"} if worker is None else set())
        source = "formula" if "formula" in consequences else "model"
        if "no answer" in consequences or (source == "formula" and not self.line.setpoint.formula):
            source = "none"
        return {
            "line": self.line.line,
            "online": True,
            "mode": self.line.mode,
            "health": self.alarms.health.name.lower(),
            "source": source,  # for the next ordinary coil
            "has_formula": self.line.setpoint.formula is not None,
            "fallback": fallback_state(state.switches),
            "links": {
                "plc": self.plc_interval_ms is not None,
                "mqtt": self.line.mqtt and self.broker_linked and Fault.MQTT_DOWN not in self.alarms.standing,
            },
            "plc_interval_ms": self.plc_interval_ms,
            "bundle": worker and {"id": worker.id, "model": worker.card.model, "origin": worker.card.origin},
            "alarms": self.alarms.listed(),
            "scores": state.drift.scores(),
            "counts": [{"source": s, "reason": r, "coils": n} for (s, r), n in self.counts.items()],
            "last": self.last,
            "line_hash": self.line_hash,
            "started": clock.iso(self.started),
            "time": clock.iso(time.time()),
        }
