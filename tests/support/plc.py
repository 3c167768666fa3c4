"""Drives the node-opcua PLC in tests/peers/plc.js."""

import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

from tests.support import free_port

SCRIPT = Path(__file__).parent.parent / "peers" / "plc.js"
HANDSHAKE = {
    **dict.fromkeys(["ReqSeq", "Begin", "RspSeq", "Checksum", "AckSeq", "ResSeq"], ("Int32", 0)),
    **dict.fromkeys(["Source", "Reason", "PlcBeat", "AgentBeat"], ("Int16", 0)),
    **dict.fromkeys(["Valid", "Fallback", "AckAccepted"], ("Boolean", False)),
    **dict.fromkeys(["CoilId", "CoilIdEcho", "ResCoilId"], ("String", "")),
    **dict.fromkeys(["Setpoint", "Measured", "Speed", "Coating", "Thickness"], ("Float", 0)),
}
COIL = {"Speed": 80, "Coating": 100, "Thickness": 1.5}


class Plc:
    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.sequence = 0
        self.running = False
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(["node", SCRIPT], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)

    def call(self, command, **given):
        self.process.stdin.write(json.dumps([command, given]).encode() + b"\n")
        self.process.stdin.flush()
        reply = json.loads(self.process.stdout.readline())
        assert "error" not in reply, reply["error"]
        return reply["result"]

    def start(self, tags=None, modes=("None",), checksum=True, **settings):
        """Boots, or boots again. `tags` adds to the handshake's: name -> (type, value[, more fields])."""
        self.stop()
        tags = {
            name: {"type": kind, "value": value, **(more[0] if more else {})}
            for name, (kind, value, *more) in (HANDSHAKE | (tags or {})).items()
        }
        settings = {"pki": str(self.folder / "pki"), "modes": modes, "checksum": checksum} | settings
        self.call("start", port=self.port, tags=tags, **settings)
        self.running, self.sequence = True, 0
        return self

    def stop(self):
        if self.running:
            self.call("stop")
            self.running = False

    def request(self, coil=None, sequence=None, **inputs):
        self.sequence = self.sequence + 1 if sequence is None else sequence
        coil = f"C{self.sequence}" if coil is None else coil
        return {"sequence": self.sequence, "coil": coil, "inputs": COIL | inputs}

    def ask(self, coil=None, sequence=None, wait_s=10, **inputs):
        """One handshake. `.applied` is the setpoint that the PLC took, or None if it kept its own."""
        return self.run(self.request(coil, sequence, **inputs), wait_s)

    def run(self, request, wait_s=10):
        return SimpleNamespace(**self.call("ask", waitMs=1000 * wait_s, **request))

    def report(self, coil, measured, **more):
        self.call("set", ResCoilId=coil, Measured=measured, **more, ResSeq=self.get("ResSeq") + 1)

    def get(self, name):
        return self.call("get", names=[name])[name]

    def close(self):
        self.process.kill()
        self.process.communicate()
