"""Modbus TCP, as far as the agent speaks it. It answers as any unit."""

import asyncio
import struct

from millside_sim.plc.memory import MemoryServer

READ_BITS, READ_REGISTERS = {1: "coil", 2: "discrete"}, {3: "holding", 4: "input"}
WRITE_COILS, WRITE_REGISTERS, MASK_REGISTER = 15, 16, 22
EXCEPTION, ILLEGAL_FUNCTION = 0x80, 1


class ModbusServer(MemoryServer):
    async def reply(self, requests: asyncio.StreamReader) -> bytes:
        head = await requests.readexactly(6)
        body = await requests.readexactly(int.from_bytes(head[4:]))
        body = body[:1] + self._carry_out(body[1:])
        return head[:4] + len(body).to_bytes(2) + body

    def _carry_out(self, request: bytes) -> bytes:
        function, number, count = struct.unpack_from(">BHH", request)
        if function in READ_REGISTERS:
            return bytes([function, 2 * count]) + self.read(READ_REGISTERS[function], 2 * number, 2 * count)
        if function in READ_BITS:
            cells, size = self.read(READ_BITS[function], number, count), (count + 7) // 8
            bits = sum(cell << place for place, cell in enumerate(cells))
            return bytes([function, size]) + bits.to_bytes(size, "little")
        if function == WRITE_REGISTERS:
            self.write("holding", 2 * number, request[6:])
            return request[:5]
        if function == WRITE_COILS:
            bits = int.from_bytes(request[6:], "little")
            self.write("coil", number, bytes(bits >> place & 1 for place in range(count)))
            return request[:5]
        if function == MASK_REGISTER:
            kept, given = struct.unpack_from(">HH", request, 3)
            (present,) = struct.unpack_from(">H", self.areas["holding"], 2 * number)
            self.write("holding", 2 * number, struct.pack(">H", present & kept | given & ~kept))
            return request
        return bytes([function | EXCEPTION, ILLEGAL_FUNCTION])
