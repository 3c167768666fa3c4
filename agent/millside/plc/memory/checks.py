"""What `doctor` and `tags check` ask of a PLC that states no types: does each address hold what it should?"""

from collections.abc import AsyncIterator, Collection
from dataclasses import replace
from itertools import permutations

from millside.config.plc import Input
from millside.core.diagnosis import Diagnosis
from millside.core.faults import Fault, Finding
from millside.core.inputs import engineering_value
from millside.core.line import Line
from millside.plc.driver import Reading
from millside.plc.layout import plc_tags
from millside.plc.memory.address import NUMBER_TYPES, Address, width
from millside.plc.memory.driver import AddressedDriver
from millside.plc.values import input_value

WORD = 2**16
LAST_BYTE = 2 * WORD  # of the last register
FLOATS = ("REAL", "LREAL")
TINY = 1e-6  # of a range's width
ORDINARY = 1e7  # a line's REALs lie between this and its inverse


async def of_link(driver: AddressedDriver, line: Line) -> AsyncIterator[Diagnosis]:
    if await driver.is_stopped():
        yield Diagnosis("fail", "its CPU is in STOP", Fault.PLC_STOPPED.action)
    elif not (driver.tells_mode or line.plc.heartbeat):
        yield Diagnosis("warn", "it would go on answering with its program stopped", "Map plc.heartbeat.")


def of_security(line: Line) -> list[Diagnosis]:
    text = f"{line.plc.scheme} has no login and no encryption"
    return [Diagnosis("warn", text, "Keep the PLC on a network that only the IPC and its engineers reach.")]


async def of_tags(driver: AddressedDriver, line: Line, strays: Collection[str]) -> dict[str, Diagnosis]:
    """By key. Where several fit, the last says most. `strays` are keys whose values look like unit slips."""
    plc, found = driver.plc, {}
    nodes = {key: tag.node for tag in plc_tags(line) for key in tag.keys}
    addresses = {key: driver.address(node) for key, node in nodes.items()}
    for key, node in nodes.items():
        if why := plc.misplaced(node):
            found[key] = Diagnosis("warn", why)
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
    numbers: dict[Address, dict[str, Input]] = {}
    for key, tag in plc.sources.items():
        if tag.range and addresses[key].kind in NUMBER_TYPES:
            numbers.setdefault(addresses[key], {})[key] = tag
    for address, tags in numbers.items():
        for key, slip in (await _misread(driver, address, tags, strays)).items():
            is_failed = key in found and found[key].level == "fail"
            found[key] = Diagnosis("fail", f"{found[key].text}; {slip.text}") if is_failed else slip
    return found


async def _misread(
    driver: AddressedDriver, address: Address, tags: dict[str, Input], strays: Collection[str]
) -> dict[str, Diagnosis]:
    """Names the usual mistakes that would make the most of this address's numbers plausible."""
    (own,) = await driver.read_at((address,))
    sound = _plausible(address, tags, own).keys() - strays
    if len(sound) == len(tags):
        return {}
    slips = _slips(driver, address)
    readings = dict(zip(slips, await driver.read_at(tuple(slips.values())), strict=True))
    cures: dict[str, dict[str, float]] = {key: {} for key in tags}
    for key in tags.keys() - sound:
        # Any REAL's high word is about 17,000. Taken for an integer, it could pass a range for ever.
        if 1 / ORDINARY < abs(real := _raw(tags[key], readings.get("as REAL", own))) < ORDINARY:
            readings = {cause: each for cause, each in readings.items() if cause not in ("as INT", "as DINT")}
            if address.kind not in FLOATS and "as REAL" in readings:
                cures[key]["as REAL"] = real
    fits = {cause: _plausible(slips[cause], tags, reading) for cause, reading in readings.items()}
    most = max(len(sound) + 1, *map(len, fits.values()))
    for cause, values in fits.items():
        if len(values) == most:
            for key, value in values.items():
                cures[key][cause] = value
    found = {}
    for key, tag in tags.items():
        is_tiny = _is_tiny(address, tag, _raw(tag, own))
        if said := ", or ".join(f"{value:.6g} {cause}" for cause, value in cures[key].items()):
            found[key] = Diagnosis("fail" if is_tiny else "warn", f"it would be {said}: compare with the PLC")
        elif is_tiny:
            found[key] = Diagnosis("warn", "it is all but 0: check its address, type and word order")
    return found


def _slips(driver: AddressedDriver, address: Address) -> dict[str, Address]:
    slips = driver.plc.slips(address)
    if address.length:
        step = width(address.kind)
        slips["an element earlier (off by one)"] = replace(address, start=address.start - step)
        slips["an element later (off by one)"] = replace(address, start=address.start + step)
    slips |= {f"as {kind}": _retyped(address, kind) for kind in (*FLOATS, "DINT", "INT")}
    others = {cause: slip for cause, slip in slips.items() if slip != address}
    return {cause: slip for cause, slip in others.items() if slip.start >= 0 and slip.end <= LAST_BYTE}


def _retyped(address: Address, kind: str) -> Address:
    return replace(address, kind=kind, size=width(kind) * (address.length or 1))


def _plausible(address: Address, tags: dict[str, Input], reading: Reading) -> dict[str, float]:
    """The values that are in their ranges. A 0 shows nothing, since a wrong address gives it too."""
    values = {}
    for key, tag in tags.items():
        raw = _raw(tag, reading)
        value = engineering_value(key, tag, raw)
        if reading.good and raw and not _is_tiny(address, tag, raw) and not isinstance(value, Finding):
            values[key] = raw * tag.scale + tag.offset
    return values


def _raw(tag: Input, reading: Reading) -> float:
    """0 if there is no number."""
    raw, _ = input_value("", tag, reading)
    return raw if isinstance(raw, float) else 0


def _is_tiny(address: Address, tag: Input, raw: float) -> bool:
    """As a misread REAL often is, which then passes any range that holds 0."""
    low, high = tag.range or (0, 0)
    return address.kind in FLOATS and 0 < abs(raw * tag.scale) < TINY * (high - low)


def _cuts_into(address: Address, other: Address) -> bool:
    """An array's element may be mapped beside the array, and a bit beside its word."""
    if address == other or "BOOL" in (address.kind, other.kind) or not address.overlaps(other):
        return False
    alike = address.kind == other.kind and address.kind in NUMBER_TYPES
    return not alike or (address.start - other.start) % width(address.kind) != 0
