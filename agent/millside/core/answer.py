"""A decision as the outside world sees it: in the PLC, on MQTT, on the web page and in status."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from millside.core.account import Fate, fate_of
from millside.core.decide import withdraw
from millside.core.faults import Fault, Finding
from millside.core.line import Line
from millside.core.records import Ack, Decision, Delivery
from millside.core.status import Answer

WITHDRAWN = {Fate.UNDELIVERED: Fault.PLC_WRITE, Fate.SUPERSEDED: Fault.SUPERSEDED}


def answer_of(
    line: Line,
    number: int,
    decision: Decision,
    delivery: Delivery | None,
    ack: Ack | None,
    spell: Callable[[float], str],
) -> Answer:
    """`number` is the decision's id in the journal, and `spell` writes out a time."""
    fate = fate_of(decision, delivery, ack)
    if delivery and fate in WITHDRAWN:  # no other reader may take what the PLC did not get
        decision = replace(decision, findings=list(decision.findings))
        withdraw(decision, Finding.of(WITHDRAWN[fate], delivery.detail))
    request = decision.request
    outputs: dict[str, Any] = dict(line.law.output_values(decision))
    if line.law.gives_trims:
        outputs["binding"] = decision.trim.binding if decision.trim else None
    return Answer(
        id=number or None,
        line=line.line,
        coil_id=request.coil_id,
        sequence=request.sequence,
        time=spell(request.time),
        expires=spell(request.time + line.answer_life_s),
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
