"""The named values that the OPC UA server and Sparkplug both show."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Generic, Literal, TypeVar

from millside.core.faults import Fault
from millside.core.law import LawOutput
from millside.core.line import Line
from millside.core.records import SOURCE_CODES
from millside.core.status import Answer, Status
from millside.system import clock

Told = TypeVar("Told", Answer, Status)
Kind = Literal["Boolean", "Int32", "Int64", "Double", "String", "DateTime"]

# The numbers of DeviceHealthEnumeration in OPC 10000-100.
HEALTH_CODES = {
    "good": 0,
    "failure": 1,
    "function_check": 2,
    "out_of_specification": 3,
    "maintenance_required": 4,
}


@dataclass(frozen=True, eq=False)
class Point(Generic[Told]):
    name: str
    kind: Kind
    about: str
    read: Callable[[Told], object]
    unit: str = ""
    length: int = 0  # of an array

    def value(self, told: Told | None) -> object:
        """None where there is no value. But with no answer, there is no valid one."""
        if told is None:
            return False if self is VALID else None
        value = self.read(told)
        return None if isinstance(value, float) and not math.isfinite(value) else value


VALID: Point[Answer] = Point("Answer.Valid", "Boolean", "The answer may be applied now.", lambda a: a.valid)
# All that is known while the agent is silent.
SILENT = {VALID.name: False, "Status.Online": False, "Status.Health": "failure", "Status.HealthCode": 1}
COMMON_POINTS: list[Point[Answer]] = [
    Point("Answer.CoilId", "String", "The coil that this answer is for.", lambda a: a.coil_id),
    Point("Answer.Sequence", "Int64", "The trigger's value.", lambda a: a.sequence),
    Point("Answer.Time", "DateTime", "When the PLC asked.", lambda a: clock.seconds(a.time)),
    Point("Answer.Expires", "DateTime", "When it is too old to apply.", lambda a: clock.seconds(a.expires)),
    Point("Answer.Source", "String", "model, formula or none.", lambda a: a.source),
    Point("Answer.SourceCode", "Int32", "0 none, 1 model, 2 formula.", lambda a: SOURCE_CODES[a.source]),
    Point("Answer.Reason", "String", "The reason's name in the fault table.", lambda a: a.reason),
    Point("Answer.ReasonCode", "Int32", "The reason's code.", lambda a: a.reason_code),
    Point("Answer.ReasonText", "String", "The reason in words.", lambda a: a.reason_text),
    Point("Answer.Fate", "String", "What became of it, such as applied or refused.", lambda a: a.fate.value),
    Point("Answer.Latency", "Double", "From the trigger to the answer.", lambda a: a.latency_ms, "ms"),
]


def answer_points(line: Line) -> list[Point[Answer]]:
    """`Valid` comes last, as it must be written last."""
    points = list(COMMON_POINTS)
    for key, output in line.law.outputs().items():
        if output.title:
            points += _output_points(key, output)
    if line.law.gives_trims:
        about = "The limit or rule that decided the trim's size."
        points.append(Point("Answer.Binding", "String", about, attrgetter("binding")))
    return [*points, VALID]


def _output_points(key: str, output: LawOutput) -> list[Point[Answer]]:
    """An array also comes one stand at a time, for the many readers that cannot take an array."""

    def element(stand: int, answer: Answer) -> object:
        values = getattr(answer, key)
        return values[stand] if values else None

    title, about, unit, stands = output.title, output.about, output.unit, output.length or 0
    points: list[Point[Answer]] = [Point(f"Answer.{title}", "Double", about, attrgetter(key), unit, stands)]
    for stand in range(stands):
        points.append(Point(f"Answer.F{stand + 1}.{title}", "Double", about, partial(element, stand), unit))
    return points


def _stands(fault: Fault, status: Status) -> bool:
    return status.alarm(fault) is not None


_CODES = "0 good, 1 failure, 2 function check, 3 out of specification, 4 maintenance required."
STATUS_POINTS: list[Point[Status]] = [
    Point("Status.Online", "Boolean", "The agent is reporting.", lambda s: s.online),
    Point("Status.Line", "String", "The line's name.", lambda s: s.line),
    Point("Status.Mode", "String", "live or shadow.", lambda s: s.mode),
    Point("Status.Source", "String", "What the next coil gets: model, formula or none.", lambda s: s.source),
    Point("Status.Headline", "String", "How the line is doing, as on the web page.", lambda s: s.headline),
    Point("Status.Health", "String", "NAMUR NE 107 status.", lambda s: s.health),
    Point("Status.HealthCode", "Int32", _CODES, lambda s: HEALTH_CODES[s.health]),
    Point("Status.PlcLink", "Boolean", "The PLC is connected.", lambda s: s.links.plc),
    Point("Status.MqttLink", "Boolean", "The broker is connected.", lambda s: s.links.mqtt),
    Point("Status.Bundle", "String", "The id of the running bundle.", lambda s: s.bundle and s.bundle.id),
    Point("Status.Coils", "Int64", "Requests since the agent started.", lambda s: s.coils),
    Point("Fallback.On", "Boolean", "Someone asks for the fallback.", lambda s: s.fallback.on),
    Point("Fallback.Why", "String", "Who asks, from where, and why.", attrgetter("fallback.who_asks")),
    Point("Fallback.Latched", "Boolean", "A latch is closed.", lambda s: bool(s.fallback.latches)),
    Point("Alarms.Count", "Int32", "How many alarms stand.", lambda s: len(s.alarms)),
    Point("Alarms.Text", "String", "The most severe alarm.", lambda s: str(s.alarms[0]) if s.alarms else ""),
    Point(
        "Alarms.Action", "String", "What to do about it.", lambda s: s.alarms[0].action if s.alarms else ""
    ),
    *(Point(f"Alarms.Active.{f.key}", "Boolean", f.text, partial(_stands, f)) for f in Fault if f.health),
]
