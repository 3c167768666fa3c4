"""The output tags: checked once on connecting, then written in the order that a PLC can trust."""

import math
from dataclasses import dataclass
from typing import Any

from asyncua import ua

from millside.core.answer import numbers
from millside.core.faults import Fault
from millside.core.line import Line
from millside.core.records import SOURCE_CODES, Decision
from millside.plc.checksum import COVERED, RAW, checksum
from millside.plc.layout import PER_STAND, output_nodes, plc_tags
from millside.plc.session import LinkError, Session
from millside.plc.values import INTEGERS, REALS, Type, status, variant

NUMBERS = (*INTEGERS, *REALS)
ACCEPTED = {
    "valid": (Type.Boolean, *NUMBERS),
    "heartbeat": (Type.Boolean, *NUMBERS),
    "coil_id": (Type.String, Type.ByteString, *NUMBERS),
    "reason": (Type.String, *NUMBERS),
    "sequence": tuple(INTEGERS),
    "checksum": (Type.Int32, Type.UInt32, Type.Int64, Type.UInt64),
}

Writes = list[tuple[ua.NodeId, ua.Variant]]


@dataclass
class Target:
    node: ua.NodeId
    kind: Type
    length: int | None  # of an array


async def inspect(session: Session, line: Line) -> tuple[dict[str, list[Target]], list[str]]:
    """Reads each output's type and access, and lists all that is wrong with them."""
    texts = output_nodes(line)
    places = [(name, text) for name in texts for text in texts[name]]
    nodes = [session.resolve(text) for _, text in places]
    attributes = (ua.AttributeIds.Value, ua.AttributeIds.DataType, ua.AttributeIds.UserAccessLevel)
    values, types, levels = [await session.read(nodes, attribute) for attribute in attributes]
    targets: dict[str, list[Target]] = {}
    problems = []
    uses = [(session.resolve(tag.node), key) for tag in plc_tags(line) for key in tag.keys]
    for (name, text), node, data, declared, level in zip(places, nodes, values, types, levels, strict=True):
        value, type_id = data.to_python(), declared.to_python()
        kind = data.Value.VariantType if data.Value else Type.Null
        if type_id is not None and type_id.NamespaceIndex == 0 and type_id.Identifier in range(1, 16):
            kind = Type(type_id.Identifier)
        length = len(value) if isinstance(value, list) else None
        wanted = len(line.mill.ranges) if line.mill and name in PER_STAND and len(texts[name]) == 1 else None
        if type_id is None:
            problems.append(f"{text}: {status(declared)}")
        elif not (level.to_python() or 0) & ua.AccessLevel.CurrentWrite.mask:
            problems.append(f"{text} is not writable")
        elif kind not in ACCEPTED.get(name, NUMBERS):
            problems.append(f"{text} is {kind.name}, which cannot hold the {name}")
        elif length != wanted and not (name == "coil_id" and kind == Type.Byte):
            problems.append(f"{text} has {length or 'no'} elements, and needs {wanted or 'none'}")
        elif others := [key for used, key in uses if used == node and key != f"outputs.{name}"]:
            problems.append(f"{text} is also plc.{others[0]}, which outputs.{name} would overwrite")
        elif kind in INTEGERS and (lost := _lost_in_integer(line, name, INTEGERS[kind])):
            problems.append(f"{text} is {kind.name}, which cannot hold {lost} at this scale")
        targets.setdefault(name, []).append(Target(node, kind, length))
    return targets, problems


def _lost_in_integer(line: Line, name: str, whole: range) -> str | None:
    """What would not fit, or would be rounded by more than a twentieth."""
    assert line.plc.outputs
    scale = line.plc.outputs.mapped()[name].scale
    if name == "speed_slope" and line.heater:
        slope = line.heater.speed_slope
        return None if math.isclose(round(slope / scale) * scale, slope, rel_tol=0.05) else f"{slope:g}"
    if name in ("setpoint", "prediction") and not line.mill:
        low, high = line.setpoint.limits
        fits = round(low / scale) in whole and round(high / scale) in whole
        return None if fits and abs(scale) / 2 <= (high - low) / 20 else f"{low:g} to {high:g}"
    return None


class Outputs:
    def __init__(self, session: Session, line: Line, targets: dict[str, list[Target]]) -> None:
        self.session = session
        self.line = line
        self.targets = targets
        self.tags = line.plc.outputs.mapped() if line.plc.outputs else {}
        self.beats = 0

    async def clear(self) -> None:
        await self.session.write(self._writes("valid", False))

    async def beat(self) -> None:
        if "heartbeat" in self.targets:
            self.beats = self.beats % 100 + 1
            toggles = self.targets["heartbeat"][0].kind == Type.Boolean
            await self.session.write(self._writes("heartbeat", self.beats % 2 if toggles else self.beats))

    async def answer(self, decision: Decision, echo: str) -> None:
        """`echo` is the coil id as the PLC wrote it. A multi-node write is not atomic, hence three calls."""
        await self.clear()
        try:
            payload = self._payload(decision, echo)
            commit = self._writes("valid", decision.valid) + self._writes(
                "sequence", decision.request.sequence
            )
        except (ValueError, OverflowError) as error:
            raise LinkError(str(error), Fault.PLC_WRITE) from error
        await self.session.write(payload)
        await self.session.write(commit)

    def _payload(self, decision: Decision, echo: str) -> Writes:
        writes = {name: self._scaled(name, value) for name, value in numbers(decision).items()}
        covered: list[float] = []
        for _, written in (write for name in COVERED for write in writes[name]):
            covered += written.Value if isinstance(written.Value, list) else [written.Value]
        reason = decision.reason.fault
        as_text = any(target.kind == Type.String for target in self.targets.get("reason", ()))
        return [
            *(write for group in writes.values() for write in group),
            *self._writes("source", SOURCE_CODES[decision.source]),
            *self._writes("reason", reason.key if as_text else reason.code),
            *self._writes("coil_id", self._echo(echo)),
            *self._writes(
                "checksum", checksum(decision.request.sequence or 0, decision.valid, echo, covered)
            ),
        ]

    def _echo(self, text: str) -> Any:
        length = self.targets["coil_id"][0].length
        return text if length is None else list(text.encode(errors=RAW).ljust(length, b"\0"))

    def _scaled(self, name: str, value: float | list[float] | None) -> Writes:
        if name not in self.tags:
            return []
        if value is None:
            value = (
                [math.nan] * len(self.line.mill.ranges) if self.line.mill and name in PER_STAND else math.nan
            )
        scale = self.tags[name].scale
        return self._writes(name, [v / scale for v in value] if isinstance(value, list) else value / scale)

    def _writes(self, name: str, value: Any) -> Writes:
        targets = self.targets.get(name, [])
        values = value if len(targets) > 1 else [value]
        return [(target.node, variant(v, target.kind)) for target, v in zip(targets, values, strict=False)]
