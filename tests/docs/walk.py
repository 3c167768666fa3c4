"""Follows a page of the manual from top to bottom: `python -m tests.docs.walk PAGE`, in an empty folder.

It runs where there is no network, so the ports that the page shows are its own. It stands in for the reader,
who edits the line file, opens terminals and fills in COIL and FINGERPRINT, and for systemd.
"""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import yaml

from millside.linefile import load_line
from millside.system.status_socket import read_status
from tests.docs import FENCE
from tests.support import millside, wait_for
from tests.support.agent import merged
from tests.support.broker import Broker
from tests.support.isolation import raise_loopback

# The checkout is installed already, and tests/site/test_pack.py packs and installs.
ELSEWHERE = ("python3 -m venv", ". .venv", "pip install", "millside pack", "tar xf")
HERE = {
    "sudo ": "",
    "/etc/millside/": "",
    "/var/lib/millside/": "state/",
    "cgl2-plc": "127.0.0.1",
    "mill-plc": "127.0.0.1",
    "postgresql://reader@level2/mill": "sqlite:///level2.db",
    "--target x86_64-linux": "",
    "--coils 3000": "--coils 800",
    "millside train": "millside train --quick",
    "millside user add": "echo a-long-password | millside user add --password-stdin",
}


class Reader:
    def __init__(self, cleanup):
        self.cleanup, self.terminals = cleanup, {}

    @property
    def line_file(self):
        return Path(os.environ["MILLSIDE_CONFIG"])

    def edit(self, text):
        settings = merged(yaml.safe_load(self.line_file.read_text()), yaml.safe_load(text))
        self.line_file.write_text(yaml.safe_dump(settings, sort_keys=False))

    def type(self, row):
        print(f"$ {row}", flush=True)
        if row.startswith("export "):
            os.environ.update([row.removeprefix("export ").split("=")])
        elif row.endswith("install.py"):
            self.arrive_at_the_plant()
        elif row.startswith("millside simulate plc"):
            self.start_plc(f"{row} --pause 0.3 --json")
        elif row.startswith(("millside run", "systemctl restart")):
            self.start_agent()
        elif not row.startswith(ELSEWHERE):
            if "FINGERPRINT" in row:
                shown = json.loads(millside("cert", "--json").stdout)
                row = row.replace("FINGERPRINT", next(c["fingerprint"] for c in shown if c["role"] == "plc"))
            if "COIL" in row:
                row = row.replace("COIL", self.status()["last"]["coil_id"])
            subprocess.run(row, shell=True, check=True)

    def arrive_at_the_plant(self):
        """Its PLC has other node ids than the office's line file."""
        broker = Broker(Path.cwd())
        broker.port = 1883
        self.cleanup.callback(broker.start().stop)
        self.edit("simulated: true")
        self.load_plc_program()

    def load_plc_program(self):
        Path("plant.yaml").write_text(self.line_file.read_text().replace("s=Req.", "s=Request."))
        self.start_plc("python -m tests.support.plant_plc plant.yaml 0.3")

    def start_plc(self, row):
        Path("plc.log").write_text("")
        self.terminal("plc", f"{row} > plc.json 2> plc.log")
        wait_for(lambda: "Waiting" in Path("plc.log").read_text(), 120)

    def start_agent(self):
        goes_live = "agent" in self.terminals and load_line(self.line_file).mode == "live"
        if goes_live or "plc" not in self.terminals:
            self.load_plc_program()
        self.terminal("agent", "millside run")
        wait_for(lambda: ((self.status() or {}).get("last") or {}).get("source") == "model", 120)
        if self.status()["mode"] == "live":
            wait_for(lambda: '"applied": true' in Path("plc.json").read_text(), 120)

    def status(self):
        status = read_status(load_line(self.line_file).state_dir)
        return status and status.model_dump()

    def terminal(self, name, row):
        if name in self.terminals:
            self.terminals[name].terminate()
            self.terminals[name].wait()
        self.terminals[name] = self.cleanup.enter_context(subprocess.Popen(f"exec {row}", shell=True))
        self.cleanup.callback(self.terminals[name].terminate)


def main(page):
    raise_loopback()
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    with ExitStack() as cleanup:
        reader = Reader(cleanup)
        for _, language, text in FENCE.findall(Path(page).read_text()):
            for shown, here in HERE.items():
                text = text.replace(shown, here)
            if language == "yaml":
                reader.edit(text)
            elif language == "sh":
                for row in re.sub(r"\\\n", "", text).splitlines():
                    reader.type(row)


if __name__ == "__main__":
    main(sys.argv[1])
