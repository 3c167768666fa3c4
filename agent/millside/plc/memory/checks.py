"""What `doctor` and `tags check` ask of a PLC that states no types: does each address hold what it should?"""

from collections.abc import AsyncIterator
from itertools import permutations

from millside.config.plc import Input
from millside.core.diagnosis import Diagnosis
from millside.core.faults import Fault
from millside.core.inputs import engineering_value
from millside.core.line import Line
from millside.plc.driver import Reading
from millside.plc.layout import plc_tags
from millside.plc.memory.address import NUMBER_TYPES, Address, width
from millside.plc.memory.driver import AddressedDriver
from millside.plc.values import input_value

WORD = 2**16


async def of_link(driver: AddressedDriver, line: Line) -> AsyncIterator[Diagnosis]:
    if await driver.is_stopped():
        yield Diagnosis("fail", "its CPU is in STOP", Fault.PLC_STOPPED.action)
    elif not (driver.tells_mode or line.plc.heartbeat):
        yield Diagnosis("warn", "it would go on answering with its program stopped", "Map plc.heartbeat.")


def of_security(line: Line) -> list[Diagnosis]:
    text = f"{line.plc.scheme} has no login and no encryption"
    return [Diagnosis("warn", text, "Keep the PLC on a network that only the IPC and its engineers reach.")]


async def of_tags(driver: AddressedDriver, line: Line) -> dict[str, Diagnosis]:
    """By key. Where several fit, the last says most."""
    plc, found = driver.plc, {}
    addresses = {key: driver.address(tag.node) for tag in plc_tags(line) for key in tag.keys}
    (trigger,) = await driver.read([plc.trigger])
    if isinstance(trigger.value, int) and trigger.value and trigger.value % WORD == 0:
        found["trigger"] = Diagnosis("warn", "its low word is 0: are the words swapped, or is it off by one?")
    echo, coil_id = addresses.get("outputs.coil_id"), addresses["coil_id"]
    if echo and echo.capacity and echo.capacity < (coil_id.capacity or 0):
        found["outputs.coil_id"] = Diagnosis("fail", f"it is shorter than the coil id's {coil_id.capacity}")
    for key in plc.unchecked_numbers():
        found[key] = Diagnosis("fail" if line.mode == "live" else "warn", "a live line needs its `range`")
    for (key, address), (other_key, other) in permutations(addresses.items(), 2):
        if _cuts_into(address, other):
            found[key] = Diagnosis("fail", f"it overlaps {other_key}: is one of them off by one?")
    for key, tag in plc.sources.items():
        if tag.range and (cures := await _cures(driver, tag)):
            found[key] = Diagnosis("fail", f"it would be {', or '.join(cures)}")
    return found


async def _cures(driver: AddressedDriver, tag: Input) -> list[str]:
    """The usual mistakes that would explain a number outside its range. A 0 explains, and shows, nothing."""
    address = driver.address(tag.node)
    slips = {cause: slip for cause, slip in driver.plc.slips(address).items() if slip.start >= 0}
    (own,) = await driver.read_at((address,))
    if _in_range(tag, own) is not None or input_value("", tag, own)[0] == 0:
        return []
    values = [_in_range(tag, reading) for reading in await driver.read_at(tuple(slips.values()))]
    return [f"{value:.6g} {cause}" for cause, value in zip(slips, values, strict=True) if value]


def _in_range(tag: Input, reading: Reading) -> float | None:
    raw, flaw = input_value("", tag, reading)
    value = flaw or engineering_value("", tag, raw)
    return value if isinstance(value, float) else None


def _cuts_into(address: Address, other: Address) -> bool:
    """An array's element may be mapped beside the array, and a bit beside its word."""
    if address == other or "BOOL" in (address.kind, other.kind) or not address.overlaps(other):
        return False
    alike = address.kind == other.kind and address.kind in NUMBER_TYPES
    return not alike or (address.start - other.start) % width(address.kind) != 0
