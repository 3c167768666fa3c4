"""Values as PLCs hold them, to and from the agent's numbers and text."""

import math
import unicodedata
from typing import Any

from millside.config.plc import Input
from millside.core.faults import Fault, Finding
from millside.core.records import Value
from millside.plc.checksum import RAW
from millside.plc.driver import Reading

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
    text = text.partition("\0")[0].strip()[: MAX_TEXT + 1]
    return text if text.isprintable() else "".join(c if c.isprintable() else "\ufffd" for c in text)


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


def same_unit(one: str, other: str) -> bool:
    def plain(unit: str) -> str:  # letter case stays: mN is not MN
        text = "".join(unicodedata.normalize("NFKC", unit).split())
        return text.replace("deg", "°").replace("μ", "u").replace("^", "").strip("[]")

    return plain(one) == plain(other)


def fitted(value: float | str | bytes | list[float] | None, kind: str) -> Any:
    """In the tag's own type, since PLCs refuse any other. No value is NaN where the type has one."""
    if isinstance(value, bytes):
        return value
    return [_fit(v, kind) for v in value] if isinstance(value, list) else _fit(value, kind)


def _fit(value: float | str | None, kind: str) -> Any:
    if kind == "String":
        return str(value)
    if kind == "ByteString":
        return str(value).encode(errors=RAW)
    if kind == "Boolean":
        return bool(value)
    if kind in REALS:
        return math.nan if value is None else float(value or 0)
    whole = (
        int(value or 0)
        if isinstance(value, str)
        else 0
        if value is None or math.isnan(value)
        else round(value)
    )
    if whole not in INTEGERS[kind]:
        raise ValueError(f"{value} does not fit in {kind}")
    return whole
