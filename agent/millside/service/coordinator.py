"""Where the PLC link hands in requests and results: each is decided, journalled and only then passed on."""

import logging
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import replace

from millside.core.decide import decide, withdraw
from millside.core.faults import Fault, Finding
from millside.core.formatting import setpoint_text
from millside.core.line import Line
from millside.core.records import (
    AGENT,
    Ack,
    Decision,
    Delivery,
    Gap,
    Outcome,
    Request,
    Situation,
    Switch,
    skipped,
)
from millside.core.results import cannot_teach, with_the_rest_unknown
from millside.core.scoreboard import why_retrain
from millside.core.source import next_source
from millside.core.state import fallback_switch
from millside.core.status import CoilCount, LeftOutCount, LinkStates, RunningBundle, Status
from millside.journal.database import Entry
from millside.journal.intake import FeedBatch, alarms_for
from millside.journal.switches import fallback_state
from millside.plc.signals import Snapshot
from millside.service.alarms import Alarms
from millside.service.announcer import Announcer
from millside.service.recorder import Recorder
from millside.service.supervisor import Supervisor
from millside.system import clock

log = logging.getLogger(__name__)

SEEN_MARK, SEEN_EVERY_S = "plc seen", 60
LONG_STRETCH_COILS, LONG_STRETCH_S = 50, 3600
TRACES_OF_A_REQUEST = ("trigger", "ack.sequence", "ack.accepted", "result.trigger")
STALLED_S = 5  # the request loop pulses twice a second


class Coordinator:
    def __init__(self, line: Line, line_hash: str) -> None:
        self.line = line
        self.line_hash = line_hash
        self.pulsed, self.marked = math.inf, -math.inf
        self.alarms = Alarms()
        self.recorder = Recorder(line, self.alarms)
        self.supervisor = Supervisor(self.recorder)
        self.announcer = Announcer(self.recorder)
        self.add_feed_inputs: Callable[[Request], Awaitable[None]] | None = None
        self.plc_interval_ms: float | None = None  # as the PLC revised it; None with no link
        self.has_linked = self.broker_linked = False
        self.started = time.time()
        self.last_request: tuple[int | None, str | None] | None = None  # its sequence and coil id

    def pulse(self, interval_ms: float | None, findings: list[Finding]) -> None:
        self.pulsed, self.plc_interval_ms = clock.steady(), interval_ms
        self.alarms.report("plc", *findings)
        if interval_ms is not None and self.pulsed - self.marked > SEEN_EVERY_S:
            self.marked = self.pulsed
            with self.recorder.guarded():
                self.recorder.opened().set_mark(SEEN_MARK, round(self.pulsed))

    async def decide(self, request: Request) -> Entry:
        if (missed := skipped(self._last_request()[0], request.sequence)) != 0:
            self.recorder.keep(Gap(missed))
        self.last_request = request.sequence, request.coil_id
        if self.add_feed_inputs and not request.refusal:
            await self.add_feed_inputs(request)
        caught_up = self.recorder.catch_up()
        async with self.supervisor.busy:
            worker = self.supervisor.worker
            try:
                case = self.recorder.state.open(self.supervisor.card, request)
                answer, correction = await self.supervisor.predict(case)
                decision = decide(case, answer, correction)
            except Exception as error:
                log.exception("Coil %s could not be decided", request.coil_id)
                decision = Decision(
                    replace(request, values={}, raw=request.values), Situation(), self.line.mode
                )
                withdraw(decision, Finding.of(Fault.AGENT_ERROR, repr(error)))
        decision.bundle = worker.id if worker else None
        decision.line, decision.line_hash = self.line.line, self.line_hash
        number = self.recorder.append(decision, durable=True) if caught_up else 0
        if not number:
            withdraw(decision, Finding.of(Fault.JOURNAL_DOWN, self.recorder.failure))
            self.recorder.keep(decision)
            self.alarms.report("coil", decision.reason)  # now, as the journal may recover during the write
        return Entry(number, decision)

    def _last_request(self) -> tuple[int | None, str | None]:
        recent = self.recorder.state.recent
        return self.last_request or (recent.sequence, recent.coil_id)

    def connected(self, found: Snapshot) -> bool:
        """Another agent may have served the PLC in the meantime, with its own fallback switched on."""
        request, last = (found.sequence, found.coil_id), self.announcer.last
        was_shadow = last is not None and last.mode == "shadow" and not self.has_linked
        self.has_linked = True
        if request == self._last_request() and not was_shadow:
            return bool(found.sequence) or found.echo == found.coil_id  # an idle PLC always looks the same
        if self.line.mode == "live" and (why := self._why_unsure(found, was_shadow)):
            self.close_latch(Finding.of(Fault.SWITCHES_LOST, why))
            if self._last_request()[1] is None:  # so that the next start knows this request
                self.recorder.record(Gap(None, *request))
        self.linked(*request)
        return False

    def _why_unsure(self, found: Snapshot, was_shadow: bool) -> str | None:
        last_sequence, last_coil = self._last_request()
        if last_coil is None:
            has_asked = found.echo or any(map(found.value, TRACES_OF_A_REQUEST))
            return "the journal is new, and the PLC has already been asking" if has_asked else None
        if was_shadow and found.value("outputs.heartbeat"):
            return "another agent has left its heartbeat in the PLC"
        between = skipped(last_sequence, found.sequence)
        if (between or 0) + 1 >= LONG_STRETCH_COILS:
            return f"{LONG_STRETCH_COILS} coils or more went by unseen"
        if found.sequence is None:  # any other agent's answer would have replaced this one's echo
            went_on = found.coil_id not in ("", last_coil) and found.echo != last_coil
        else:  # the request that stands shows its own answer
            went_on = found.sequence not in (0, 1, last_sequence) and between != 0
        with self.recorder.guarded():
            seen = self.recorder.opened().mark(SEEN_MARK)
            if went_on and seen and clock.steady() - seen > LONG_STRETCH_S:
                return "the line went on unseen for over an hour"
        return None

    def has_answered(self, sequence: int | None, coil_id: str) -> bool:
        """The request that is being decided does not count: it has no answer from here yet."""
        if (last := self.announcer.last) is None:
            return False
        if (last.mode, last.coil_id) == ("live", coil_id) and sequence in (None, last.sequence):
            return True
        with self.recorder.guarded():
            entries = self.recorder.opened().entries(coil_id=coil_id, before=last.id, newest_first=True)
            live = (entry.decision.request for entry in entries if entry.decision.mode == "live")
            return any(sequence in (None, request.sequence) for request in live)
        return False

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
        last = self.announcer.announce(entry)
        self.recorder.keep(delivery)
        self.upkeep()
        about = f"{setpoint_text(last.setpoint, last.unit)} ({last.source}, {last.reason})"
        log.info("Coil %s: %s in %.1f ms", last.coil_id, about, delivery.latency_ms)

    def close_latch(self, cause: Finding) -> None:
        if cause.reason not in self.recorder.state.switches:
            self.recorder.record(Switch(cause.reason, True, AGENT, cause.detail))

    def acknowledged(self, coil_id: str | None, sequence: int | None, accepted: bool) -> None:
        if coil_id is None and self.announcer.last:
            coil_id = self.announcer.last.coil_id
        if coil_id is not None:
            self.recorder.record(Ack(coil_id, sequence, accepted))

    def finished(self, outcome: Outcome, found_on_connecting: bool = False) -> None:
        """Takes a result, or a part of one. The journal finds its request, and leaves out a repeat."""
        if found_on_connecting:  # no one knows when that coil ended, nor which scales held then
            outcome.steady, outcome.line_hash = None, self.line_hash
        self.recorder.keep(with_the_rest_unknown(outcome, self.line))
        self.upkeep()

    def take(self, batch: FeedBatch) -> None:
        """From a feed. It returns once the batch is on the disk, or raises."""
        batch.parts = [with_the_rest_unknown(part, self.line) for part in batch.parts]
        if self.recorder.take(batch).new:
            self.upkeep()

    def plc_asks(self, flag: object) -> None:
        """A fallback tag that cannot be read counts as asking."""
        name, on = fallback_switch("plc"), flag is None or bool(flag)
        if on != (name in self.recorder.state.switches):
            why = "its tag is set" if on else "its tag is clear"
            if flag is None:
                why = "its tag cannot be read"
            self.recorder.record(Switch(name, on, "PLC", why))

    def upkeep(self) -> None:
        self.recorder.catch_up()
        card = self.supervisor.worker.card if self.supervisor.worker else None
        for verdict in self.recorder.state.due(card):
            self.recorder.record(verdict)
        standing = self.recorder.state.restrictions(card)
        source = next_source([*standing, *self.alarms.by_part.get("model", ())], has_formula=True)
        if card and source == "model":  # the formula is not needed now
            standing = [each for each in standing if each.fault is not Fault.FORMULA_OFF]
        self.alarms.report("switches", *standing)
        stalled = self.plc_interval_ms is not None and clock.steady() - self.pulsed > STALLED_S
        self.alarms.report_if(stalled, "request loop", Finding.of(Fault.AGENT_STALLED))
        self.recorder.upkeep()
        self.alarms.report("intake", *alarms_for(self._left_out()))
        self.supervisor.teach()

    def _left_out(self) -> tuple[LeftOutCount, ...]:
        return *self.recorder.left_out, *cannot_teach(self.line, self.recorder.state.recent.coils)

    def report_broker(self, troubles: list[Finding]) -> None:
        self.broker_linked = all(trouble.fault is not Fault.MQTT_DOWN for trouble in troubles)
        self.alarms.report("mqtt", *troubles)

    def status(self) -> Status:
        state, worker, card = self.recorder.state, self.supervisor.worker, self.supervisor.card
        has_formula = self.line.law.formula is not None
        lasting = [f for part, findings in self.alarms.by_part.items() if part != "coil" for f in findings]
        if isinstance(card, Finding):
            lasting.append(card)
        plc_linked = self.plc_interval_ms is not None and Fault.AGENT_STALLED not in self.alarms.standing
        counts = self.announcer.counts.items()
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
            links=LinkStates(plc=plc_linked, mqtt=self.broker_linked if self.line.mqtt else None),
            plc_interval_ms=self.plc_interval_ms,
            bundle=bundle,
            alarms=self.alarms.listed(),
            scores=state.scores(worker.id if worker else None),
            not_believed=Counter(str(coil.doubt) for coil in state.recent.coils if coil.doubt),
            left_out=self._left_out(),
            authority=state.trust.authority(worker.card, state.switches) if worker else None,
            retraining=why_retrain(self.line, worker.card, state.coils_of(worker.id)) if worker else None,
            counts=tuple(CoilCount(source=s, reason=r, coils=n) for (s, r), n in counts),
            missed=self.announcer.missed,
            last=self.announcer.last,
            line_hash=self.line_hash,
            started=clock.iso(self.started),
            time=clock.iso(time.time()),
        )
