"""Named tags as the bytes of a data block, or as registers and coils. It uses none of the agent's packing."""

import struct
from typing import NamedTuple

from tests.peers.servers import SERVERS

TYPES = {"Int16": ("INT", "h"), "Int32": ("DINT", "i"), "Float": ("REAL", "f")}
TEXT = 16  # the characters of a string
FLAG_BYTES = 2  # an S7's flags share the block's first bytes, so that a careless write meets a neighbour


class Slot(NamedTuple):
    address: str  # as the line file has it
    area: str
    start: int
    size: int
    kind: str
    bit: int = 0


class Memory:
    """`plc.shown(name)` gives a tag's value as it is read. `plc.taken(values)` says if a write was taken."""

    def __init__(self, protocol, tags, plc, word_order="big", apart=()):
        """`tags` is name -> (type, value). Those `apart` lie too far from the one before for one read."""
        self.protocol, self.plc, self.word_order = protocol, plc, word_order
        self.arrays = {name: len(value) for name, (_, value) in tags.items() if isinstance(value, list)}
        self.slots, flags, end = {}, 0, FLAG_BYTES
        for name, (kind, _) in tags.items():
            if kind == "Boolean":
                self.slots[name], flags = self._flag(flags), flags + 1
            else:
                self.slots[name] = slot = self._slot(name, kind, end + 1000 * (name in apart))
                end = slot.start + slot.size
        sizes = {"DB10": end} if protocol == "s7" else {"holding": end, "coil": flags}
        self.areas = {area: bytearray(size) for area, size in sizes.items()}

    def _flag(self, number):
        if self.protocol == "s7":
            byte, bit = divmod(number, 8)
            return Slot(f"DB10.DBX{byte}.{bit}:BOOL", "DB10", byte, 1, "Boolean", bit)
        return Slot(f"coil:{number}", "coil", number, 1, "Boolean")

    def _slot(self, name, kind, start):
        if kind == "String":
            spelled, size = f"STRING[{TEXT}]", TEXT + 2 * (self.protocol == "s7")
        else:
            spelled, size = TYPES[kind][0], struct.calcsize(f">{self.arrays.get(name, 1)}{TYPES[kind][1]}")
            spelled += f"[{self.arrays[name]}]" if name in self.arrays else ""
        if self.protocol == "s7":
            return Slot(f"DB10:{start}:{spelled}", "DB10", start, size, kind)
        return Slot(f"holding:{start // 2}:{spelled}", "holding", start, size, kind)

    def serve(self, port):
        return SERVERS[self.protocol](self, port)

    def addressed(self, settings, port):
        """The `plc` section of an OPC UA line file, for this memory."""

        def spelled(value):
            if isinstance(value, dict):
                return {key: spelled(item) for key, item in value.items()}
            return self.slots[value[2:]].address if str(value).startswith("s=") else value

        kept = {key: value for key, value in settings.items() if key not in ("security", "namespace")}
        return spelled(kept) | {
            "url": SERVERS[self.protocol].URL.format(port=port, word_order=self.word_order)
        }

    def has(self, area, end):
        return end <= len(self.areas.get(area, ""))

    def read(self, area, start, size):
        """Tag by tag, so the PLC's program may run in the middle of a read."""
        image = self.areas[area].copy()
        for name, slot in self._within(area, start, size):
            self._pack(image, slot, self.plc.shown(name))
        return bytes(image[start : start + size])

    def write(self, area, start, data, bit=None):
        image, touched = self.areas[area].copy(), self._within(area, start, len(data))
        for name, slot in touched:
            self._pack(image, slot, self.plc.values[name])
        image[start : start + len(data)] = data if bit is None else [(data[0] & 1) << bit]
        values = {name: self._unpack(image, name, slot) for name, slot in touched if bit in (None, slot.bit)}
        return self.plc.taken(values)

    def _within(self, area, start, size):
        slots = self.slots.items()
        return [(name, s) for name, s in slots if s.area == area and -size < start - s.start < s.size]

    def _pack(self, image, slot, value):
        if slot.kind == "Boolean":
            image[slot.start] |= bool(value) << slot.bit
            return
        if slot.kind == "String":
            head = bytes([TEXT, len(value)]) if self.protocol == "s7" else b""
            data = head + value.encode().ljust(TEXT, b"?" if head else b"\0")  # an S7 leaves old text behind
        else:
            items = value if isinstance(value, list) else [value]
            items = list(map(float, items)) if slot.kind == "Float" else items  # "NaN" comes as text
            data = self._in_word_order(slot, struct.pack(f">{len(items)}{TYPES[slot.kind][1]}", *items))
        image[slot.start : slot.start + slot.size] = data

    def _unpack(self, image, name, slot):
        data = bytes(image[slot.start : slot.start + slot.size])
        if slot.kind == "Boolean":
            return bool(data[0] >> slot.bit & 1)
        if slot.kind == "String":
            return (data[2 : 2 + data[1]] if self.protocol == "s7" else data.partition(b"\0")[0]).decode()
        layout = f">{self.arrays.get(name, 1)}{TYPES[slot.kind][1]}"
        items = struct.unpack(layout, self._in_word_order(slot, data))
        return list(items) if name in self.arrays else items[0]

    def _in_word_order(self, slot, data):
        if self.protocol == "s7" or self.word_order == "big" or slot.kind == "Int16":
            return data
        return b"".join(data[at + 2 : at + 4] + data[at : at + 2] for at in range(0, len(data), 4))
