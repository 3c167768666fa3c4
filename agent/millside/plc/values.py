"""Values as PLCs hold them, to and from the agent's numbers and text."""

import math
import struct
from typing import Any

from millside.config.plc import Input
from millside.core.faults import Fault, Finding
from millside.core.records import Value
from millside.plc.checksum import RAW
from millside.plc.driver import Reading, TagType

MAX_TEXT = 254  # the longest STRING of an S7
INTEGERS = {
    "SByte": range(-(2**7), 2**7),
    "Byte": range(2**8),
    "Int16": range(-(2**15), 2**15),
    "UInt16": range(2**16),
    "Int32": range(-(2**31), 2**31),
    "UInt32": range(2**32),
    "Int64": range(-(2**63), 2**63),
    "UInt64": range(2**64),
}
REALS = ("Float", "Double")


def good_value(data: Reading) -> Any:
    return data.value if data.good else None


def buffer_text(value: Any) -> str | None:
    """A string, or a buffer of characters, up to its first NUL. None for any other type."""
    if isinstance(value, bytes):
        value = value.decode(errors=RAW)
    return value.partition("\0")[0] if isinstance(value, str) else None


def clean(text: str) -> str:
    """Text that is safe to show and store. Two ids that differ in the PLC still differ."""
    text = text.partition("\0")[0].strip()[: MAX_TEXT + 1]
    return text if text.isprintable() else "".join(map(_printable, text))


def _printable(character: str) -> str:
    if character.isprintable():
        return character
    return "".join(f"\\x{byte:02x}" for byte in character.encode(errors=RAW))


def identity(data: Reading) -> str:
    """A coil id as the PLC holds it, padding included. Empty if there is none."""
    value = good_value(data)
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(int(value)) if value and float(value).is_integer() else ""
    return buffer_text(value) or ""


def trigger_value(data: Reading) -> int | str | None:
    """In a form that can be compared. None if it cannot be read."""
    value = good_value(data)
    return value if value is None or isinstance(value, int) else clean(identity(data))


def input_value(name: str, tag: Input, data: Reading) -> tuple[Value | None, Finding | None]:
    """An input's raw value, and its flaw if it has one."""
    value, flaw = data.value, None
    if tag.index is not None:
        if isinstance(value, list | bytes) and tag.index < len(value) == (tag.length or len(value)):
            value = value[tag.index]
        else:
            length = len(value) if isinstance(value, list | bytes) else "no"
            value, flaw = None, Finding.of(Fault.INPUT_TYPE, f"{name}: {tag.node} has {length} elements")
    elif not isinstance(value, float) and (text := buffer_text(value)) is not None:
        value = text
    if isinstance(value, str):
        value = clean(value)
    elif isinstance(value, int | float):
        value = float(value)
        if not math.isfinite(value):
            value, flaw = None, Finding.of(Fault.INPUT_BAD, f"{name} is {value}")
    elif value is not None:
        kind = "an array" if isinstance(value, list) else type(value).__name__
        value, flaw = None, Finding.of(Fault.INPUT_TYPE, f"{name} is {kind}")
    return value, flaw if data.good else Finding.of(Fault.INPUT_BAD, f"{name} has status {data.why}")


def fitted(value: float | str | list[float], kind: TagType) -> Any:
    """As the tag's own type holds it, since PLCs refuse any other. Raises ValueError if it does not fit."""
    if isinstance(value, list):
        items = [_fitted_item(item, kind.name) for item in value]
        return bytes(items) if kind.name == "Byte" else items
    if isinstance(value, str) and (room := kind.capacity or kind.length):
        data = value.encode(errors=RAW)
        if len(data) > room:
            raise ValueError(f"{clean(value)} does not fit in {room} bytes")
        return value if kind.capacity else data.ljust(room, b"\0")  # a String, or a buffer of characters
    return _fitted_item(value, kind.name)


def _fitted_item(value: float | str, kind: str) -> Any:
    if kind == "String":
        return str(value)
    if kind == "ByteString":
        return str(value).encode(errors=RAW)
    if kind == "Boolean":
        return bool(value)
    number = int(value or 0) if isinstance(value, str) else value
    if not math.isfinite(number):  # one comparison with it stops some PLCs
        raise ValueError(f"{number} is not a finite number")
    if kind == "Double":
        return float(number)
    if kind == "Float":
        return struct.unpack("<f", struct.pack("<f", number))[0]
    if round(number) not in INTEGERS[kind]:
        raise ValueError(f"{value} does not fit in {kind}")
    return round(number)


def is_stored(written: Any, reading: Reading) -> bool:
    """Whether a tag holds what was written to it. A PLC may pad text."""
    if isinstance(written, str) and reading.good:
        return (buffer_text(reading.value) or "").rstrip() == written.rstrip()
    return reading.good and bool(reading.value == written)
