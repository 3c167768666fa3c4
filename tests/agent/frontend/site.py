"""A running agent with a PLC, a web page, an OPC UA server and three users."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import yaml

from millside.core.records import Switch
from millside.core.state import RESETTABLE
from millside.frontend.users import Users
from millside.journal.database import Journal
from tests.support import ROOT, free_port, wait_for
from tests.support.agent import Agent
from tests.support.plc import Plc

MILL = ROOT / "configs" / "hsm.yaml"
PASSWORD = "Wälzwerk 7"
USERS = {"anna": ["fallback"], "engineer": ["fallback", "reset"], "visitor": []}


def start_panel(agent, **changes):
    """Returns once the last part is listening."""
    agent.start(**changes)
    ready = "The web page is at" if "web" in changes else "The OPC UA server is at"
    wait_for(lambda: agent.status() and ready in "".join(agent.log), 120)
    return agent


def roll_bars(agent, count):
    """Runs the shipped mill on its formula. Returns the ports of its page and its OPC UA server."""
    web, opcua = free_port(), free_port()
    agent.settings = yaml.safe_load(MILL.read_text()) | {
        "mode": "live",
        "simulated": True,
        "state_dir": "state",
    }
    agent.configure(
        bundle=None, mqtt=None, plc={"url": f"opc.tcp://127.0.0.1:{free_port()}", "security": "none"}
    )
    roll_on(agent, count, web={"port": web}, opcua={"port": opcua})
    return web, opcua


def roll_on(agent, count, **changes):
    """Starts the mill's agent, and returns once its PLC has rolled so many bars."""
    agent.log.clear()
    command = [sys.executable, "-m", "tests.support.plant_plc", agent.path, "0", str(count)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=ROOT) as plc:
        try:
            start_panel(agent, linked=False, **{"web": {}} | changes)
            assert plc.wait(120) == 0
        finally:
            plc.kill()


class Site:
    def __init__(self, folder):
        self.plc = Plc(folder)
        self.agent = Agent(folder, self.plc.port)
        self.web_port, self.opcua_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.web_port}"
        self.opcua_url = f"opc.tcp://127.0.0.1:{self.opcua_port}"
        self.users = Users(self.agent.state_dir)
        for name, rights in USERS.items():
            self.users.add(name, PASSWORD, rights)
        self.plc.start()
        start_panel(
            self.agent, web={"port": self.web_port}, opcua={"port": self.opcua_port, "fallback": True}
        )

    def switch(self, name, on, why=""):
        with Journal(self.agent.state_dir) as journal:
            journal.append(Switch(name, on, "test", why))

    def switches(self):
        with Journal(self.agent.state_dir) as journal:
            on = journal.switches()
        return {
            name: on[name]
            for name in on
            if name.startswith("fallback.") or name in {f.key for f in RESETTABLE}
        }

    def release(self):
        for name in self.switches():
            self.switch(name, False)

    @contextmanager
    def frozen(self):
        # Stopped in the middle of an answer, the agent would rightly report a write that timed out.
        wait_for(lambda: all(entry.delivery for entry in self.agent.entries(newest_first=True, limit=1)))
        self.agent.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            beat = self.plc.get("AgentBeat")
            self.agent.process.send_signal(signal.SIGCONT)
        wait_for(lambda: self.plc.get("AgentBeat") not in (beat, beat + 1))  # past any timeout of its own
        self.agent.wait(lambda status: status["links"]["plc"] and not status["alarms"])

    def close(self):
        self.agent.stop(kill=True)
        self.plc.close()
        assert "Traceback" not in "".join(self.agent.log), "".join(self.agent.log)
