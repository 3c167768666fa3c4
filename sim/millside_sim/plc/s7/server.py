"""S7 over ISO on TCP, as far as the agent speaks it. python-snap7's server cannot write a single bit."""

import asyncio
import struct

from millside_sim.plc.memory import MemoryServer

CONNECT, CONFIRM = 0xE0, 0xD0
SET_UP, READ, WRITE = 0xF0, 4, 5
AREAS = {0x81: "I", 0x82: "Q", 0x83: "M"}  # any other is a data block
BIT, BYTES, SUCCESS, NOT_SUPPORTED = 1, 4, 0xFF, 0x8104


class S7Server(MemoryServer):
    async def reply(self, requests: asyncio.StreamReader) -> bytes:
        head = await requests.readexactly(4)
        body = await requests.readexactly(int.from_bytes(head[2:]) - len(head))
        if body[1] == CONNECT:  # the caller's reference comes back, with its own parameters
            return head + bytes([body[0], CONFIRM]) + body[4:6] + body[4:]
        reference, size = struct.unpack_from(">HH", body, 7)
        parameters, data = body[13 : 13 + size], body[13 + size :]
        function, error = parameters[0], 0
        if function in (READ, WRITE):
            parameters, data = parameters[:2], self._carry_out(function, parameters[2:], data)
        elif function != SET_UP:
            parameters, data, error = b"", b"", NOT_SUPPORTED
        header = struct.pack(">BBHHHHH", 0x32, 3, 0, reference, len(parameters), len(data), error)
        body = body[:3] + header + parameters + data
        return head[:2] + (len(head) + len(body)).to_bytes(2) + body

    def _carry_out(self, function: int, items: bytes, data: bytes) -> bytes:
        results = b""
        for unit, size, block, place in struct.iter_unpack(">3xBHHI", items):
            area, (start, bit) = AREAS.get(place >> 24, f"DB{block}"), divmod(place & 0xFFFFFF, 8)
            if function == READ:
                results += bytes(len(results) % 2) + struct.pack(">BBH", SUCCESS, BYTES, 8 * size)
                results += self.read(area, start, size)
                continue
            written, data = data[4 : 4 + size], data[4 + size + size % 2 :]
            if unit == BIT:
                written = bytes([self.areas[area][start] & ~(1 << bit) | written[0] << bit])
            self.write(area, start, written)
            results += bytes([SUCCESS])
        return results
