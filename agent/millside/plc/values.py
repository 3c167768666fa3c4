"""Values as PLCs hold them, to and from the agent's numbers and text."""

import math
import unicodedata
from typing import Any

from asyncua import ua

from millside.config.plc import Input
from millside.core.faults import Fault, Finding
from millside.core.records import Value
from millside.plc.checksum import RAW

Type = ua.VariantType
MAX_TEXT = 254  # the longest STRING of an S7
INTEGERS = {
    Type.SByte: range(-(2**7), 2**7),
    Type.Byte: range(2**8),
    Type.Int16: range(-(2**15), 2**15),
    Type.UInt16: range(2**16),
    Type.Int32: range(-(2**31), 2**31),
    Type.UInt32: range(2**32),
    Type.Int64: range(-(2**63), 2**63),
    Type.UInt64: range(2**64),
}
REALS = (Type.Float, Type.Double)


def is_good(data: ua.DataValue) -> bool:
    """By severity, since Good has many flavours."""
    return data.StatusCode is None or data.StatusCode.value >> 30 == 0


def status(data: ua.DataValue) -> str:
    return data.StatusCode.name if data.StatusCode else "Good"


def good_value(data: ua.DataValue) -> Any:
    return data.to_python() if is_good(data) else None


def buffer_text(data: ua.DataValue) -> str | None:
    """A string, or a buffer of characters, up to its first NUL. None for any other type."""
    value = data.to_python()
    if data.Value is not None and data.Value.VariantType == Type.Byte and isinstance(value, list):
        value = bytes(value)
    if isinstance(value, bytes):
        value = value.decode(errors=RAW)
    return value.partition("\0")[0] if isinstance(value, str) else None


def clean(text: str) -> str:
    text = text.partition("\0")[0].strip()[: MAX_TEXT + 1]
    return text if text.isprintable() else "".join(c if c.isprintable() else "\ufffd" for c in text)


def identity(data: ua.DataValue) -> str:
    """A coil id as the PLC holds it, padding included. Empty if there is none."""
    value = good_value(data)
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(int(value)) if value and float(value).is_integer() else ""
    return (value is not None and buffer_text(data)) or ""


def reading(name: str, tag: Input, data: ua.DataValue) -> tuple[Value | None, Finding | None]:
    """An input's raw value, and its flaw if it has one."""
    value, flaw = data.to_python(), None
    if tag.index is not None:
        if isinstance(value, list) and tag.index < len(value) == (tag.length or len(value)):
            value = value[tag.index]
        else:
            length = len(value) if isinstance(value, list) else "no"
            value, flaw = None, Finding.of(Fault.INPUT_TYPE, f"{name}: {tag.node} has {length} elements")
    elif not isinstance(value, float) and (text := buffer_text(data)) is not None:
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
    return value, flaw if is_good(data) else Finding.of(Fault.INPUT_BAD, f"{name} has status {status(data)}")


def same_unit(one: str, other: str) -> bool:
    def plain(unit: str) -> str:  # letter case stays: mN is not MN
        text = "".join(unicodedata.normalize("NFKC", unit).split())
        return text.replace("deg", "°").replace("μ", "u").replace("^", "").strip("[]")

    return plain(one) == plain(other)


def variant(value: float | str | list[float] | None, kind: Type) -> ua.Variant:
    """In the node's own type, since PLCs refuse any other. No value is NaN where the type has one."""
    return ua.Variant([_fit(v, kind) for v in value] if isinstance(value, list) else _fit(value, kind), kind)


def _fit(value: float | str | None, kind: Type) -> Any:
    if kind == Type.String:
        return str(value)
    if kind == Type.ByteString:
        return str(value).encode(errors=RAW)
    if kind == Type.Boolean:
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
        raise ValueError(f"{value} does not fit in {kind.name}")
    return whole
