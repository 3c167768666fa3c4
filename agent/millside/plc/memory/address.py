"""Where a value lies in a PLC's memory, and what its bytes mean."""

import struct
from dataclasses import dataclass
from typing import Any

from millside.plc.checksum import RAW
from millside.plc.driver import TagType

# IEC 61131-3 type -> its letter for `struct`, and its name for the handshake
NUMBER_TYPES = {
    "SINT": ("b", "SByte"),
    "USINT": ("B", "Byte"),
    "BYTE": ("B", "Byte"),
    "INT": ("h", "Int16"),
    "UINT": ("H", "UInt16"),
    "WORD": ("H", "UInt16"),
    "DINT": ("i", "Int32"),
    "UDINT": ("I", "UInt32"),
    "DWORD": ("I", "UInt32"),
    "LINT": ("q", "Int64"),
    "ULINT": ("Q", "UInt64"),
    "REAL": ("f", "Float"),
    "LREAL": ("d", "Double"),
}
TEXT_TYPES = ("STRING", "CHAR")  # a STRING starts with its capacity and its length. CHAR is padded with NUL
TYPE_AND_COUNT = r":(?P<kind>[A-Z]+)(\[(?P<count>[1-9]\d{0,3})\])?"


def width(kind: str) -> int:
    """Of one number, in bytes."""
    if kind not in NUMBER_TYPES:
        raise ValueError(f"{kind} is none of the types BOOL, STRING, {', '.join(NUMBER_TYPES)}")
    return struct.calcsize(NUMBER_TYPES[kind][0])


@dataclass(frozen=True)
class Address:
    area: str  # such as DB10 or holding
    start: int  # in bytes. A Modbus register takes two, and a coil one
    size: int
    kind: str  # BOOL, or one of NUMBER_TYPES or TEXT_TYPES
    length: int | None = None  # of an array
    bit: int | None = None  # of a BOOL that shares its byte or register with others
    swapped: bool = False  # a number's low word comes first, or in text each register's low byte

    @property
    def end(self) -> int:
        return self.start + self.size

    @property
    def capacity(self) -> int | None:
        """Of text, in bytes."""
        return {"STRING": self.size - 2, "CHAR": self.size}.get(self.kind)

    @property
    def type_name(self) -> str:
        if self.kind in NUMBER_TYPES:
            return NUMBER_TYPES[self.kind][1]
        return "Boolean" if self.kind == "BOOL" else "String"

    def tag_type(self, writable: bool, missing: str = "") -> TagType:
        return TagType(self.type_name, self.length, writable, missing, self.capacity)

    def overlaps(self, other: "Address") -> bool:
        mine, theirs = self._bits(), other._bits()
        return self.area == other.area and mine.start < theirs.stop and theirs.start < mine.stop

    def _bits(self) -> range:
        if self.bit is None:
            return range(8 * self.start, 8 * self.end)
        first = 8 * self.start + self.bit
        return range(first, first + (self.length or 1))

    def unpack(self, data: bytes) -> Any:
        """The value in these `size` bytes, as a `Reading` has it. Raises ValueError if they hold none."""
        if self.kind == "STRING":
            capacity, used = data[:2]
            is_unwritten = capacity == 0 and not self.area.startswith("DB")  # a block's start values set it
            if (capacity != self.capacity and not is_unwritten) or used > capacity:
                raise ValueError(
                    f"no STRING[{self.capacity}] starts here: its capacity would be {capacity}, and its "
                    f"length {used}. Is the address off by one, or the capacity another?"
                )
            return data[2 : 2 + used].decode(errors=RAW)
        if self.kind == "CHAR":
            return self._in_order(data).partition(b"\0")[0].decode(errors=RAW)
        if self.bit is not None:
            bits = int.from_bytes(data, "little" if self.length else "big") >> self.bit
            items = [bool(bits >> place & 1) for place in range(self.length or 1)]
        elif self.kind == "BOOL":
            items = [any(cell) for cell in self._elements(data)]
        else:
            items = list(struct.unpack(self._format, self._in_order(data)))
        if not self.length:
            return items[0]
        return bytes(items) if self.type_name == "Byte" else items

    def pack(self, value: Any, present: bytes = b"") -> bytes:
        """The `size` bytes of a value that is fitted to the type. A bit keeps its `present` neighbours."""
        if self.capacity is not None:
            text: bytes = value.encode(errors=RAW)
            header = bytes([self.capacity, len(text)]) if self.kind == "STRING" else b""
            return header + self._in_order(text.ljust(self.capacity, b"\0"))
        items = list(value) if self.length else [value]
        if self.bit is not None:
            bits = int.from_bytes(present, "little" if self.length else "big")
            for place, item in enumerate(items, self.bit):
                bits = bits | 1 << place if item else bits & ~(1 << place)
            return bits.to_bytes(self.size, "little" if self.length else "big")
        if self.kind == "BOOL":
            return b"".join(int(item).to_bytes(self.size // len(items)) for item in items)
        return self._in_order(struct.pack(self._format, *items))

    @property
    def _format(self) -> str:
        return f">{self.length or 1}{NUMBER_TYPES[self.kind][0]}"

    def _elements(self, data: bytes) -> list[bytes]:
        return _cut(data, self.size // (self.length or 1))

    def _in_order(self, data: bytes) -> bytes:
        if not self.swapped:
            return data
        if self.kind == "CHAR":
            return b"".join(register[::-1] for register in _cut(data, 2))
        return b"".join(word for element in self._elements(data) for word in reversed(_cut(element, 2)))


def _cut(data: bytes, size: int) -> list[bytes]:
    return [data[start : start + size] for start in range(0, len(data), size)]
