"""The tags that the agent reads: the handshake's signals, a coil's snapshot, and a result."""

from typing import Any

from millside.config.plc import Input, Plc
from millside.core.faults import Fault, Finding
from millside.core.inputs import engineering_value
from millside.core.records import Outcome, Request, Value
from millside.plc.driver import Driver, Reading
from millside.plc.handler import Clock
from millside.plc.layout import signal_nodes
from millside.plc.values import MAX_TEXT, clean, identity, input_value, same_unit, trigger_value

Signals = dict[str, Reading]


class Group:
    """Inputs that are read together, with one read for all that share an array."""

    def __init__(self, driver: Driver, tags: dict[str, Input]) -> None:
        self.driver = driver
        self.tags = tags
        places = {text: place for place, text in enumerate(dict.fromkeys(tag.node for tag in tags.values()))}
        self.nodes = list(places)
        self.places = {name: places[tag.node] for name, tag in tags.items()}
        self.unchecked = {name for name, tag in tags.items() if tag.unit}
        self.wrong_units: dict[str, Finding] = {}

    async def check_units(self) -> None:
        stated = sorted({self.places[name] for name in self.unchecked})
        units = dict(
            zip(stated, await self.driver.units([self.nodes[place] for place in stated]), strict=True)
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
        data = await self.driver.read(self.nodes)
        values, flaws = {}, {}
        for name, tag in self.tags.items():
            values[name], flaw = input_value(name, tag, data[self.places[name]])
            if flaw:
                flaws[name] = flaw
        if self.unchecked - flaws.keys():
            await self.check_units()
        # A tag that is away may come back in another unit, after a download to the PLC.
        self.unchecked |= {name for name in flaws if self.tags[name].unit}
        return values, self.wrong_units | flaws


class Tags:
    def __init__(self, driver: Driver, plc: Plc) -> None:
        self.driver = driver
        self.plc = plc
        # A read is not atomic, so the coil id comes first: the trigger and `begin` then vouch for it too.
        self.texts = {"coil_id": plc.coil_id} | signal_nodes(plc)
        self.inputs = Group(driver, plc.inputs)
        self.results = Group(driver, plc.result.values() if plc.result else {})

    async def read_signals(self) -> Signals:
        return dict(zip(self.texts, await self.driver.read(list(self.texts.values())), strict=True))

    def problems(self, signals: Signals) -> list[str]:
        """What is wrong with the signals without which there can be no request."""
        trigger = signals["trigger"]
        if not trigger.good:
            return [f"{self.plc.trigger}: {trigger.why}"]
        if isinstance(trigger.value, bool):
            return [f"{self.plc.trigger} is a flag, and the trigger must be a counter"]
        return []

    async def snapshot(self, trigger: int | str, clock: Clock) -> tuple[Request, Signals]:
        """The inputs, then the signals. The caller checks that the trigger has not moved meanwhile."""
        began = clock.wall(), clock.steady()
        values, flaws = await self.inputs.read()
        signals = await self.read_signals()
        coil_id = clean(identity(signals["coil_id"]))
        counts = isinstance(trigger, int) and self.plc.trigger != self.plc.coil_id
        request = Request(coil_id, int(trigger) if counts else None, *began, values, flaws)
        if "begin" in signals and trigger_value(signals["begin"]) != trigger:
            request.void = Finding.of(
                Fault.INPUTS_MOVING, f"begin is {trigger_value(signals['begin'])}, trigger {trigger}"
            )
        elif not 0 < len(coil_id) <= MAX_TEXT:
            request.void = Finding.of(Fault.COIL_ID_BAD, f"status {signals['coil_id'].why}")
        return request, signals

    async def outcome(self, counter: int | str, clock: Clock) -> Outcome | None:
        """The result that the PLC holds, unless it moved on while it was being read."""
        assert self.plc.result
        values, flaws = await self.results.read()
        coil, after = await self.driver.read([self.plc.result.coil_id, self.plc.result.trigger])
        coil_id = clean(identity(coil))
        if trigger_value(after) != counter or not coil_id:
            return None
        fields: dict[str, Any] = {}
        for name, tag in self.results.tags.items():
            value = flaws.get(name) or engineering_value(name, tag, values[name])
            fields[name] = value if isinstance(value, float) else None
        fields["good"] = bool(fields.get("good", True))
        return Outcome(coil_id, counter if isinstance(counter, int) else None, clock.steady(), **fields)
