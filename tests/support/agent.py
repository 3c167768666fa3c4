"""A real `millside run` process, and the line file that fits the test PLC."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import yaml

from millside.core.faults import Fault
from millside.journal.database import Journal
from millside.system.files import write_atomically
from millside.system.status_socket import read_status
from tests.support import millside, wait_for

FORMULA = {"intercept": 447.3, "terms": {"speed": 0.38, "coating": 0.58}}


def formula(speed=80, coating=100):
    return 447.3 + 0.38 * speed + 0.58 * coating


def line_settings(port):
    outputs = {"setpoint": "Setpoint", "source": "Source", "valid": "Valid", "coil_id": "CoilIdEcho"}
    outputs |= {"sequence": "RspSeq", "checksum": "Checksum", "reason": "Reason", "heartbeat": "AgentBeat"}
    signals = {"trigger": "ReqSeq", "begin": "Begin", "coil_id": "CoilId", "heartbeat": "PlcBeat"}
    return {
        "line": "cgl2",
        "mode": "live",
        "state_dir": "state",
        "plc": {
            "url": f"opc.tcp://127.0.0.1:{port}",
            "security": "none",
            "namespace": "urn:plant:plc",
            **{name: f"s={tag}" for name, tag in signals.items()},
            "fallback": "s=Fallback",
            "inputs": {
                "speed": {"node": "s=Speed", "range": [20, 200]},
                "coating": {"node": "s=Coating", "range": [40, 200]},
                "thickness": {"node": "s=Thickness", "range": [0.3, 3]},
            },
            "outputs": {name: f"s={tag}" for name, tag in outputs.items()},
            "ack": {"sequence": "s=AckSeq", "accepted": "s=AckAccepted"},
            "result": {"trigger": "s=ResSeq", "coil_id": "s=ResCoilId", "measured": "s=Measured"},
        },
        "setpoint": {"law": "direct", "unit": "°C", "limits": [490, 570], "formula": FORMULA},
        "model": {"deadline_ms": 5000},  # a busy test machine is not a slow model
    }


def merged(base, changes):
    """Sections are merged key by key, and None takes a key out."""
    result = dict(base)
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both else value
    return {key: value for key, value in result.items() if value is not None}


class FakeClock:
    """Steps the wall clock of a process that is started with `env`, through libfaketime."""

    def __init__(self, folder):
        (library,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
        self.file = folder / "clock"
        self.step("+0")
        self.env = {
            "LD_PRELOAD": str(library),
            "FAKETIME_TIMESTAMP_FILE": str(self.file),
            "FAKETIME_NO_CACHE": "1",
        }
        self.env |= {"FAKETIME_DONT_FAKE_MONOTONIC": "1", "FAKETIME_FORCE_MONOTONIC_FIX": "0"}

    def step(self, offset):
        write_atomically(self.file, offset.encode())


class Agent:
    def __init__(self, folder, plc_port):
        self.folder = folder
        self.path = folder / "line.yaml"
        self.state_dir = folder / "state"
        self.settings = line_settings(plc_port)
        self.process = None
        self.log = []
        self.configure()

    def configure(self, **changes):
        self.settings = merged(self.settings, changes)
        self.path.write_text(yaml.safe_dump(self.settings, allow_unicode=True, sort_keys=False))
        return self

    def start(self, linked=True, env=None, **changes):
        self.configure(**changes).spawn(env)
        self.wait(lambda status: status["links"]["plc"] or not linked)
        return self

    def spawn(self, env=None):
        command = [sys.executable, "-m", "millside", "run", "--config", self.path]
        self.process = subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, env=os.environ | (env or {})
        )
        self.reader = threading.Thread(target=self.log.extend, args=[self.process.stderr], daemon=True)
        self.reader.start()

    def status(self):
        assert self.process.poll() is None, "".join(self.log)
        status = read_status(self.state_dir)
        return status and json.loads(status.to_json())

    def wait(self, condition, seconds=60):
        """Returns the first status that meets the condition."""
        return wait_for(lambda: (status := self.status()) and condition(status) and status, seconds)

    def alarm(self, fault: Fault):
        status = self.wait(lambda status: fault.key in [alarm["reason"] for alarm in status["alarms"]])
        return next(alarm for alarm in status["alarms"] if alarm["reason"] == fault.key)

    def cleared(self, fault: Fault):
        self.wait(lambda status: fault.key not in [alarm["reason"] for alarm in status["alarms"]])

    def cli(self, *arguments, **options):
        return millside(*arguments, "--config", self.path, **options)

    def trust_plc(self):
        self.configure(plc={"security": None})
        self.cli("cert", "trust", json.loads(self.cli("cert", "--json").stdout)[1]["fingerprint"])
        return self

    def entries(self, **filters):
        with Journal(self.state_dir) as journal:
            return list(journal.entries(**filters))

    def children(self, module):
        found = []
        for child in psutil.Process(self.process.pid).children():
            try:
                found += [child] * (module in " ".join(child.cmdline()))
            except psutil.Error:
                continue
        return found

    def stop(self, kill=False):
        if self.process is None:
            return None
        process, self.process = self.process, None
        process.kill() if kill else process.terminate()
        try:
            return process.wait(30)
        finally:
            process.kill()
            self.reader.join(5)
            process.stderr.close()
