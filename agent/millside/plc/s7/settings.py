"""An S7 line's `plc` section, with addresses as PLC4X and STEP 7 write them."""

import itertools
import math
import re
from dataclasses import replace

from millside.config.plc import Plc
from millside.plc.memory.address import NUMBER_TYPES, TEXT_TYPES, TYPE_AND_COUNT, Address, width
from millside.plc.memory.settings import AddressedPlc, LayoutSlot

ADDRESS = re.compile(
    r"%?(DB(?P<block>[1-9]\d{0,4})(:|\.DB(?=[XBWD]))|(?P<area>[MIQ]))"
    r"(?P<letter>[XBWD])?(?P<byte>\d{1,5})(\.(?P<bit>[0-7]))?" + TYPE_AND_COUNT
)
LETTER_WIDTHS = {"W": 2, "D": 4}  # B may start a value of any type
LONGEST_STRING = 254
DATA_BLOCK = """\
// Millside's tags, as a source for STEP 7 or TIA Portal. It must be {block}, and must not be optimised.
// Importing it replaces any {block} that the PLC has.
// STEP 7 V5 does not know the line in braces: take it out.
DATA_BLOCK {block}
{{ S7_Optimized_Access := 'FALSE' }}
VERSION : 0.1
STRUCT
{members}END_STRUCT;
BEGIN
END_DATA_BLOCK
"""


class S7Plc(AddressedPlc):
    scheme = "s7"
    default_port = 102
    url_options = {"rack": ("0", "[0-7]"), "slot": ("1", r"[12]?\d|3[01]")}
    first_aid = (
        "Check plc.url with its rack and slot, the cable and the firewall, and that the CPU permits PUT/GET."
    )

    @staticmethod
    def parse(node: str) -> Address:
        found = ADDRESS.fullmatch(node.upper())
        if not found or int(found["block"] or 0) > 65535:
            raise ValueError(f"{node!r} must be like DB10:4:DINT, DB10.DBX8.0:BOOL or DB10:40:REAL[7]")
        area, start = found["area"] or f"DB{found['block']}", int(found["byte"])
        kind, count = found["kind"], int(found["count"]) if found["count"] else None
        if kind == "BOOL":
            if not found["bit"]:
                raise ValueError(f"{node!r} needs its bit, as in DB10.DBX8.0:BOOL")
            bit = int(found["bit"])
            return Address(area, start, math.ceil((bit + (count or 1)) / 8), kind, count, bit)
        if found["bit"] not in (None, "0"):  # a data block's editor shows every offset with .0
            raise ValueError(f"{node!r} names a bit, which only a BOOL has")
        if kind == "STRING" and (count or 0) > LONGEST_STRING:
            raise ValueError(f"{node!r} is longer than the longest STRING, of {LONGEST_STRING}")
        if kind in TEXT_TYPES:
            size = 2 + (count or LONGEST_STRING) if kind == "STRING" else count or 1
            return Address(area, start, size, kind)
        if LETTER_WIDTHS.get(found["letter"], width(kind)) != width(kind):
            raise ValueError(f"{node!r}: the letter {found['letter']} does not fit a {kind}")
        return Address(area, start, width(kind) * (count or 1), kind, count)

    def misplaced(self, node: str) -> str | None:
        """A program can still put a number there, inside an array of bytes such as a telegram."""
        address = self.parse(node.replace("{}", "1"))
        is_wide = address.kind in NUMBER_TYPES and width(address.kind) > 1
        if is_wide and address.area.startswith("DB") and address.start % 2:
            return f"a data block declares no {address.kind} at an odd offset: is it off by one?"
        return None

    def slips(self, address: Address) -> dict[str, Address]:
        shifts = {"a byte earlier": -1, "a byte later": 1, "a word earlier": -2, "a word later": 2}
        return {
            f"{words} (off by one)": replace(address, start=address.start + by)
            for words, by in shifts.items()
        }

    @classmethod
    def place(cls, slots: list[LayoutSlot], present: Plc) -> None:
        """A block that the line uses in any other way may be the plant's own, so it is never replaced."""
        before = [cls.parse(slot.node) for slot in slots] if isinstance(present, S7Plc) else []
        used = {address.area for address in before}
        if before and before[0].area.startswith("DB"):
            cls._place_in(before[0].area, slots)
            if before == [cls.parse(slot.node) for slot in slots]:
                return
        blocks = (f"DB{number}" for number in itertools.count(10))
        cls._place_in(next(block for block in blocks if block not in used), slots)

    @classmethod
    def _place_in(cls, block: str, slots: list[LayoutSlot]) -> None:
        """As the CPU does: single BOOLs share bytes, and all else starts and ends on a word."""
        bits = 0
        for slot in slots:
            if slot.type_text == "BOOL":
                slot.node = f"{block}.DBX{bits // 8}.{bits % 8}:BOOL"
                bits += 1
            else:
                start = 2 * math.ceil(bits / 16)
                slot.node = f"{block}:{start}{'.0' if slot.kind == 'BOOL' else ''}:{slot.type_text}"
                bits = 16 * math.ceil(cls.parse(slot.node).end / 2)

    @classmethod
    def declare(cls, slots: list[LayoutSlot]) -> str:
        members = ""
        for slot in slots:
            is_array = slot.count and slot.kind != "STRING"
            kind = f"ARRAY[1..{slot.count}] OF {slot.kind}" if is_array else slot.type_text
            members += (
                f"   {slot.name} : {kind};".ljust(52) + f" // {slot.node}, written by the {slot.writer}\n"
            )
        return DATA_BLOCK.format(block=cls.parse(slots[0].node).area, members=members)
