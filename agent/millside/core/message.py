"""A decision as the outside world sees it, on MQTT, the OPC UA server, the web page and in status."""

from collections.abc import Callable
from typing import Any

from millside.core.line import Line
from millside.core.records import Decision


def message(line: Line, decision: Decision, spell: Callable[[float], str]) -> dict[str, Any]:
    request, trim = decision.request, decision.trim
    fields = {
        "line": line.line,
        "coil_id": request.coil_id,
        "sequence": request.sequence,
        "time": spell(request.time),
        "expires": spell(request.time + line.answer_life_s),
        "mode": decision.mode,
        "source": decision.source,
        "valid": decision.valid,
        "reason": decision.reason.reason,
        "reason_code": decision.reason.fault.code,
        "reason_text": str(decision.reason),
        "setpoint": decision.setpoint,
        "unit": line.unit,
        "prediction": trim.crown_before if trim else decision.setpoint,
        "interval": decision.interval,
        "bundle": decision.bundle,
    }
    if line.mill:
        fields |= {name: getattr(trim, name, None) for name in ("preset", "trim", "crown_after", "binding")}
    if line.heater:
        fields |= {"reference_speed": decision.reference_speed, "speed_slope": decision.speed_slope}
    return fields
