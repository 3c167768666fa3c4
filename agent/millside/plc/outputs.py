"""The output tags, written in an order that a PLC can trust."""

import asyncio
import math
from collections.abc import Sequence
from typing import Any

from millside.core.faults import Fault
from millside.core.line import Line
from millside.core.records import SOURCE_CODES, Decision
from millside.plc.checksum import checksum
from millside.plc.driver import LINK_ERRORS, Driver, LinkError, TagType, Write
from millside.plc.layout import checked_outputs, output_nodes
from millside.plc.machine import Machine
from millside.plc.values import INTEGERS, fitted, is_stored
from millside.system import clock

READ_BACK_S = 0.8  # a server may take a write at once, and store it a few cycles later
READ_AGAIN_S = 0.02
LATE_WRITE_S = 10.0  # how long a write that got no reply may still land: the life of its session


class Outputs:
    driver: Driver  # these two are the present session's
    types: dict[str, TagType]

    def __init__(self, line: Line) -> None:
        self.law = line.law
        self.numbers = line.law.outputs()
        self.scales = {name: tag.scale for name, tag in line.plc.output_tags.items()}
        self.tags = output_nodes(line)
        self.checked = [tag for name in checked_outputs(line) for tag in self.tags[name]]
        self.lost: Sequence[Write] = ()  # a part of an answer that got no reply, if a read can show it land
        self.lost_until = -math.inf

    def type(self, name: str) -> TagType:
        return self.types[self.tags[name][0]]

    async def put(self, **values: Any) -> None:
        """In one call. It passes over outputs that are not mapped."""
        await self.driver.write(self._writes(values))

    async def close(self) -> None:
        await self.put(valid=False)
        await self._send(self._writes({"done": True}), risky=True, shows=False)

    async def answer(self, decision: Decision, echo: str, machine: Machine, deadline: float) -> str | None:
        """Returns why the answer was not given, if it was not. `echo` is the coil id as the PLC wrote it."""
        numbers, has_checksum = self._numbers(decision), "checksum" in self.tags
        parts = {
            "not valid": self._writes({"valid": False}),
            "values": numbers + self._labels(decision, echo, numbers),
            "valid": self._writes({"valid": decision.valid}) if decision.valid or has_checksum else [],
            "commit": self._writes({"sequence": decision.request.sequence, "done": True}),
        }
        for call in machine.calls(has_checksum):
            if clock.steady() >= deadline:
                break
            if call != ("read back",):
                writes = [write for part in call for write in parts[part]]
                await self._send(writes, machine.is_risky(call), machine.shows_landing(call), deadline)
            elif wrong := await self._read_back(parts["values"] + parts["not valid"], deadline):
                if self.tags["valid"][0] not in wrong:  # so that the PLC need not wait for its timeout
                    await self._send(parts["commit"], machine.is_risky(("commit",)), shows=True)
                return f"the PLC did not store {', '.join(wrong)} as sent"
        if clock.steady() < deadline:
            return None
        await self.put(valid=False)
        return "the answer would have come after the PLC's timeout"

    async def _send(self, writes: list[Write], risky: bool, shows: bool, deadline: float = math.inf) -> None:
        try:
            if writes:
                await self.driver.write(writes, deadline)
        except LINK_ERRORS as error:
            refused = isinstance(error, LinkError) and error.fault is Fault.PLC_WRITE
            if risky and not refused:
                self.lost, self.lost_until = writes if shows else (), clock.steady() + LATE_WRITE_S
            raise

    async def may_still_land(self) -> bool:
        if self.lost and clock.steady() < self.lost_until and not await self._differing(self.lost):
            self.lost_until = -math.inf
        return clock.steady() < self.lost_until

    async def _differing(self, writes: Sequence[Write]) -> list[str]:
        """The tags that do not hold what was written."""
        readings = await self.driver.read([write.tag for write in writes])
        pairs = zip(writes, readings, strict=True)
        return [write.tag for write, reading in pairs if not is_stored(write.value, reading)]

    async def _read_back(self, writes: Sequence[Write], deadline: float) -> list[str]:
        deadline = min(deadline, clock.steady() + READ_BACK_S)
        while (wrong := await self._differing(writes)) and clock.steady() + READ_AGAIN_S < deadline:
            await asyncio.sleep(READ_AGAIN_S)
        return wrong

    def _numbers(self, decision: Decision) -> list[Write]:
        """The law's outputs, in its order and in the tags' own units."""
        raw: dict[str, Any] = {}
        for name, value in self.law.output_values(decision).items():
            if name not in self.tags:
                continue
            length, scale = self.numbers[name].length, self.scales[name]
            if value is None:
                raw[name] = [self._no_value(name)] * length if length else self._no_value(name)
            else:
                raw[name] = [item / scale for item in value] if isinstance(value, list) else value / scale
        return self._writes(raw)

    def _no_value(self, name: str) -> float:
        """0, unless that could pass for a setpoint. Never NaN, which stops some PLCs."""
        low, high = sorted(end / self.scales[name] for end in self.numbers[name].span)
        if name != "setpoint" or not low <= 0 <= high:
            return 0
        integers = INTEGERS.get(self.type(name).name)
        if integers is None:
            return -1e30
        return integers[0] if integers[0] < math.floor(low) else integers[-1]

    def _labels(self, decision: Decision, echo: str, numbers: list[Write]) -> list[Write]:
        written = {write.tag: write.value for write in numbers}
        covered: list[float] = []
        for tag in self.checked:
            covered += written[tag] if isinstance(written[tag], list) else [written[tag]]
        reason = decision.reason.fault
        as_text = "reason" in self.tags and self.type("reason").name == "String"
        labels = {
            "source": SOURCE_CODES[decision.source],
            "reason": reason.key if as_text else reason.code,
            "coil_id": echo,
            "checksum": checksum(decision.request.sequence or 0, decision.valid, echo, covered),
        }
        return self._writes(labels)

    def _writes(self, values: dict[str, Any]) -> list[Write]:
        writes = []
        for name, value in values.items():
            tags = self.tags.get(name, [])
            for tag, item in zip(tags, value if len(tags) > 1 else [value], strict=False):
                try:
                    writes.append(Write(tag, fitted(item, self.types[tag]), self.types[tag]))
                except (ValueError, OverflowError) as error:
                    raise LinkError(f"{tag}: {error}", Fault.PLC_WRITE) from error
        return writes
