"""The simulated PLC's program: it asks for each coil, applies what passes, acknowledges and reports."""

import asyncio
import math
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

from millside.core.faults import Fault
from millside.core.inputs import Inputs
from millside.core.line import Line
from millside.core.records import SOURCE_CODES
from millside.plc.driver import Reading
from millside.plc.layout import checked_outputs
from millside.plc.values import INTEGERS, identity
from millside_sim.plants.plant import Order, Setpoint
from millside_sim.plc.feed import Feed
from millside_sim.plc.modbus.server import ModbusServer
from millside_sim.plc.opcua.server import OpcUaServer
from millside_sim.plc.rehearsal import offer
from millside_sim.plc.rules import BEAT_S, AnswerTags, Judge, Span, Verdict, next_count
from millside_sim.plc.s7.server import S7Server
from millside_sim.plc.tags import TagServer, real

SERVERS: dict[str, type[TagServer]] = {"opc.tcp": OpcUaServer, "s7": S7Server, "modbus": ModbusServer}
SCAN_S = 0.05  # a client's write is seen at once; this is for the timers
SOURCES = {code: name for name, code in SOURCE_CODES.items()}
REASONS = {fault.code: fault.key for fault in Fault}


@dataclass(frozen=True)
class PlcCoil:
    """What the PLC did with one coil, in engineering units."""

    coil_id: str
    sequence: int
    verdict: str  # a `Verdict` in lower case, or "shadow" where the agent writes nothing
    source: str | None = None  # these three as the agent answered, where it did and the tags are mapped
    reason: str | None = None
    latency_ms: float | None = None  # from the trigger until the answer was whole
    setpoint: float | list[float] | None = None  # None: the PLC kept its own preset
    trim: list[float] | None = None
    measured: float | None = None

    def as_json(self) -> dict[str, Any]:
        return {"applied": self.verdict == "applied", **asdict(self)}


class Program:
    def __init__(self, line: Line, feed: Feed, tags: TagServer) -> None:
        self.line, self.feed, self.tags = line, feed, tags
        self.outputs = line.plc.output_tags
        self.answered = line.mode == "live" and bool(self.outputs)
        self.checked = checked_outputs(line)
        self.types = {key: tags.type_of(places[0]) for key, places in tags.places.items()}
        self.boolean = self.types["trigger"].name == "Boolean"
        self.judge = Judge(line.answer_life_s)
        self.requests = self.results = 0
        self.first: Order | None = None

    async def boot(self) -> None:
        """Shows the first coil's inputs, so that `millside tags check` finds values before any request."""
        self.first = self._next_coil()
        await self._load(self.first)
        if self.tags.places["trigger"] != self.tags.places["coil_id"]:
            await self.tags.set({"coil_id": self.first.coil_id})

    def has_agent(self) -> bool:
        """Whether the first request would be heard."""
        return not self.tags.awaited and (not self.answered or self._alive())

    async def beat(self) -> None:
        count = 0
        while True:
            count = count % 100 + 1
            await self.tags.set({"heartbeat": count})
            self._alive()
            await asyncio.sleep(BEAT_S)

    async def make_coil(self) -> PlcCoil:
        order, self.first = self.first or self._next_coil(), None
        await self._ask(order)
        verdict, told = await self._await_answer(order)
        setpoint = self._setpoint(order) if verdict == "applied" else None
        await self.tags.set({"ack.accepted": verdict == "applied", "ack.sequence": self.requests})
        if self.boolean:
            await self._drop_trigger()
        result = self.feed.finish(setpoint).values
        await self._report(order.coil_id, result)
        offer(self.line, order.coil_id, "result", result)
        if setpoint:
            told |= {"setpoint": setpoint.value, "trim": _trims(setpoint.value, self._presets(order))}
        measured = result.get("measured", math.nan)
        told["measured"] = measured if math.isfinite(measured) else None
        return PlcCoil(order.coil_id, self.requests, verdict, **told)

    async def let_agent_finish(self) -> None:
        """So that the last acknowledgement is read before the server goes."""
        self.tags.expect_reads("trigger", "trigger")
        await self._let_agent_read()

    def _next_coil(self) -> Order:
        """With as much of its id as the tag can hold: the digits, or the end."""
        order, kind = self.feed.next_coil(), self.types["coil_id"]
        if kind.name != "String":
            return replace(order, coil_id=re.sub(r"\D", "", order.coil_id).lstrip("0"))
        return replace(order, coil_id=order.coil_id[-(kind.capacity or 0) :])

    def _next_count(self, count: int, key: str) -> int:
        return next_count(count, INTEGERS.get(self.types[key].name, INTEGERS["Int32"])[-1])

    async def _ask(self, order: Order) -> None:
        self.requests = self._next_count(self.requests, "trigger")
        self.judge.sequence, self.judge.coil_id = 0 if self.boolean else self.requests, order.coil_id
        if not self.boolean:  # such a PLC leaves it to the agent to take its answer back
            await self.tags.set({"begin": self.requests})
            await self.tags.set({f"outputs.{name}": [] for name in self.outputs if name != "heartbeat"})
        await self._load(order)
        self.tags.expect_reads(*[f"inputs.{name}" for name in self.line.plc.inputs][-1:], "trigger")
        await self._announce("coil_id", order.coil_id, "trigger", self.requests)
        self.judge.asked = time.monotonic()

    async def _drop_trigger(self) -> None:
        self.tags.expect_reads("trigger", "trigger")
        await self.tags.set({"trigger": 0})
        if self.answered:
            await self.tags.until(lambda: not self._output("done"), self.line.answer_life_s)
        else:
            await self._let_agent_read()

    async def _load(self, order: Order) -> None:
        offer(self.line, order.coil_id, "inputs", order.values)
        inputs = self.line.plc.inputs
        await self.tags.set({f"inputs.{name}": tag.raw(order.values[name]) for name, tag in inputs.items()})

    async def _await_answer(self, order: Order) -> tuple[str, dict[str, Any]]:
        if not self.answered:
            await self._let_agent_read()
            if not self.line.plc.begin:
                await asyncio.sleep(2 * self.line.plc.settle_ms / 1000)
            return "shadow", {}
        limits = self._raw_limits(order)
        while (verdict := self._verdict(limits)) is None:
            await self.tags.until(lambda: self._verdict(limits), SCAN_S)
        if verdict in (Verdict.NO_AGENT, Verdict.TIMEOUT, Verdict.MISMATCH):
            return verdict.name.lower(), {}
        return verdict.name.lower(), {
            "source": SOURCES.get(self._output("source")),
            "reason": REASONS.get(self._output("reason")),
            "latency_ms": round(1000 * (time.monotonic() - self.judge.asked), 2),
        }

    async def _report(self, coil_id: str, values: dict[str, float]) -> None:
        if not (result := self.line.plc.result):
            return
        self.results = self._next_count(self.results, "result.trigger")
        await self.tags.set(
            {f"result.{name}": tag.raw(values.get(name, math.nan)) for name, tag in result.values().items()}
        )
        self.tags.expect_reads("result.measured", "result.trigger")
        await self._announce("result.coil_id", coil_id, "result.trigger", self.results)
        if not self.answered or self._alive():
            await self._let_agent_read()

    async def _announce(self, id_key: str, coil_id: str, counter_key: str, count: int) -> None:
        """The coil id and then the counter, unless the coil id's tag is itself the trigger."""
        await self.tags.set({id_key: coil_id})
        if self.tags.places[counter_key] != self.tags.places[id_key]:
            await self.tags.set({counter_key: count})

    async def _let_agent_read(self) -> None:
        """A real coil holds its tags for minutes. A simulated one holds them until they have been read."""
        await self.tags.until(lambda: not self.tags.awaited, self.line.answer_life_s)

    def _alive(self) -> bool:
        now = time.monotonic()
        beat = self._output("heartbeat")
        self.judge.hear(self.judge.beat + 1 if beat is None else beat, now)
        return self.judge.alive(now)

    def _output(self, name: str) -> Any:
        return next(iter(self.tags.get(f"outputs.{name}")), None)

    def _verdict(self, limits: list[Span]) -> Verdict | None:
        self._alive()
        sequence, valid, coil_id, check = map(self._output, ("sequence", "valid", "coil_id", "checksum"))
        values = [value for name in self.checked for value in self.tags.get(f"outputs.{name}")]
        if self.boolean:
            sequence = 0 if self._output("done") else None
        answer = AnswerTags(sequence, valid, identity(Reading(coil_id)), check, values)
        return self.judge.judge(answer, limits, time.monotonic())

    def _raw_limits(self, order: Order) -> list[Span]:
        """In the tags' own units and precision, so that a setpoint on a limit is not rounded out of it."""
        limits = self.line.law.plc_limits(Inputs(order.values))
        spans: list[Span] = []
        for name in self.checked:
            scale = self.outputs[name].scale
            ends = limits[name] if scale > 0 else [(high, low) for low, high in limits[name]]
            spans += [(real(low / scale), real(high / scale)) for low, high in ends]
        return spans

    def _setpoint(self, order: Order) -> Setpoint | None:
        """None if the line file maps no tag that carries one."""
        got = {
            name: [value * self.outputs[name].scale for value in self.tags.get(f"outputs.{name}")]
            for name in self.checked
        }
        presets = self._presets(order)
        if not presets:
            known = self.line.law.outputs()
            given = {name: values if known[name].length else values[0] for name, values in got.items()}
            return Setpoint(given["setpoint"], given) if "setpoint" in given else None
        trims = _trims(got["setpoint"], presets) if "setpoint" in got else got.get("trim")
        return Setpoint([kn + trim for kn, trim in zip(presets, trims, strict=True)]) if trims else None

    def _presets(self, order: Order) -> list[float]:
        return [float(order.values[name]) for name in self.line.law.roles().get("preset", [])]


@asynccontextmanager
async def simulated_plc(line: Line, feed: Feed) -> AsyncIterator[Program]:
    async with SERVERS[line.plc.scheme](line, feed.text) as tags:
        program = Program(line, feed, tags)
        await program.boot()
        tags.callback(asyncio.create_task(program.beat(), name="heartbeat").cancel)
        yield program


def _trims(setpoint: float | list[float], presets: list[float]) -> list[float] | None:
    if not presets or not isinstance(setpoint, list):
        return None
    return [round(kn - preset, 2) + 0.0 for kn, preset in zip(setpoint, presets, strict=True)]
