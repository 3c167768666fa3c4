"""Modbus TCP reads and writes, on pymodbus with its retries and reconnection off."""

import asyncio
import logging
import struct
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from pymodbus import ModbusException
from pymodbus.client import AsyncModbusTcpClient
from pymodbus.pdu import ModbusPdu

from millside.core.faults import Fault
from millside.plc.driver import LinkError
from millside.plc.memory.address import Address
from millside.plc.memory.blocks import Span
from millside.plc.memory.driver import AddressedDriver, drop_unsent_on_close
from millside.plc.memory.settings import AddressedPlc
from millside.plc.modbus.settings import BIT_AREAS, cell_size

logging.getLogger("pymodbus").setLevel(logging.CRITICAL + 1)  # each failure is reported once, by us

REFUSALS = {  # by exception code. After any other, a write may still land
    1: "the device does not support this function",
    2: "the device has no such address. Is it off by one? They count from 0: a manual's 40001 is holding:0",
    3: "the device refuses this count or value",
    4: "the device failed",
}
OUTLASTS_S = 3600  # the library's own timeout must not come before that of `call`
BUSY, GATEWAY_FAILURES = (5, 6), (10, 11)


class ModbusDriver(AddressedDriver):
    read_only = ("input", "discrete")
    most_read = widest_gap = 2 * 125
    most_written = 2 * 123

    def __init__(self, plc: AddressedPlc) -> None:
        super().__init__(plc)
        host, port = plc.endpoint
        self.unit = int(plc.option("unit"))
        self.client = AsyncModbusTcpClient(host, port=port, timeout=OUTLASTS_S, retries=0, reconnect_delay=0)
        self.has_answered = False

    async def connect(self) -> None:
        """Not by the client's own `connect`, which keeps the cause of a failure to itself."""
        async with asyncio.timeout(self.call_s):
            transport, _ = await self.client.ctx.call_create()
        drop_unsent_on_close(transport)

    async def close(self) -> None:
        self.client.close()

    async def fetch(self, spans: Sequence[Span]) -> list[bytes | str]:
        return [await self._fetch(*span) for span in spans]

    async def _fetch(self, area: str, start: int, size: int) -> bytes | str:
        functions = {
            "holding": self.client.read_holding_registers,
            "input": self.client.read_input_registers,
            "coil": self.client.read_coils,
            "discrete": self.client.read_discrete_inputs,
        }
        cell = cell_size(area)
        reply = await self._ask(functions[area], address=start // cell, count=size // cell)
        if reply.isError():
            return self._refusal(reply) or ""
        if area in BIT_AREAS:
            data = bytes(reply.bits[:size])
        else:
            data = struct.pack(f">{len(reply.registers)}H", *reply.registers)
        if len(data) != size:
            raise LinkError("the device answered with another count than it was asked for")
        return data

    async def store(self, area: str, start: int, data: bytes) -> str | None:
        if area == "coil":
            reply = await self._ask(self.client.write_coils, address=start, values=list(map(bool, data)))
        else:
            registers = list(struct.unpack(f">{len(data) // 2}H", data))
            reply = await self._ask(self.client.write_registers, address=start // 2, values=registers)
        return self._refusal(reply)

    async def store_bit(self, address: Address, value: bool) -> str | None:
        mask = 1 << (address.bit or 0)
        masks = {"and_mask": 0xFFFF ^ mask, "or_mask": mask if value else 0}
        reply = await self._ask(self.client.mask_write_register, address=address.start // 2, **masks)
        why = self._refusal(reply)
        return why and f"{why}. A register's bit is written with function 22: use a coil, or a whole register"

    async def _ask(self, function: Callable[..., Awaitable[ModbusPdu]], **arguments: Any) -> ModbusPdu:
        try:
            reply = await self.call(lambda: function(device_id=self.unit, **arguments))
        except ModbusException as error:
            raise LinkError(str(error)) from error
        except TimeoutError as error:
            if self.has_answered:
                raise
            raise LinkError(
                f"it takes the connection, but does not reply: is it unit {self.unit}?"
            ) from error
        self.has_answered = True
        return reply

    def _refusal(self, reply: Any) -> str | None:
        if not reply.isError():
            return None
        code = reply.exception_code
        if code in REFUSALS:
            return REFUSALS[code]
        if code in GATEWAY_FAILURES:
            raise LinkError(f"no device answers as unit {self.unit}")
        raise LinkError(f"Modbus exception {code}", Fault.PLC_SLOW if code in BUSY else Fault.PLC_DOWN)
