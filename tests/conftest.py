import os
from pathlib import Path

import pytest

from tests.support import free_port
from tests.support.agent import Agent
from tests.support.broker import Broker
from tests.support.models import make_bundle
from tests.support.plc import Plc

ROOT = Path(__file__).parent.parent
os.environ["OMP_NUM_THREADS"] = "1"  # tests run side by side, and OpenMP spins while it waits for a core


@pytest.fixture(scope="session")
def public_data():
    """The public data sets, which the repository does not hold: see docs/reference/development.md."""
    folder = Path(os.environ.get("MILLSIDE_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"the public data sets are not in {folder}; set MILLSIDE_DATA")
    return folder


@pytest.fixture(scope="session")
def node_plc(tmp_path_factory):
    peer = Plc(tmp_path_factory.mktemp("plc"))
    yield peer
    peer.close()


@pytest.fixture
def plc(node_plc):
    """A node-opcua PLC that is switched off. Call `plc.start()`."""
    node_plc.port = free_port()
    yield node_plc
    node_plc.stop()
    node_plc.call("reset")


@pytest.fixture
def broker(tmp_path):
    """Mosquitto, not yet running. Call `broker.start()`."""
    peer = Broker(tmp_path)
    yield peer
    peer.stop()


@pytest.fixture
def agent(plc, tmp_path):
    """An agent for the `plc` fixture, not yet running. `agent.start(**changes)` changes its line file."""
    process = Agent(tmp_path, plc.port)
    yield process
    process.stop(kill=True)
    print("".join(process.log[-40:]))
    assert "Traceback" not in "".join(process.log)


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    return make_bundle(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def newer(tmp_path_factory):
    """Another bundle for the same line, whose setpoints are 2 K higher."""
    return make_bundle(tmp_path_factory.mktemp("newer"), offset=2)
