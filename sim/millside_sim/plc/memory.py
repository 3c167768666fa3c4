"""What the S7 and Modbus servers share: the tags lie in plain memory, and each request gets one reply."""

import asyncio
from abc import abstractmethod
from collections import defaultdict
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

from millside.plc.driver import TagType
from millside.plc.layout import PlcTag
from millside.plc.memory.address import Address
from millside.plc.memory.settings import AddressedPlc
from millside_sim.plc.tags import TagServer

AREA_BYTES = 2**18  # more than any address reaches
# A block that is read holds tags that nobody asked for. So only the number of polls shows what was read.
POLLS_TO_CONNECT, POLLS_TO_READ = 25, 4


class MemoryServer(TagServer):
    @abstractmethod
    async def reply(self, requests: asyncio.StreamReader) -> bytes:
        """To the next request."""

    async def listen(self) -> None:
        plc = self.line.plc
        assert isinstance(plc, AddressedPlc)
        self.addresses = {tag.node: _as_used(plc.address(tag.node), tag) for tag in self.tags}
        self.trigger = self.addresses[plc.trigger]
        self.areas: dict[str, bytearray] = defaultdict(lambda: bytearray(AREA_BYTES))
        for address in self.addresses.values():
            if address.kind == "STRING":  # a block's start values give each its capacity
                self.areas[address.area][address.start : address.end] = address.pack("")
        self.awaited = [self.trigger] * POLLS_TO_CONNECT
        self.callback((await asyncio.start_server(self._serve, *plc.endpoint)).close)

    def type_of(self, tag: PlcTag) -> TagType:
        return self.addresses[tag.node].tag_type(writable=True)

    def load(self, tag: PlcTag) -> Any:
        address = self.addresses[tag.node]
        value = address.unpack(bytes(self.areas[address.area][address.start : address.end]))
        return list(value) if address.length else value

    async def store(self, tag: PlcTag, value: Any, good: bool) -> None:
        address = self.addresses[tag.node]
        present = bytes(self.areas[address.area][address.start : address.end])
        self.write(address.area, address.start, address.pack(value, present))

    def expect_reads(self, *keys: str) -> None:
        self.awaited = [self.trigger] * POLLS_TO_READ

    def read(self, area: str, start: int, size: int) -> bytes:
        if self.trigger.overlaps(Address(area, start, size, "CHAR")):
            self.note_call([self.trigger])
        return bytes(self.areas[area][start : start + size])

    def write(self, area: str, start: int, data: bytes) -> None:
        self.areas[area][start : start + len(data)] = data
        self.stirred.set()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(Exception, asyncio.CancelledError):  # it left, or sent nonsense
            while True:
                writer.write(await self.reply(reader))


def _as_used(address: Address, tag: PlcTag) -> Address:
    """A whole array of BYTE is text."""
    is_text = address.type_name == "Byte" and address.length and not tag.length
    return replace(address, kind="CHAR", length=None) if is_text else address
