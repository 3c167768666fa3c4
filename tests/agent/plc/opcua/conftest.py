import pytest

from millside.linefile import load_line
from millside.plc.opcua.connector import Connector


@pytest.fixture
def connect(agent):
    """Opens a driver in this process, with these changes to the line file's `plc` section."""
    return lambda **plc: Connector(load_line(agent.configure(plc=plc).path)).session()
