import json
import subprocess
import sys

import pytest
import yaml

from tests.support import free_port, wait_for
from tests.support.agent import Agent


class Rehearsal:
    """A real agent, and `millside simulate plc` for its line file."""

    def __init__(self, folder):
        self.agent, self.plc = Agent(folder, free_port()), None
        self.url = self.agent.settings["plc"]["url"]

    def use(self, settings):
        self.agent.settings = settings | {key: self.agent.settings[key] for key in ("model", "state_dir")}
        self.agent.configure(plc={"url": self.url}, mqtt=None, web=None, opcua=None)

    def start(self, *options):
        """From here on, `agent` is the rehearsal's, as the simulator wrote its line file."""
        agent, out = self.agent, self.agent.folder / "rehearsal"
        command = ["-m", "millside", "simulate", "plc", "--config", agent.path, "--out", out, "--pause", 0]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.plc = subprocess.Popen([sys.executable, *map(str, [*command, *options])], text=True, **pipes)
        wait_for((out / ".line.yaml.millside").exists, 60)
        agent.path, agent.state_dir = out / "line.yaml", out / "simulated-state"
        agent.settings = yaml.safe_load(agent.path.read_bytes())
        agent.spawn()
        agent.wait(lambda status: True)

    def finish(self):
        out, self.notes = self.plc.communicate(timeout=90)
        assert self.plc.returncode == 0 and "Traceback" not in self.notes, self.notes
        return out

    def coils(self, *options):
        self.start("--json", *options)
        return [json.loads(row) for row in self.finish().splitlines()]


@pytest.fixture
def rehearsal(tmp_path):
    pair = Rehearsal(tmp_path)
    yield pair
    pair.agent.stop(kill=True)
    print("".join(pair.agent.log))
    if pair.plc and pair.plc.poll() is None:
        pair.plc.kill()
        pair.plc.communicate()
