"""Where the PLC link hands in requests and results: each is decided, journalled and only then passed on."""

import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import replace
from itertools import islice, takewhile

from millside.core.account import Fate
from millside.core.answer import answer_of
from millside.core.decide import decide, withdraw
from millside.core.faults import Fault, Finding
from millside.core.formatting import setpoint_text
from millside.core.line import Line
from millside.core.model_card import Card
from millside.core.records import (
    AGENT,
    Ack,
    Decision,
    Delivery,
    Gap,
    Outcome,
    Record,
    Request,
    Situation,
    Source,
    Switch,
    skipped,
)
from millside.core.source import next_source
from millside.core.state import LATCHES, fallback_switch
from millside.core.status import Answer, CoilCount, LinkStates, RunningBundle, Status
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
NOT_PER_COIL |= {Fault.STEP_TEST, Fault.HISTORY_INCOMPLETE, Fault.FEED_DOWN, *LATCHES}


class Coordinator:
    def __init__(self, line: Line, line_hash: str, pulse: Callable[[], None]) -> None:
        self.line = line
        self.line_hash = line_hash
        self.pulse = pulse  # tells the watchdog that the request loop is alive
        self.alarms = Alarms()
        self.recorder = Recorder(line, self.alarms)
        self.supervisor = Supervisor(self.recorder)
        self.listeners: list[Callable[[Answer], None]] = []  # of each new answer; none of them may wait
        self.fate_listeners: list[Callable[[Answer], None]] = []  # of what the PLC then did with it
        self.add_feed_inputs: Callable[[Request], Awaitable[None]] | None = None
        self.plc_interval_ms: float | None = None  # as the PLC revised it; None with no link
        self.broker_linked = False
        self.started = time.time()
        self.is_first_run = False
        self.last: Answer | None = None
        self.counts: Counter[tuple[Source, str]] = Counter()
        self.rejected = self.missed = 0
        self.last_request: tuple[int | None, str | None] | None = None  # its sequence and coil id
        self.recorder.listeners.append(self._noted)

    async def decide(self, request: Request) -> Entry:
        self._mind_the_gap(request)
        if self.add_feed_inputs and not request.refusal:
            await self.add_feed_inputs(request)
        informed = self.recorder.catch_up()
        async with self.supervisor.busy:
            worker = self.supervisor.worker
            try:
                case = self.recorder.state.open(self.supervisor.card, request)
                answer, correction = await self.supervisor.predict(case.row)
                decision = decide(case, answer, correction)
            except Exception as error:
                log.exception("Coil %s could not be decided", request.coil_id)
                decision = Decision(
                    replace(request, values={}, raw=request.values), Situation(), self.line.mode
                )
                withdraw(decision, Finding.of(Fault.AGENT_ERROR, repr(error)))
        decision.bundle = worker.id if worker else None
        decision.line, decision.line_hash = self.line.line, self.line_hash
        number = self.recorder.append(decision, durable=True) if informed else 0
        if not number:
            withdraw(decision, Finding.of(Fault.JOURNAL_DOWN, self.recorder.failure))
            self.recorder.keep(decision)
            self.alarms.report("coil", decision.reason)  # now, as the journal may recover during the write
        return Entry(number, decision)

    def _last_request(self) -> tuple[int | None, str | None]:
        recent = self.recorder.state.recent
        return self.last_request or (recent.sequence, recent.coil_id)

    def _mind_the_gap(self, request: Request) -> None:
        missed = skipped(self._last_request()[0], request.sequence)
        if missed != 0:
            self.recorder.keep(Gap(missed))
        self.last_request = request.sequence, request.coil_id

    def linked(self, sequence: int | None, coil_id: str) -> None:
        """A request that stands in the PLC unanswered. Unless it is the last one, coils were missed."""
        last_sequence, last_coil = self._last_request()
        if last_coil is None or (sequence, coil_id) == (last_sequence, last_coil):
            return
        self.last_request = sequence, coil_id
        between = skipped(last_sequence, sequence) if sequence and last_sequence is not None else None
        missed = None if between is None else between + 1
        self.recorder.record(Gap(missed, sequence, "" if sequence == 0 else coil_id))

    def delivered(self, entry: Entry, delivery: Delivery) -> None:
        entry.delivery = delivery
        delivery.ack_expected = self.line.plc.ack is not None
        last = self._show_as_last(entry)
        self.counts[last.source, last.reason] += 1
        for listener in self.listeners:
            listener(last)
        self.recorder.keep(delivery)
        self.upkeep()
        about = f"{setpoint_text(last.setpoint, last.unit)} ({last.source}, {last.reason})"
        log.info("Coil %s: %s in %.1f ms", last.coil_id, about, delivery.latency_ms)

    def recall_last_coil(self) -> None:
        """At the start, so that the screens and alarms are as they were before."""
        with self.recorder.guarded():
            latest = list(self.recorder.opened().entries(newest_first=True, limit=4 * IN_A_ROW))
            fates = takewhile(lambda fate: fate is not Fate.APPLIED, (entry.fate for entry in latest))
            self._note_refusals(list(fates).count(Fate.REFUSED))
            if latest:
                self._show_as_last(latest[0])
            self.alarms.backdate(self.recorder.state, self.recorder.opened())
        self._check_results()

    def _answer(self, entry: Entry) -> Answer:
        return answer_of(self.line, entry.id, entry.decision, entry.delivery, entry.ack, clock.iso)

    def _show_as_last(self, entry: Entry) -> Answer:
        self.last = self._answer(entry)
        findings = [finding for finding in entry.decision.findings if finding.fault not in NOT_PER_COIL]
        if entry.delivery and entry.delivery.state == "failed" and self.last.fate is not Fate.APPLIED:
            findings.append(Finding.of(Fault.PLC_WRITE, entry.delivery.detail))
        self.alarms.report("coil", *findings, since=entry.decision.request.time)
        return self.last

    def follows_another_agent(self) -> None:
        """Its switches are in its own state folder, and its fallback may have been on."""
        why = "this PLC was last served from another state folder"
        self.recorder.record(Switch(Fault.SWITCHES_LOST.key, True, AGENT, why))

    def acknowledged(self, coil_id: str | None, sequence: int | None, accepted: bool) -> None:
        if coil_id is None and self.last:
            coil_id = self.last.coil_id
        if coil_id is not None:
            self.recorder.record(Ack(coil_id, sequence, accepted))

    def _noted(self, record: Record) -> None:
        """A record has reached the journal, from here or from another process."""
        if isinstance(record, Outcome):
            self._check_results()
        elif isinstance(record, Gap):
            self.missed += record.requests or 0
        elif isinstance(record, Ack) and (entry := self.recorder.opened().entry(record.request or 0)):
            self._tell_fate(entry)

    def _tell_fate(self, entry: Entry) -> None:
        """Once the PLC has said what it did with an answer."""
        if entry.fate is Fate.APPLIED:
            self._note_refusals(0)
        elif entry.fate is Fate.REFUSED:
            self._note_refusals(self.rejected + 1)
        is_last = self.last is not None and self.last.id == entry.id
        answer = self._show_as_last(entry) if is_last else self._answer(entry)
        for listener in self.fate_listeners:
            listener(answer)

    def _note_refusals(self, in_a_row: int) -> None:
        self.rejected = in_a_row
        self.alarms.report_if(self.rejected >= IN_A_ROW, "acks", Finding.of(Fault.PLC_REJECTED))

    def finished(self, outcome: Outcome, found_on_connecting: bool = False) -> None:
        """Takes a result, or a part of one. The journal finds its request, and leaves out a repeat."""
        if found_on_connecting:
            outcome.steady = None  # no one knows when that coil ended
        # What the line reports is unknown until it comes, here or in another part.
        outcome.unreadable = sorted({*outcome.unreadable, *self.line.results} - outcome.values().keys())
        self.recorder.keep(outcome)
        self.upkeep()

    def _check_results(self) -> None:
        recent = self.recorder.state.recent
        outcomes = (coil.outcome for coil in reversed(recent.coils) if coil.outcome)
        blind = [outcome for outcome in islice(outcomes, IN_A_ROW) if outcome.measured is None]
        has_gauge = self.line.law.aim_input and self.line.plc.result and self.line.plc.result.measured
        trims_unchecked = len(blind) == IN_A_ROW and bool(has_gauge)
        self.alarms.report_if(trims_unchecked, "measurements", Finding.of(Fault.NO_MEASUREMENT))
        missed = recent.results_missed
        detail = "it went back" if missed is None else f"{missed} before result {recent.result_counter}"
        self.alarms.report_if(missed != 0, "results", Finding.of(Fault.RESULTS_MISSED, detail))

    def plc_asks(self, flag: object) -> None:
        """A fallback tag that cannot be read counts as asking."""
        name, on = fallback_switch("plc"), flag is None or bool(flag)
        if on != (name in self.recorder.state.switches):
            why = "its tag cannot be read" if flag is None else f"its tag is {'set' if on else 'clear'}"
            self.recorder.record(Switch(name, on, "PLC", why))

    def upkeep(self) -> None:
        self.recorder.catch_up()
        card = self.supervisor.card
        for latch in self.recorder.state.due(card if isinstance(card, Card) else None):
            self.recorder.record(latch)
        self.alarms.report("switches", *self.recorder.state.restrictions())
        self.alarms.report("law", *self.recorder.state.recent.law_memory.restrictions())
        self.recorder.upkeep()
        self.supervisor.teach()

    def report_broker(self, troubles: list[Finding]) -> None:
        self.broker_linked = all(trouble.fault is not Fault.MQTT_DOWN for trouble in troubles)
        self.alarms.report("mqtt", *troubles)

    def status(self) -> Status:
        state, worker, card = self.recorder.state, self.supervisor.worker, self.supervisor.card
        has_formula = self.line.setpoint.formula is not None
        lasting = [f for part, findings in self.alarms.by_part.items() if part != "coil" for f in findings]
        if isinstance(card, Finding):
            lasting.append(card)
        bundle = None
        if worker:
            bundle = RunningBundle(id=worker.id, model=worker.card.model, origin=worker.card.origin)
        return Status(
            line=self.line.line,
            online=True,
            mode=self.line.mode,
            health=self.alarms.health.name.lower(),
            source=next_source(lasting, has_formula=has_formula),
            has_formula=has_formula,
            fallback=fallback_state(state.switches),
            links=LinkStates(
                plc=self.plc_interval_ms is not None, mqtt=self.broker_linked if self.line.mqtt else None
            ),
            plc_interval_ms=self.plc_interval_ms,
            bundle=bundle,
            alarms=self.alarms.listed(),
            scores=state.drift.scores(),
            counts=tuple(CoilCount(source=s, reason=r, coils=n) for (s, r), n in self.counts.items()),
            missed=self.missed,
            last=self.last,
            line_hash=self.line_hash,
            started=clock.iso(self.started),
            time=clock.iso(time.time()),
        )
