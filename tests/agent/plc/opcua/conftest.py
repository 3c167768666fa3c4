import pytest

from millside.linefile import load_line
from millside.plc.opcua.connector import Connector
from millside.plc.opcua.driver import open_driver


@pytest.fixture
def connect(agent):
    """Opens a driver in this process, with these changes to the line file's `plc` section."""
    return lambda **plc: open_driver(Connector(load_line(agent.configure(plc=plc).path)))
