"""A line on the emulated IPC, worked with the manual's commands and judged by what its PLC applies."""

import csv
import json
import socket
import time

import numpy as np
from pytest import approx

from millside import load_bundle
from millside.core.records import SOURCE_CODES
from tests.support import wait_for
from tests.support.agent import formula
from tests.support.ipc import PATIENCE_S
from tests.support.plc import Plc

# Speed, coating and thickness by the coil's number. They differ, so that a stale answer cannot pass.
COILS = np.random.default_rng(0).uniform([65, 85, 0.8], [100, 105, 2.2], (100, 3)).round(2).tolist()
ANSWER_S = 30


class InstalledLine:
    def __init__(self, name, ipc):
        self.name, self.ipc, self.plc = name, ipc, Plc(ipc.folder)
        self.file, self.unit = f"/etc/millside/{name}.yaml", f"millside@{name}"
        self.home = f"/opt/millside/lines/{name}"
        self.applied = {}  # each setpoint that the PLC took, by its coil's id
        self.thickness_in_plc = True
        self.socket = str(ipc.folder / f"{name}.sock")
        ipc.forwards.append(f"-R{self.plc.port}:127.0.0.1:{self.plc.port}")
        ipc.forwards.append(f"-L{self.socket}:/var/lib/millside/{name}/status.sock")

    def install(self, archive, action="install"):
        self.ipc.run(f"rm -rf millside-{self.name}")
        self.ipc.unpack(archive)
        return self.ipc.run(f"python3 millside-{self.name}/install.py {action}")

    def command(self, words):
        return self.ipc.run(f"millside {words} --config {self.file}")

    def service(self, name):
        return self.ipc.run(f"systemctl show --value --property {name} {self.unit}").strip()

    def restart(self):
        self.ipc.run(f"systemctl restart {self.unit}")

    def go_live(self):
        self.ipc.run(f"sed -i 's/^mode: .*/mode: live/' {self.file} && sync {self.file} /etc/millside")
        self.restart()

    def wait(self, condition):
        """Returns the agent's first status that meets the condition. `millside status` is too slow here."""

        def status():
            time.sleep(1)
            with socket.socket(socket.AF_UNIX) as peer:
                peer.settimeout(PATIENCE_S)
                peer.connect(self.socket)
                with peer.makefile("rb") as stream:
                    text = stream.readline()
            return text and condition(now := json.loads(text)) and now

        return wait_for(status, PATIENCE_S / 2)

    def wait_until_ready(self):
        self.wait(lambda now: now["links"]["plc"] and now["bundle"])
        beat = self.plc.get("AgentBeat")
        wait_for(lambda: self.plc.get("AgentBeat") != beat, ANSWER_S)

    def ask(self, wait_s=ANSWER_S):
        speed, coating, thickness = COILS[self.plc.sequence + 1]
        thickness = thickness if self.thickness_in_plc else 0
        return self.plc.ask(wait_s=wait_s, Speed=speed, Coating=coating, Thickness=thickness)

    def roll(self, bundle=None, count=3):
        """The PLC must apply this bundle's prediction for each coil, or with no bundle the formula's."""
        for _ in range(count):
            answer = self.ask()
            inputs = COILS[answer.sequence]
            expected = load_bundle(bundle).predict([inputs])[0] if bundle else formula(*inputs[:2])
            assert answer.source == SOURCE_CODES["model" if bundle else "formula"], answer
            assert answer.applied == approx(expected, abs=0.01), (answer, expected)
            self.applied[answer.coil] = answer.applied

    def check_journal(self):
        """Its live coils must be those that the PLC applied, with the same setpoints."""
        rows = csv.DictReader(self.command("export").splitlines())
        found = {row["coil_id"]: float(row["agent_setpoint"]) for row in rows if row["agent_mode"] == "live"}
        assert found == approx(self.applied, abs=0.01), (found, self.applied)
