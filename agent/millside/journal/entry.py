"""A decision with all that the journal knows of it."""

from dataclasses import dataclass, field, replace
from typing import Any

from millside.core.account import Fate, fate_of, was_applied
from millside.core.decide import withdraw
from millside.core.faults import Fault, Finding
from millside.core.line import Line
from millside.core.records import Ack, Decision, Delivery, Outcome, Record, merge
from millside.core.status import Answer
from millside.system import clock

WITHDRAWN = {Fate.UNDELIVERED: Fault.PLC_WRITE, Fate.SUPERSEDED: Fault.SUPERSEDED}


@dataclass
class Entry:
    id: int
    decision: Decision
    delivery: Delivery | None = None
    ack: Ack | None = None
    outcome: Outcome | None = None  # its parts, merged
    parts: list[Outcome] = field(default_factory=list)
    result_id: int = 0  # of the latest part

    @property
    def applied(self) -> bool:
        return was_applied(self.decision, self.delivery, self.ack)

    @property
    def fate(self) -> Fate:
        return fate_of(self.decision, self.delivery, self.ack)

    def answer(self, line: Line) -> Answer:
        """As the outside world sees it: in the PLC, on MQTT, on the web page and in status."""
        decision, delivery, fate = self.decision, self.delivery, self.fate
        if delivery and fate in WITHDRAWN:  # no other reader may take what the PLC did not get
            decision = replace(decision, findings=list(decision.findings))
            withdraw(decision, Finding.of(WITHDRAWN[fate], delivery.detail))
        request = decision.request
        outputs: dict[str, Any] = dict(line.law.output_values(decision))
        if line.law.gives_trims:
            outputs["binding"] = decision.trim.binding if decision.trim else None
        return Answer(
            id=self.id or None,
            line=line.line,
            coil_id=request.coil_id,
            sequence=request.sequence,
            time=clock.iso(request.time),
            expires=clock.iso(request.time + line.answer_life_s),
            mode=decision.mode,
            source=decision.source,
            valid=decision.valid,
            reason=decision.reason.reason,
            reason_code=decision.reason.fault.code,
            reason_text=str(decision.reason),
            fate=fate,
            unit=line.unit,
            interval=decision.interval,
            correction=decision.corrected_by if decision.source == "model" else None,
            bundle=decision.bundle,
            latency_ms=delivery.latency_ms if delivery else None,
            **outputs,
        )

    def note(self, record: Record) -> None:
        if isinstance(record, Delivery):
            self.delivery = record
        elif isinstance(record, Outcome):
            self.outcome = merge(self.outcome, record)
            self.parts.append(record)
        elif isinstance(record, Ack) and record.sequence == self.decision.request.sequence:
            self.ack = record  # format 1 may have filed it under another request for the same coil
