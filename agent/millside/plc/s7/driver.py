"""S7 reads and writes. python-snap7 connects, and builds each request.

The replies are read here. The library's own client makes a call for each item, writes a bit by way of its
byte, and says that every CPU runs.
"""

import logging
import struct
from collections.abc import Iterator, Sequence

from snap7 import AsyncClient
from snap7.datatypes import S7Area, S7WordLen
from snap7.error import S7Error, S7TimeoutError, get_protocol_error_message
from snap7.s7protocol import get_return_code_description

from millside.plc.driver import LinkError
from millside.plc.memory.address import Address
from millside.plc.memory.blocks import Span
from millside.plc.memory.driver import AddressedDriver, drop_unsent_on_close
from millside.plc.memory.settings import AddressedPlc

logging.getLogger("snap7").setLevel(logging.CRITICAL + 1)  # each failure is reported once, by us

AREAS = {"M": S7Area.MK, "I": S7Area.PE, "Q": S7Area.PA}
LARGEST_PDU, MOST_ITEMS = 960, 19
READ_REPLY, ITEM_HEAD, WRITE_REQUEST = 14, 4, 28  # the bytes of a PDU that are no data
USER_DATA = 7  # a type of PDU, whose header has no error code
SUCCESS, NOT_PERMITTED = 0xFF, 0x8104
COUNTED_IN_BITS = (4, 5)  # transport sizes
MODE_LIST, MODE_BYTE = 0x0424, 15  # the system status list with the CPU's mode, and its place in the reply
NOT_RUNNING = (1, 2, 3, 4, 5, 6, 7, 0xA, 0xD)  # the kinds of STOP and of start-up, HOLD and DEFECT
OPTIMISED = "or the block is optimised: clear 'Optimized block access' in its attributes"
REFUSALS = {
    0x03: f"the CPU allows no access to it, {OPTIMISED}",
    0x05: f"the address is past the block's end, {OPTIMISED}",
    0x0A: f"the CPU has no such data block, {OPTIMISED}",
}


class S7Driver(AddressedDriver):
    tells_mode = True
    read_only = ("I",)
    widest_gap = 16  # what one more item costs

    def __init__(self, plc: AddressedPlc) -> None:
        super().__init__(plc)
        self.client = AsyncClient()
        self.client.pdu_length = LARGEST_PDU
        self.requests = self.client.protocol

    async def connect(self) -> None:
        host, port = self.plc.endpoint
        rack, slot = int(self.plc.option("rack")), int(self.plc.option("slot"))
        try:
            await self.call(lambda: self.client.connect(host, rack, slot, port))
        except S7TimeoutError as error:
            raise TimeoutError from error
        except S7Error as error:
            if isinstance(cause := error.__context__, OSError) and not isinstance(
                cause, ConnectionResetError
            ):
                raise cause from None
            raise LinkError(
                f"it refuses rack {rack}, slot {slot}, or has no connection free. "
                "The CPU of an S7-300 is in slot 2, of an S7-400 in 2 or 3, and of an S7-1200 or 1500 in 1"
            ) from error
        connection = self.client.connection
        assert connection and connection._writer
        drop_unsent_on_close(connection._writer.transport)
        connection.timeout = None  # type: ignore[assignment]  # `call` has one, and this costs a task a read
        self.most_read = self.client.pdu_length - READ_REPLY - ITEM_HEAD
        self.most_written = self.client.pdu_length - WRITE_REQUEST

    async def close(self) -> None:
        await self.client.disconnect()

    async def fetch(self, spans: Sequence[Span]) -> list[bytes | str]:
        fetched: list[bytes | str] = []
        for items in self._calls(spans):
            wanted: list[tuple[int, int, int, int]] = [
                (*_place(area), start, size) for area, start, size in items
            ]
            data = await self._ask(self.requests.build_multi_read_request(wanted))
            for item in items:
                code, transport, length = struct.unpack(">BBH", data[:ITEM_HEAD].ljust(ITEM_HEAD, b"\0"))
                size = length // 8 if transport in COUNTED_IN_BITS else length
                if code not in (SUCCESS, 0):
                    fetched.append(_refusal(code))
                    data = data[ITEM_HEAD:]
                elif code == SUCCESS and size == item.size <= len(data) - ITEM_HEAD:
                    fetched.append(data[ITEM_HEAD : ITEM_HEAD + size])
                    data = data[ITEM_HEAD + size + size % 2 :]
                else:
                    raise LinkError("the PLC answered with other bytes than it was asked for")
        return fetched

    def _calls(self, spans: Sequence[Span]) -> Iterator[list[Span]]:
        """As many items in each as its reply can hold."""
        items: list[Span] = []
        room = 0
        for span in spans:
            if items and (ITEM_HEAD + span.size > room or len(items) == MOST_ITEMS):
                yield items
                items = []
            if not items:
                room = self.client.pdu_length - READ_REPLY
            items.append(span)
            room -= ITEM_HEAD + span.size + span.size % 2
        if items:
            yield items

    async def store(self, area: str, start: int, data: bytes) -> str | None:
        return await self._write(area, start, S7WordLen.BYTE, data)

    async def store_bit(self, address: Address, value: bool) -> str | None:
        bit = 8 * address.start + (address.bit or 0)
        return await self._write(address.area, bit, S7WordLen.BIT, bytes([value]))

    async def _write(self, area: str, start: int, unit: S7WordLen, data: bytes) -> str | None:
        codes = await self._ask(self.requests.build_write_request(*_place(area), start, unit, data))
        if len(codes) != 1:
            raise LinkError("the PLC did not confirm a write")
        return None if codes[0] == SUCCESS else _refusal(codes[0])

    async def is_stopped(self) -> bool:
        """A stopped CPU still answers reads. One that does not tell its mode is not asked again."""
        if not self.tells_mode:
            return False
        _, data = await self._exchange(self.requests.build_read_szl_request(MODE_LIST, 0))
        self.tells_mode = len(data) > MODE_BYTE and data[0] == SUCCESS
        return self.tells_mode and (data[MODE_BYTE] & 0x0F) in NOT_RUNNING

    async def _ask(self, request: bytes) -> bytes:
        error, data = await self._exchange(request)
        if error == NOT_PERMITTED:
            raise LinkError(
                "PUT/GET is off. In the CPU's properties, under Protection & Security, "
                "permit access with PUT/GET communication"
            )
        if error:
            raise LinkError(f"S7 error {error:#06x}: {get_protocol_error_message(error)}")
        return data

    async def _exchange(self, request: bytes) -> tuple[int, bytes]:
        """The reply's error code, and its data."""

        async def exchange() -> tuple[int, bytes]:
            if not (connection := self.client.connection):
                raise LinkError("the connection is closed")
            await connection.send_data(request)
            reply = await connection.receive_data()
            if len(reply) < 12 or reply[4:6] != request[4:6]:
                raise LinkError("the PLC's reply is not to this request")
            header, error = (10, 0) if reply[1] == USER_DATA else (12, int.from_bytes(reply[10:12]))
            return error, reply[header + int.from_bytes(reply[6:8]) :]

        try:
            return await self.call(exchange)
        except S7Error as error:
            raise LinkError(str(error)) from error


def _place(area: str) -> tuple[S7Area, int]:
    return (AREAS[area], 0) if area in AREAS else (S7Area.DB, int(area.removeprefix("DB")))


def _refusal(code: int) -> str:
    return REFUSALS.get(code) or get_return_code_description(code)
