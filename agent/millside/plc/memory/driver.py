"""The handshake's driver on plain memory. A protocol adds how to connect, and to fetch and store bytes."""

import asyncio
import math
import socket
import struct
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from typing import Any, Self, TypeVar

from millside.core.faults import Fault
from millside.plc.driver import CALL_S, Driver, LinkError, Reading, TagType, Write
from millside.plc.memory.address import Address
from millside.plc.memory.blocks import Neighbours, Span, merged
from millside.plc.memory.settings import AddressedPlc
from millside.system import clock

SMALLEST_REAL = 1e-9  # no gauge reads nearer to 0, and much that is misread does
NO_REAL = "too small for a REAL: are the words swapped, is it off by one, or is it an integer?"

Reply = TypeVar("Reply")


class AddressedDriver(Driver):
    tells_mode = False  # whether the PLC says when its program is stopped
    read_only: tuple[str, ...]  # areas
    most_read: int  # bytes in one block
    most_written: int
    widest_gap: int  # that is cheaper to read than to leave out

    def __init__(self, plc: AddressedPlc) -> None:
        self.plc, self.call_s = plc, CALL_S
        self.address = cache(plc.address)
        self.firsts: set[Address] = set()  # the PLC has refused a block that went on into one of these
        self.found: set[Address] = set()  # `types` has seen them in the PLC
        self.plan = cache(self._plan)
        self.turn = asyncio.Lock()

    @abstractmethod
    async def connect(self) -> None: ...

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def fetch(self, spans: Sequence[Span]) -> list[bytes | str]:
        """Each span's bytes, or why the PLC refuses it."""

    @abstractmethod
    async def store(self, area: str, start: int, data: bytes) -> str | None:
        """Why the PLC refuses it, if it does."""

    @abstractmethod
    async def store_bit(self, address: Address, value: bool) -> str | None:
        """Never by reading its byte and writing that back, which could undo a change by the PLC."""

    async def __aenter__(self) -> Self:
        try:
            await self.connect()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def call(self, exchange: Callable[[], Awaitable[Reply]]) -> Reply:
        """A call runs to its end even if its caller is cancelled, and one that fails ends the connection.

        So no reply is ever left on the wire for the next call to take.
        """

        async def whole() -> Reply:
            async with self.turn:
                try:
                    async with asyncio.timeout(self.call_s):
                        return await exchange()
                except Exception:
                    await self.close()
                    raise

        task = asyncio.create_task(whole())
        task.add_done_callback(lambda done: done.cancelled() or done.exception())  # its caller may have gone
        return await asyncio.shield(task)

    async def read(self, tags: Sequence[str]) -> list[Reading]:
        addresses = tuple(map(self.address, tags))
        readings = await self.read_at(addresses)
        for tag, address, reading in zip(tags, addresses, readings, strict=True):
            if reading.value is None and address in self.found:  # a write could now hit other data
                raise LinkError(f"the PLC's layout has changed, at {tag}: {reading.why}", Fault.PLC_MAPPING)
        return readings

    async def read_at(self, addresses: tuple[Address, ...]) -> list[Reading]:
        plan = self.plan(addresses)
        fetched = iter(await self.fetch([span for _, spans in plan for span in spans]))
        readings: dict[Address, Reading] = {}
        for block, spans in plan:
            pieces = [next(fetched) for _ in spans]
            refusals = [piece for piece in pieces if isinstance(piece, str)]
            if not refusals:
                data = b"".join(piece for piece in pieces if isinstance(piece, bytes))
                readings |= {address: _reading(address, data, block[0].start) for address in block}
            elif len(block) == 1:
                readings[block[0]] = Reading(None, False, refusals[0])
            else:  # it may lack only a gap between two tags, or one tag of many
                self.firsts.add(block.after_widest_gap())
                self.plan.cache_clear()
        if all(address in readings for address in addresses):
            return [readings[address] for address in addresses]
        return await self.read_at(addresses)

    def _plan(self, addresses: tuple[Address, ...]) -> list[tuple[Neighbours, list[Span]]]:
        blocks = merged(addresses, self.most_read, self.widest_gap, self.firsts)
        return [(block, list(block.pieces(self.most_read))) for block in blocks]

    async def write(self, writes: Sequence[Write], deadline: float = math.inf) -> None:
        """No gap is written. The block with the last tag in it, which commits an answer, goes last."""
        by_address = {self.address(write.tag): write for write in writes}
        order = list(by_address)
        blocks = merged((each for each in order if each.bit is None), self.most_written, gap=0)
        blocks += [Neighbours([each]) for each in order if each.bit is not None]
        for block in sorted(blocks, key=lambda block: max(map(order.index, block))):
            if clock.steady() >= deadline:
                return
            if why := await self._store_block(block, [by_address[address].value for address in block]):
                tags = ", ".join(by_address[address].tag for address in block)
                raise LinkError(f"{tags}: {why}", Fault.PLC_WRITE)

    async def _store_block(self, block: Neighbours, values: list[Any]) -> str | None:
        if block[0].bit is not None:
            return await self.store_bit(block[0], values[0])
        data = b"".join(map(Address.pack, block, values))
        for area, start, size in block.pieces(self.most_written):
            offset = start - block[0].start
            if why := await self.store(area, start, data[offset : offset + size]):
                return why
        return None

    async def types(self, tags: Sequence[str]) -> list[TagType]:
        """As the line file declares them. A read can show only that the address is there."""
        types = []
        for tag, reading in zip(tags, await self.read(tags), strict=True):
            address, missing = self.address(tag), reading.why if reading.value is None else ""
            if not missing:
                self.found.add(address)
            types.append(address.tag_type(address.area not in self.read_only, missing))
        return types

    def overlap(self, tag: str, other: str) -> bool:
        return self.address(tag).overlaps(self.address(other))


def _reading(address: Address, block: bytes, block_start: int) -> Reading:
    try:
        value = address.unpack(block[address.start - block_start : address.end - block_start])
    except ValueError as error:
        return Reading(None, False, str(error))
    items = value if address.length else [value]
    # It would pass any `range` that begins at 0.
    if address.kind in ("REAL", "LREAL") and any(0 < abs(x) < SMALLEST_REAL for x in items):
        return Reading(value, False, NO_REAL)
    return Reading(value)


def drop_unsent_on_close(transport: asyncio.BaseTransport) -> None:
    """Or the kernel would go on sending a write that timed out, and land it when the cable is back."""
    transport.get_extra_info("socket").setsockopt(
        socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
    )
