"""The named values that the OPC UA server and Sparkplug both show."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from millside.core.faults import Fault
from millside.core.line import Line
from millside.core.records import SOURCE_CODES
from millside.frontend.feed import Status, seconds

Kind = Literal["Boolean", "Int32", "Int64", "Double", "String", "DateTime"]

# The numbers of DeviceHealthEnumeration in OPC 10000-100.
HEALTH_CODES = {
    "good": 0,
    "failure": 1,
    "function_check": 2,
    "out_of_specification": 3,
    "maintenance_required": 4,
}
VALID = "Answer.Valid"
# All that is known while the agent is silent.
SILENT = {VALID: False, "Status.Online": False, "Status.Health": "failure", "Status.HealthCode": 1}


@dataclass(frozen=True)
class Point:
    name: str
    kind: Kind
    about: str
    path: tuple[str | int, ...]  # to its value, in the answer or the status
    unit: str = ""
    length: int = 0  # of an array

    def find(self, facts: Any) -> Any:
        """None where there is no value."""
        for step in self.path:
            facts = facts and (facts[step] if isinstance(step, int) else facts.get(step))
        return None if isinstance(facts, float) and not math.isfinite(facts) else facts


def answer_points(line: Line) -> list[Point]:
    """`Valid` comes last, as it must be written last."""
    rows: list[tuple[str, Kind, str, str, str]] = [
        ("CoilId", "String", "The coil that this answer is for.", "coil_id", ""),
        ("Sequence", "Int64", "The trigger's value.", "sequence", ""),
        ("Time", "DateTime", "When the PLC asked.", "time", ""),
        ("Expires", "DateTime", "When the answer is too old to apply.", "expires", ""),
        ("Source", "String", "model, formula or none.", "source", ""),
        ("SourceCode", "Int32", "0 none, 1 model, 2 formula.", "source_code", ""),
        ("Reason", "String", "The reason's name in the fault table.", "reason", ""),
        ("ReasonCode", "Int32", "The reason's code.", "reason_code", ""),
        ("ReasonText", "String", "The reason in words.", "reason_text", ""),
        ("Latency", "Double", "From noticing the trigger to the answer.", "latency_ms", "ms"),
    ]
    if line.mill:
        rows += [
            ("CrownBefore", "Double", "The predicted crown at Level 2's preset.", "prediction", "µm"),
            ("CrownAfter", "Double", "The predicted crown with the trim.", "crown_after", "µm"),
            ("Binding", "String", "The limit or rule that decided the trim's size.", "binding", ""),
        ]
    else:
        rows += [("Setpoint", "Double", "The recommended setpoint.", "setpoint", line.unit)]
    if line.heater:
        rows += [
            ("ReferenceSpeed", "Double", "The speed that the setpoint is for.", "reference_speed", "m/min"),
            ("SpeedSlope", "Double", "The setpoint's change with speed.", "speed_slope", "K/(m/min)"),
        ]
    points = [Point(f"Answer.{name}", kind, about, (key,), unit) for name, kind, about, key, unit in rows]
    if line.mill:
        points += _stand_points(len(line.mill.ranges), line.unit)
    return [*points, Point(VALID, "Boolean", "The answer may be applied now.", ("valid",))]


def _stand_points(stands: int, unit: str) -> list[Point]:
    """As arrays, and one by one for the many readers that cannot take an array."""
    points = []
    for name, about in (("Setpoint", "Preset plus trim."), ("Preset", "Level 2's."), ("Trim", "The change.")):
        points.append(Point(f"Answer.{name}", "Double", about, (name.lower(),), unit, stands))
        points += [
            Point(f"Answer.F{k + 1}.{name}", "Double", about, (name.lower(), k), unit) for k in range(stands)
        ]
    return points


STATUS_POINTS = [
    Point("Status.Online", "Boolean", "The agent is reporting.", ("online",)),
    Point("Status.Line", "String", "The line's name.", ("line",)),
    Point("Status.Mode", "String", "live or shadow.", ("mode",)),
    Point(
        "Status.Source", "String", "What the next ordinary coil gets: model, formula or none.", ("source",)
    ),
    Point("Status.Health", "String", "NAMUR NE 107 status.", ("health",)),
    Point(
        "Status.HealthCode",
        "Int32",
        "0 good, 1 failure, 2 function check, 3 out of specification, 4 maintenance required.",
        ("health_code",),
    ),
    Point("Status.PlcLink", "Boolean", "The PLC is connected.", ("links", "plc")),
    Point("Status.MqttLink", "Boolean", "The broker is connected.", ("links", "mqtt")),
    Point("Status.Bundle", "String", "The id of the running bundle.", ("bundle", "id")),
    Point("Status.Coils", "Int64", "Requests since the agent started.", ("coils",)),
    Point("Fallback.On", "Boolean", "Someone asks for the fallback.", ("fallback", "on")),
    Point("Fallback.Why", "String", "Who asks, from where, and why.", ("why",)),
    Point("Fallback.Latched", "Boolean", "One of the agent's own latches is closed.", ("latched",)),
    Point("Alarms.Count", "Int32", "How many alarms stand.", ("alarm_count",)),
    Point("Alarms.Text", "String", "The most severe alarm.", ("alarm_text",)),
    Point("Alarms.Action", "String", "What to do about it.", ("alarm_action",)),
    *(Point(f"Alarms.Active.{f.key}", "Boolean", f.text, ("standing", f.key)) for f in Fault if f.health),
]


def answer_facts(answer: dict[str, Any]) -> dict[str, Any]:
    times = {key: seconds(answer[key]) for key in ("time", "expires")}
    return answer | times | {"source_code": SOURCE_CODES[answer["source"]]}


def status_facts(status: Status) -> dict[str, Any]:
    standing = {alarm["reason"]: alarm for alarm in status["alarms"]}
    worst = status["alarms"][0] if standing else dict.fromkeys(("text", "detail", "action"), "")
    return status | {
        "health_code": HEALTH_CODES[status["health"]],
        "coils": sum(count["coils"] for count in status["counts"]),
        "why": standing.get(Fault.FALLBACK_ON.key, {}).get("detail", ""),
        "latched": bool(status["fallback"]["latches"]),
        "requested": any(ask["channel"] == "opcua" for ask in status["fallback"]["asks"]),
        "alarm_count": len(standing),
        "alarm_text": worst["text"] + (worst["detail"] and f" ({worst['detail']})"),
        "alarm_action": worst["action"],
        "standing": {fault.key: fault.key in standing for fault in Fault},
    }
