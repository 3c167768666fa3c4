"""The handshake's claims hold in every state that a small PLC can reach, and a wrong row breaks them."""

import gc

import pytest

from millside.plc import machine
from millside.plc.machine import Machine
from tests.support.explorer import Broken, Explorer, Setup

COUNTER, BOOLEAN = Setup(), Setup(boolean=True)
TWO = Setup(agents=2, faults=0, declines=False, checksum=True)
SETUPS = {
    "counter": COUNTER,
    "counter, checksum": Setup(checksum=True, declines=False),
    "counter, heartbeat": Setup(heartbeat=True, declines=False),
    "Boolean": BOOLEAN,
    "Boolean, checksum": Setup(boolean=True, checksum=True, declines=False),
    "Boolean, hasty": Setup(boolean=True, hasty=True, faults=0),
    "two agents": TWO,
    "two agents, heartbeat": TWO._replace(heartbeat=True, requests=1),
    "two agents, Boolean": TWO._replace(boolean=True, checksum=False, requests=1),
}


@pytest.fixture(autouse=True)
def no_collections():
    gc.disable()  # they would double the time
    yield
    gc.enable()


@pytest.mark.parametrize("name", SETUPS)
def test_no_wrong_answer_is_applied_and_one_agent_goes_on_serving(name):
    worlds = Explorer(SETUPS[name]).explore()
    assert any(world.applied == SETUPS[name].requests for world in worlds)
    roles = {agent.machine.role for world in worlds for agent in world.agents}
    assert ("standby" in roles) == (SETUPS[name].agents == 2)


@pytest.mark.parametrize(
    ("row", "fault", "name", "complaint"),
    [
        (("serving", "other's answer"), ("serving", None), "two agents", "not one agent alone"),
        (("serving", "other's answer"), ("standby", None), "two agents", "in no doubt"),
        (("serving", "other's beat"), ("serving", None), "two agents, heartbeat", "not one agent alone"),
        (("serving", "other's beat"), ("standby", "doubt"), "counter, heartbeat", "false alarm"),
        (("watching", "quiet"), ("watching", None), "counter, heartbeat", "not one agent alone"),
        (("any", "asked"), ("missed", None), "counter", "without answers"),
        (("given", "ended"), ("given", None), "Boolean", "without answers"),
        (("suspect", "accepted"), ("idle", None), "Boolean, hasty", "no latch"),
    ],
    ids=str,
)
def test_a_wrong_row_is_found(monkeypatch, row, fault, name, complaint):
    monkeypatch.setitem(machine.ROLES if row in machine.ROLES else machine.STAGES, row, fault)
    with pytest.raises(Broken, match=complaint):
        Explorer(SETUPS[name]).explore()


@pytest.mark.parametrize(
    ("method", "fault", "name"),
    [
        ("calls", [("values", "valid", "commit")], "counter"),
        ("is_risky", False, "counter"),
    ],
    ids=str,
)
def test_a_wrong_way_to_write_is_found(monkeypatch, method, fault, name):
    monkeypatch.setattr(Machine, method, lambda *_: fault)
    with pytest.raises(Broken, match="applied the answer to request 1 for request 2"):
        Explorer(SETUPS[name]).explore()
