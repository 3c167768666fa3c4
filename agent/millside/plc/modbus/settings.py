"""A Modbus line's `plc` section. Its addresses count from 0, as the protocol itself does."""

import math
import re
from dataclasses import replace

from millside.config.plc import Plc
from millside.plc.memory.address import NUMBER_TYPES, TEXT_TYPES, TYPE_AND_COUNT, Address, width
from millside.plc.memory.settings import AddressedPlc, LayoutSlot

BIT_AREAS = ("coil", "discrete")
ADDRESS = re.compile(
    r"(?P<area>HOLDING|INPUT|COIL|DISCRETE):(?P<number>\d{1,5})(\.(?P<bit>\d|1[0-5]))?"
    + f"({TYPE_AND_COUNT})?"
)
CELLS = 65536  # in each area
ORDER = "big", "big|little"


class ModbusPlc(AddressedPlc):
    scheme = "modbus"
    default_port = 502
    url_options = {"unit": ("1", r"1?\d?\d|2[0-4]\d|25[0-5]"), "word_order": ORDER, "text_order": ORDER}
    first_aid = "Check plc.url with its unit, the cable and the firewall, and that the Modbus server runs."

    @staticmethod
    def parse(node: str) -> Address:
        found = ADDRESS.fullmatch(node.upper())
        if not found:
            raise ValueError(f"{node!r} must be like holding:4:REAL, input:10:INT[7], coil:0 or discrete:3")
        area, number = found["area"].lower(), int(found["number"])
        kind, count = found["kind"], int(found["count"]) if found["count"] else None
        if area in BIT_AREAS:
            if kind not in (None, "BOOL") or found["bit"]:
                raise ValueError(f"{node!r} must be a BOOL, such as {area}:0 or {area}:0:BOOL[7]")
            address = Address(area, number, count or 1, "BOOL", count)
        elif found["bit"]:
            if kind not in (None, "BOOL") or count:
                raise ValueError(f"{node!r} names a bit, which only a single BOOL has")
            address = Address(area, 2 * number, 2, "BOOL", bit=int(found["bit"]))
        elif kind in TEXT_TYPES and count:
            address = Address(area, 2 * number, 2 * math.ceil(count / 2), "CHAR")
        elif kind in (None, *TEXT_TYPES) or (kind != "BOOL" and width(kind) < 2):
            raise ValueError(f"{node!r} needs a type of whole registers, such as INT, REAL or STRING[16]")
        else:
            size = 2 if kind == "BOOL" else width(kind)
            address = Address(area, 2 * number, size * (count or 1), kind, count)
        if address.end > CELLS * cell_size(area):
            raise ValueError(f"{node!r} goes past the last address, {CELLS - 1}")
        return address

    def address(self, node: str) -> Address:
        address = self.parse(node)
        order = self.option("text_order" if address.kind == "CHAR" else "word_order")
        return replace(address, swapped=order == "little")

    def slips(self, address: Address) -> dict[str, Address]:
        other_order = "big" if address.swapped else "little"
        return {
            f"with its words swapped (word_order={other_order})": replace(
                address, swapped=not address.swapped
            ),
            "a register earlier (off by one: they count from 0)": replace(address, start=address.start - 2),
            "a register later (off by one)": replace(address, start=address.start + 2),
        }

    @classmethod
    def place(cls, slots: list[LayoutSlot], present: Plc) -> None:
        """A flag takes a whole register, so that one call reads or writes it with its neighbours."""
        register = 0
        for slot in slots:
            if (
                slot.kind in NUMBER_TYPES and width(slot.kind) > 2
            ):  # many PLCs take these only at even registers
                register += register % 2
            slot.node = f"holding:{register}:{slot.type_text}"
            register = cls.parse(slot.node).end // 2

    @classmethod
    def declare(cls, slots: list[LayoutSlot]) -> str:
        rows = ["name,register_from_0,register_from_40001,registers,type,written_by,node\n"]
        for slot in slots:
            address = cls.parse(slot.node)
            first, count = address.start // 2, address.size // 2
            rows.append(
                f"{slot.name},{first},{40001 + first},{count},{slot.type_text},{slot.writer},{slot.node}\n"
            )
        return "".join(rows)


def cell_size(area: str) -> int:
    """The bytes that an `Address` counts for one coil or register."""
    return 1 if area in BIT_AREAS else 2
