"""Tells the listeners and the alarms about each coil: its answer, what the PLC did, and its result."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice

from millside.core.account import Fate
from millside.core.coil import Doubt
from millside.core.faults import Fault, Finding
from millside.core.records import Ack, Gap, Outcome, Record, Source
from millside.core.status import Answer
from millside.journal.database import Entry
from millside.service.recorder import Recorder

IN_A_ROW = 5  # refused answers, or bars with no measurement, that raise an alarm


class Announcer:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.line = recorder.line
        self.alarms = recorder.alarms
        self.listeners: list[Callable[[Answer], None]] = []  # of each new answer; none of them may wait
        self.fate_listeners: list[Callable[[Answer], None]] = []  # of what the PLC then did with it
        self.last: Answer | None = None
        self.counts: Counter[tuple[Source, str]] = Counter()
        self.refused_in_a_row = 0
        self.missed = 0
        self.recorder.listeners.append(self._noted)

    def announce(self, entry: Entry) -> Answer:
        """A new answer, once its write to the PLC has ended."""
        last = self._show_as_last(entry)
        self.counts[last.source, last.reason] += 1
        for listener in self.listeners:
            listener(last)
        return last

    def recall_last_coil(self) -> None:
        """At the start, so that the screens and alarms are as they were before."""
        with self.recorder.guarded():
            latest = list(self.recorder.opened().entries(newest_first=True, limit=4 * IN_A_ROW))
            self._count_refusals(entry.fate for entry in reversed(latest))
            if latest:
                self._show_as_last(latest[0])
            self.alarms.backdate(self.recorder.state, self.recorder.opened())
        self._check_results()

    def _show_as_last(self, entry: Entry) -> Answer:
        self.last = entry.answer(self.line)
        # Other parts raise and clear the lasting alarms. But a journal that takes the agent's small probe may
        # still refuse every coil.
        findings = [
            finding
            for finding in entry.decision.findings
            if finding.fault.scope == "this coil" or finding.fault is Fault.JOURNAL_DOWN
        ]
        if entry.delivery and entry.delivery.state == "failed" and self.last.fate is not Fate.APPLIED:
            findings.append(Finding.of(Fault.PLC_WRITE, entry.delivery.detail))
        self.alarms.report("coil", *findings, since=entry.decision.request.time)
        return self.last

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
        self._count_refusals([entry.fate])
        is_last = self.last is not None and self.last.id == entry.id
        answer = self._show_as_last(entry) if is_last else entry.answer(self.line)
        for listener in self.fate_listeners:
            listener(answer)

    def _count_refusals(self, fates: Iterable[Fate]) -> None:
        for fate in fates:
            if fate in (Fate.APPLIED, Fate.SHADOW):
                self.refused_in_a_row = 0
            elif fate is Fate.REFUSED and self.line.mode == "live":
                self.refused_in_a_row += 1
        self.alarms.report_if(self.refused_in_a_row >= IN_A_ROW, "acks", Finding.of(Fault.PLC_REJECTED))

    def _check_results(self) -> None:
        recent = self.recorder.state.recent
        finished = (coil for coil in reversed(recent.coils) if coil.outcome)
        latest = islice(finished, IN_A_ROW)
        blind = [coil for coil in latest if coil.claimed is None or coil.doubt is Doubt.IMPOSSIBLE]
        has_gauge = self.line.law.aim_input and self.line.plc.result and self.line.plc.result.measured
        trims_unchecked = len(blind) == IN_A_ROW and bool(has_gauge)
        self.alarms.report_if(trims_unchecked, "measurements", Finding.of(Fault.NO_MEASUREMENT))
        missed = recent.results_missed
        detail = "it went back" if missed is None else f"{missed} before result {recent.result_counter}"
        self.alarms.report_if(missed != 0, "results", Finding.of(Fault.RESULTS_MISSED, detail))
