"""Tags that are read together as values: a coil's inputs, or a result."""

from collections.abc import Sequence

from millside.config.plc import Input, ResultTags
from millside.core.faults import Fault, Finding
from millside.core.records import Outcome, Value
from millside.core.results import read_result
from millside.plc.driver import Driver, Reading
from millside.plc.values import clean, identity, input_value, trigger_value
from millside.text import same_unit

Values = tuple[dict[str, Value | None], dict[str, Finding]]  # as the PLC holds them, and their flaws


class Group:
    """Inputs that are read together, with one read for all that share an array."""

    def __init__(self, driver: Driver, tags: dict[str, Input]) -> None:
        self.driver = driver
        self.tags = tags
        self.nodes = list(dict.fromkeys(tag.node for tag in tags.values()))
        self.unchecked = {name for name, tag in tags.items() if tag.unit}
        self.wrong_units: dict[str, Finding] = {}

    async def read(self) -> Values:
        return await self.values(await self.driver.read(self.nodes))

    async def values(self, readings: Sequence[Reading]) -> Values:
        """From a reading for each of `nodes`."""
        by_node = dict(zip(self.nodes, readings, strict=True))
        values, flaws = {}, {}
        for name, tag in self.tags.items():
            values[name], flaw = input_value(name, tag, by_node[tag.node])
            if flaw:
                flaws[name] = flaw
        if self.unchecked - flaws.keys():
            await self._check_units()
        # A tag that is away may come back in another unit, after a download to the PLC.
        self.unchecked |= {name for name in flaws if self.tags[name].unit}
        return values, self.wrong_units | flaws

    async def _check_units(self) -> None:
        nodes = sorted({self.tags[name].node for name in self.unchecked})
        units = dict(zip(nodes, await self.driver.units(nodes), strict=True))
        self.wrong_units = {}
        for name in self.unchecked:
            wanted, unit = self.tags[name].unit or "", units[self.tags[name].node]
            if unit and not same_unit(unit, wanted):
                detail = f"{name} is in {clean(unit)}, not {wanted}"
                self.wrong_units[name] = Finding.of(Fault.INPUT_TYPE, detail)
        self.unchecked = set(self.wrong_units)


async def read_outcome(result: ResultTags, group: Group, counter: int | str, steady: float) -> Outcome | None:
    """The result that the PLC holds under this count. None if the PLC was writing the next one."""
    driver = group.driver
    for _ in range(2):  # a device may refuse one read
        (coil,) = await driver.read([result.coil_id])  # alone, as the order inside a read is undefined
        readings = await driver.read(group.nodes)
        coil_after, counter_after = await driver.read([result.coil_id, result.trigger])
        if all(reading.good for reading in (coil, *readings, coil_after, counter_after)):
            break
    if coil_after != coil or trigger_value(counter_after) != counter:
        return None
    coil_id = clean(identity(coil)) or "?"  # the intake then counts it
    values, flaws = await group.values(readings)
    cells: dict[str, Value | Finding | None] = values | flaws
    if isinstance(good := cells.get("good"), float) and not group.tags["good"].map:
        cells["good"] = bool(good)  # to a PLC, any number but 0 is true
    count = None if isinstance(counter, bool | str) else counter
    return read_result(Outcome(coil_id, count, steady), group.tags, cells, None)
