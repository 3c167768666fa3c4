"""A running agent with a PLC, a web page, an OPC UA server and three users."""

import signal
from contextlib import contextmanager

from millside.core.mind import LATCHES
from millside.core.records import Switch
from millside.journal import Journal
from millside.panel.users import Users
from tests.rig import free_port, wait_for
from tests.rig.agent import Agent
from tests.rig.plc import Plc

PASSWORD = "Wälzwerk 7"
USERS = {"anna": ["fallback"], "engineer": ["fallback", "reset"], "visitor": []}


def start_panel(agent, **changes):
    """Returns once the last part is listening."""
    agent.start(**changes)
    ready = "The OPC UA server is at" if "opcua" in changes else "The web page is at"
    wait_for(lambda: agent.status() and ready in "".join(agent.log), 120)
    return agent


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
            name: on[name] for name in on if name.startswith("fallback.") or name in {f.key for f in LATCHES}
        }

    def release(self):
        for name in self.switches():
            self.switch(name, False)

    @contextmanager
    def frozen(self):
        self.agent.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.agent.process.send_signal(signal.SIGCONT)
        self.agent.wait(lambda status: status["links"]["plc"] and not status["alarms"])

    def close(self):
        self.agent.stop(kill=True)
        self.plc.close()
        assert "Traceback" not in "".join(self.agent.log), "".join(self.agent.log)
