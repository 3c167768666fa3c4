"""The PLC's half of the two handshakes, as docs/reference/plc-interface.md describes them."""

import asyncio
import struct
import zlib
from collections import deque
from contextlib import suppress

from tests.support.memory_plc import MemoryPlc, now

TIMEOUT_S = 1.5
SCAN_S = 0.003


class Program(MemoryPlc):
    def __init__(self, plant, dice):
        super().__init__(**plant.tags)
        self.plant = plant
        self.at_boot = dict(self.values)
        self.order = lambda tags: dice.sample(tags := list(tags), len(tags))
        self.history = deque(maxlen=1)
        self.store = self._take_write
        self.written = asyncio.Event()
        self.asked_at = 0.0
        self.late = 0  # answers that were made valid after the timeout

    def boot(self):
        self.values = dict(self.at_boot)

    def _take_write(self, **values):
        if values.get("Valid") and now() > self.asked_at + TIMEOUT_S + self.call_s:
            self.late += 1
        self.set(**values)
        self.written.set()

    async def _until(self, condition):
        with suppress(TimeoutError):
            async with asyncio.timeout(TIMEOUT_S):
                while not condition():
                    self.written.clear()
                    await self.written.wait()
        return condition()

    async def serve(self, coil, tags, refuse):
        """Asks about the coil, and notes on it what came back and whether that was applied."""
        flag = self.plant.boolean
        if flag and not await self._until(lambda: not self["Done"]):
            return
        sequence = None if flag else self["ReqSeq"] + 1
        if not flag:
            self.set(Valid=False, RspSeq=0, Begin=sequence)
        self.set(CoilId=coil.id)
        await asyncio.sleep(SCAN_S)
        self.set(**tags)
        self.asked_at = now()
        self.set(**{"Request": True} if flag else {"ReqSeq": sequence})
        answered = await self._until(lambda: self["Done"] if flag else self._is_whole(sequence))
        if answered and self["Valid"] and self["CoilIdEcho"] == coil.id:
            coil.source = {1: "model", 2: "formula"}.get(self["Source"], "none")
            coil.answer = {name: self[name] for name in self.plant.applied_tags}
            coil.applied = not refuse
        await asyncio.sleep(SCAN_S)
        self.set(AckAccepted=coil.applied)
        self.set(**{"Request": False} if flag else {"AckSeq": sequence})

    def _is_whole(self, sequence):
        if self["RspSeq"] != sequence or not self.plant.checksum:
            return self["RspSeq"] == sequence
        data = struct.pack("<I?", sequence, self["Valid"]) + self["CoilIdEcho"].encode()
        data += struct.pack("<f", self["Setpoint"]) if self["Valid"] else b""
        return self["Checksum"] == zlib.crc32(data) & 0x7FFFFFFF

    def report(self, coil, tags):
        self.set(ResCoilId=coil.id, **tags)
        self.set(ResSeq=self["ResSeq"] + 1)
