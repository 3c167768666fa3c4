"""The program and the faults of plc.js, behind an S7 or a Modbus server. Tests judge by what it applied."""

import math
import struct
import threading
import time
import zlib

from tests.peers.memory import Memory
from tests.support import free_port
from tests.support.cable import Cable
from tests.support.plc import COIL, HANDSHAKE, Plc

AGENTS_OWN = {"Setpoint", "Source", "Valid", "CoilIdEcho", "RspSeq", "Checksum", "Reason", "AgentBeat"}


class BytePlc(Plc):
    def __init__(self, protocol, tags=HANDSHAKE, cable=Cable, **layout):
        self.tags = tags
        self.memory = Memory(protocol, self.tags, self, **layout)
        self.cable = cable(free_port())
        self.port, self.running, self.closed = self.cable.port, False, False
        self.scanning = threading.Condition()
        self.faults, self.late, self.answer = {}, [], {}
        self.trespasses = []  # a client's writes to the PLC's own tags
        threading.Thread(target=self._beat, daemon=True).start()

    def start(self):
        self.stop()
        self.values = {name: value for name, (_, value) in self.tags.items()} | COIL
        self.server, self.running, self.sequence = self.memory.serve(self.cable.target), True, 0
        return self

    def stop(self):
        if self.running:
            self.server.close()
            self.running = False

    def close(self):
        self.closed = True
        self.cable.close()
        self.stop()

    def call(self, command, **given):
        with self.scanning:
            return getattr(self, f"_{command}")(**given)

    def shown(self, name):
        with self.scanning:
            if (fault := self.faults.get("onRead")) and fault["tag"] == name:
                self._raise(**self.faults.pop("onRead")["next"])
            return self.values[name]

    def taken(self, values):
        with self.scanning:
            self.scanning.notify_all()
            self.trespasses += values.keys() - AGENTS_OWN
            if self.faults.get("refuseWrite") in values:
                del self.faults["refuseWrite"]
                return False
            if (
                self.faults.get("lateWrite") in values
            ):  # no reply, and it lands in the middle of the next answer
                del self.faults["lateWrite"]
                self.cable.unplug()
                self.cable.plug()
                self.late.append(values)
                return True
            while "RspSeq" in values and self.late:
                self._land(self.late.pop(0))
            self._land(values)
            return True

    def _land(self, values):
        """A scan follows every single tag, which is the worst interleaving that it could meet."""
        for name, value in values.items():
            self.values[name] = value
            if self.answer is None and self._is_whole():
                self._settle(self.values["Valid"] and math.isfinite(self.values["Setpoint"]), answered=True)

    def _is_whole(self):
        tags = self.values
        data = struct.pack("<i?", tags["ReqSeq"], tags["Valid"]) + tags["CoilId"].encode()
        data += struct.pack("<f", tags["Setpoint"]) if tags["Valid"] else b""
        wanted = tags["ReqSeq"], tags["CoilId"], zlib.crc32(data) & 0x7FFFFFFF
        return (tags["RspSeq"], tags["CoilIdEcho"], tags["Checksum"]) == wanted

    def _settle(self, applied, answered):
        tags = self.values
        self._set(AckAccepted=applied, AckSeq=tags["ReqSeq"])
        self.answer = {"answered": answered, "applied": tags["Setpoint"] if applied else None}
        self.answer |= {"coil": tags["CoilId"], "source": tags["Source"], "reason": tags["Reason"]}
        self.answer["ms"] = 1000 * (time.perf_counter() - self.asked)
        self.scanning.notify_all()

    def _raise(self, sequence, coil, inputs):
        self._set(Valid=False, RspSeq=0, Begin=sequence, **inputs, CoilId=coil, ReqSeq=sequence)

    def _ask(self, waitMs, next=None, **request):
        self.answer, self.asked = None, time.perf_counter()
        self._raise(**request)
        if next and not self.scanning.wait_for(lambda: self.answer, next.pop("afterMs") / 1000):
            self._raise(**next)
        # However slow the machine, the wait begins only when the agent has met a write's fault.
        self.scanning.wait_for(lambda: not self.faults.keys() & {"refuseWrite", "lateWrite"}, 60)
        if not self.scanning.wait_for(lambda: self.answer, waitMs / 1000):
            self._settle(False, answered=False)
        return self.answer

    def _set(self, **values):
        self.values.update(values)

    def _fault(self, **faults):
        self.faults |= faults
        self.server.halt(self.faults.get("halted"))

    def _counts(self):
        return {"sessions": self.cable.connections}

    def _beat(self):
        while not self.closed:
            time.sleep(0.5)
            if self.running and not self.faults.get("halted"):
                self._set(PlcBeat=(self.values["PlcBeat"] + 1) % 1000)
