"""The smallest line file, against a PLC of another make that does the least it may."""

import asyncio

import pytest
from asyncua import ua
from asyncua.server.internal_session import InternalSession
from pytest import approx

from millside.core.faults import Fault
from tests.support import wait_for
from tests.support.agent import Agent, formula
from tests.support.plain import SMALLEST, PlainPlc


@pytest.fixture(scope="module")
def plain():
    peer = PlainPlc()
    yield peer
    peer.close()


@pytest.fixture
def agent(plain, tmp_path):
    plain.set(ReqSeq=0, RspSeq=0)
    process = Agent(tmp_path, plain.port).configure(plc=SMALLEST)
    yield process
    process.stop(kill=True)
    print("".join(process.log[-40:]))


def test_whole_number_ids_and_an_answer_that_the_plc_never_clears(plain, agent):
    agent.start()
    assert plain.ask(4_000_000_001, 65535) == approx(formula())
    assert plain.ask(2, 1, speed=0) is None
    assert plain.get("Setpoint") == 0
    assert plain.ask(3, 2, speed=70) == approx(formula(70))
    assert agent.stop() == 0
    assert not plain.get("Valid")  # such a PLC has no heartbeat to tell it that the agent has gone

    agent.start()
    agent.configure(plc={"inputs": {"speed": {"scale": 60}}})
    assert "restart" in agent.cli("status").stdout
    words = " ".join(agent.cli("explain", 3).stdout.split())
    assert "speed = 70;" in words
    assert "line file has changed" in words

    agent.state_dir.rename(agent.folder / "put aside")
    agent.wait(lambda status: status["links"]["plc"])
    assert plain.ask(4, 3) == approx(formula())


def test_a_small_plc_that_is_slow_to_connect_and_has_limits_that_it_does_not_state(plain, agent, monkeypatch):
    async def slowly(*arguments, **options):
        await asyncio.sleep(2.5)
        return await create(*arguments, **options)

    async def read_few(session, parameters):
        if len(parameters.NodesToRead) > 2:
            raise ua.uaerrors.BadTooManyOperations
        return await read(session, parameters)

    create, read = InternalSession.create_session, InternalSession.read
    monkeypatch.setattr(InternalSession, "create_session", slowly)
    monkeypatch.setattr(InternalSession, "read", read_few)
    agent.start()
    assert plain.ask(1, 1) == approx(formula())


def test_namespaces_that_shift_while_the_session_lasts(plain, agent):
    agent.start()
    before = plain.get("Namespaces")
    plain.set(Namespaces=[*before[:2], "urn:plant:other", before[2]])
    try:
        agent.alarm(Fault.PLC_DOWN)  # the tags at the old addresses are now another program's
    finally:
        plain.set(Namespaces=before)
    agent.wait(lambda status: status["links"]["plc"])
    assert plain.ask(1, 1) == approx(formula())


def test_a_plc_that_refuses_to_monitor_is_polled_with_one_subscription_at_most(plain, agent, monkeypatch):
    async def refuse(_, parameters):
        tries.append(parameters)
        full = ua.StatusCode(ua.StatusCodes.BadTooManyMonitoredItems)
        return [ua.MonitoredItemCreateResult(full) for _ in parameters.ItemsToCreate]

    tries, subscriptions = [], plain.server.iserver.subscription_service.subscriptions
    monkeypatch.setattr(InternalSession, "create_monitored_items", refuse)
    others = set(subscriptions)
    agent.start()
    assert plain.ask(1, 1) == approx(formula())
    wait_for(lambda: len(tries) > 1)
    wait_for(lambda: len(set(subscriptions) - others) <= 1)
    agent.alarm(Fault.PLC_SILENT)


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"trigger": "s=CoilId"}, "counter of its own"),
        ({"outputs": {"setpoint": "ns=2;s=Thickness"}}, "would overwrite"),
        ({"outputs": {"setpoint": "s=Source", "source": None}}, "cannot hold 490"),
    ],
)
def test_a_mapping_that_could_only_give_wrong_answers_is_refused(plain, agent, changes, complaint):
    agent.start(linked=False, plc=changes)
    assert complaint in agent.alarm(Fault.PLC_MAPPING)["detail"]
