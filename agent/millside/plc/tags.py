"""The tags that the agent reads: the handshake's signals, a coil's snapshot, and a result."""

import time
from typing import Any

from asyncua import ua

from millside.config.plc import Input, Plc
from millside.core.faults import Fault, Finding
from millside.core.inputs import engineering_value
from millside.core.records import Outcome, Request, Value
from millside.plc.layout import signal_nodes
from millside.plc.session import NAMESPACES, LinkError, Session
from millside.plc.values import MAX_TEXT, clean, good_value, identity, is_good, reading, same_unit, status
from millside.system import clock

Signals = dict[str, ua.DataValue]


def token(data: ua.DataValue) -> int | str | None:
    """A trigger's value, in a form that can be compared. None if it cannot be read."""
    value = good_value(data)
    return value if value is None or isinstance(value, int) else clean(identity(data))


class Group:
    """Inputs that are read together, with one read for all that share an array."""

    def __init__(self, session: Session, tags: dict[str, Input]) -> None:
        self.session = session
        self.tags = tags
        places = {text: place for place, text in enumerate(dict.fromkeys(tag.node for tag in tags.values()))}
        self.nodes = [session.resolve(text) for text in places]
        self.places = {name: places[tag.node] for name, tag in tags.items()}
        self.unchecked = {name for name, tag in tags.items() if tag.unit}
        self.wrong_units: dict[str, Finding] = {}

    async def check_units(self) -> None:
        stated = sorted({self.places[name] for name in self.unchecked})
        units = dict(
            zip(stated, await self.session.units([self.nodes[place] for place in stated]), strict=True)
        )
        self.wrong_units = {}
        for name in self.unchecked:
            wanted, unit = self.tags[name].unit or "", units[self.places[name]]
            if unit and not same_unit(unit, wanted):
                self.wrong_units[name] = Finding.of(
                    Fault.INPUT_TYPE, f"{name} is in {clean(unit)}, not {wanted}"
                )
        self.unchecked = set(self.wrong_units)

    async def read(self) -> tuple[dict[str, Value | None], dict[str, Finding]]:
        data = await self.session.read(self.nodes)
        values, flaws = {}, {}
        for name, tag in self.tags.items():
            values[name], flaw = reading(name, tag, data[self.places[name]])
            if flaw:
                flaws[name] = flaw
        if self.unchecked - flaws.keys():
            await self.check_units()
        # A tag that is away may come back in another unit, after a download to the PLC.
        self.unchecked |= {name for name in flaws if self.tags[name].unit}
        return values, self.wrong_units | flaws


class Tags:
    def __init__(self, session: Session, plc: Plc) -> None:
        self.session = session
        self.plc = plc
        # A read is not atomic, so the coil id comes first: the trigger and `begin` then vouch for it too.
        self.texts = {"coil_id": plc.coil_id} | signal_nodes(plc)
        self.signals = {name: session.resolve(text) for name, text in self.texts.items()}
        self.asked = time.monotonic()
        self.inputs = Group(session, plc.inputs)
        self.results = Group(session, plc.result.values() if plc.result else {})

    async def look(self) -> Signals:
        self.asked = time.monotonic()  # what comes back is no older than this, however late it is read
        *values, namespaces = await self.session.read([*self.signals.values(), NAMESPACES])
        if (namespaces.to_python() or [])[: len(self.session.namespaces)] != self.session.namespaces:
            raise LinkError("the PLC's namespaces have moved")
        return dict(zip(self.signals, values, strict=True))

    def problems(self, signals: Signals) -> list[str]:
        """What is wrong with the signals without which there can be no request."""
        trigger = signals["trigger"]
        if not is_good(trigger):
            return [f"{self.plc.trigger}: {status(trigger)}"]
        if isinstance(trigger.to_python(), bool):
            return [f"{self.plc.trigger} is a flag, and the trigger must be a counter"]
        return []

    async def snapshot(self, trigger: int | str) -> tuple[Request, Signals]:
        """The inputs, then the signals. The caller checks that the trigger has not moved meanwhile."""
        began = time.time(), clock.steady()
        values, flaws = await self.inputs.read()
        signals = await self.look()
        coil_id = clean(identity(signals["coil_id"]))
        counts = isinstance(trigger, int) and self.plc.trigger != self.plc.coil_id
        request = Request(coil_id, int(trigger) if counts else None, *began, values, flaws)
        if "begin" in signals and token(signals["begin"]) != trigger:
            request.void = Finding.of(
                Fault.INPUTS_MOVING, f"begin is {token(signals['begin'])}, trigger {trigger}"
            )
        elif not 0 < len(coil_id) <= MAX_TEXT:
            request.void = Finding.of(Fault.COIL_ID_BAD, f"status {status(signals['coil_id'])}")
        return request, signals

    async def outcome(self, counter: int | str) -> Outcome | None:
        """The result that the PLC holds, unless it moved on while it was being read."""
        assert self.plc.result
        values, flaws = await self.results.read()
        coil, after = await self.session.read(
            [self.session.resolve(self.plc.result.coil_id), self.signals["result.trigger"]]
        )
        coil_id = clean(identity(coil))
        if token(after) != counter or not coil_id:
            return None
        fields: dict[str, Any] = {}
        for name, tag in self.results.tags.items():
            value = flaws.get(name) or engineering_value(name, tag, values[name])
            fields[name] = value if isinstance(value, float) else None
        fields["good"] = bool(fields.get("good", True))
        return Outcome(coil_id, counter if isinstance(counter, int) else None, clock.steady(), **fields)
