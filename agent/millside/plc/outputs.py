"""The output tags: checked once on connecting, then written in the order that a PLC can trust."""

import math
from typing import Any

from millside.core.answer import numbers
from millside.core.faults import Fault
from millside.core.line import Line
from millside.core.records import SOURCE_CODES, Decision
from millside.plc.checksum import COVERED, RAW, checksum
from millside.plc.driver import Driver, LinkError, TagType, Write
from millside.plc.layout import PER_STAND, output_nodes, plc_tags
from millside.plc.values import INTEGERS, REALS, fitted

NUMBERS = (*INTEGERS, *REALS)
ACCEPTED = {
    "valid": ("Boolean", *NUMBERS),
    "heartbeat": ("Boolean", *NUMBERS),
    "coil_id": ("String", "ByteString", *NUMBERS),
    "reason": ("String", *NUMBERS),
    "sequence": tuple(INTEGERS),
    "checksum": ("Int32", "UInt32", "Int64", "UInt64"),
}

Writes = list[Write]
Types = dict[str, dict[str, TagType]]  # by output, then by tag


async def inspect(driver: Driver, line: Line) -> tuple[Types, list[str]]:
    """Reads each output's type and access, and lists all that is wrong with them."""
    texts = output_nodes(line)
    places = [(name, text) for name in texts for text in texts[name]]
    types = await driver.types([text for _, text in places])
    targets: Types = {}
    problems = []
    uses = [(driver.address(tag.node), key) for tag in plc_tags(line) for key in tag.keys]
    for (name, text), found in zip(places, types, strict=True):
        node, kind, length = driver.address(text), found.name, found.length
        wanted = len(line.mill.ranges) if line.mill and name in PER_STAND and len(texts[name]) == 1 else None
        if found.missing:
            problems.append(f"{text}: {found.missing}")
        elif not found.writable:
            problems.append(f"{text} is not writable")
        elif kind not in ACCEPTED.get(name, NUMBERS):
            problems.append(f"{text} is {kind}, which cannot hold the {name}")
        elif length != wanted and not (name == "coil_id" and kind == "Byte"):
            problems.append(f"{text} has {length or 'no'} elements, and needs {wanted or 'none'}")
        elif others := [key for used, key in uses if used == node and key != f"outputs.{name}"]:
            problems.append(f"{text} is also plc.{others[0]}, which outputs.{name} would overwrite")
        elif kind in INTEGERS and (lost := _lost_in_integer(line, name, INTEGERS[kind])):
            problems.append(f"{text} is {kind}, which cannot hold {lost} at this scale")
        targets.setdefault(name, {})[text] = found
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
    def __init__(self, driver: Driver, line: Line, targets: Types) -> None:
        self.driver = driver
        self.line = line
        self.targets = targets
        self.tags = line.plc.outputs.mapped() if line.plc.outputs else {}
        self.beats = 0

    async def clear(self) -> None:
        await self.driver.write(self._writes("valid", False))

    async def beat(self) -> None:
        if "heartbeat" in self.targets:
            self.beats = self.beats % 100 + 1
            toggles = self._type("heartbeat").name == "Boolean"
            await self.driver.write(self._writes("heartbeat", self.beats % 2 if toggles else self.beats))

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
        await self.driver.write(payload)
        await self.driver.write(commit)

    def _payload(self, decision: Decision, echo: str) -> Writes:
        writes = {name: self._scaled(name, value) for name, value in numbers(decision).items()}
        covered: list[float] = []
        for written in (write for name in COVERED for write in writes[name]):
            covered += written.value if isinstance(written.value, list) else [written.value]
        reason = decision.reason.fault
        as_text = "reason" in self.targets and self._type("reason").name == "String"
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
        length = self._type("coil_id").length
        return text if length is None else text.encode(errors=RAW).ljust(length, b"\0")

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
        targets = self.targets.get(name, {})
        values = value if len(targets) > 1 else [value]
        pairs = zip(targets.items(), values, strict=False)
        return [Write(tag, fitted(item, kind.name), kind) for (tag, kind), item in pairs]

    def _type(self, name: str) -> TagType:
        return next(iter(self.targets[name].values()))
