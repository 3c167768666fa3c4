"""Two agents and one PLC: only one ever writes, whatever tags the PLC has."""

import asyncio
import random
from asyncio import sleep

import pytest
from pytest import approx

from millside.core.faults import Fault
from tests.support.agent import formula
from tests.support.memory_plc import MemoryAgent, MemoryPlc, in_no_time, now

BARE = {"heartbeat": None, "checksum": None}
BOOLEAN = {"trigger": "s=Request", "begin": None, "ack": None}
DONE = {"sequence": None, "done": "s=Done"}
LIFE_BIT = {"AgentBeat": ("Boolean", False)}
NUMBERED = dict.fromkeys(["CoilId", "CoilIdEcho"], ("Int32", 0))
LINES = {
    "counting heartbeat": ({}, {}),
    "life bit": ({}, LIFE_BIT),
    "no heartbeat": ({"outputs": BARE}, {}),
    "no heartbeat, no begin, numbers as ids": ({"outputs": BARE, "begin": None}, NUMBERED),
    "Boolean, life bit": (BOOLEAN | {"outputs": DONE}, LIFE_BIT),
    "Boolean, no heartbeat": (BOOLEAN | {"outputs": BARE | DONE}, {}),
}


class Site:
    def __init__(self, kind, clears):
        self.changes, tags = LINES[kind]
        self.plc, self.clears, self.count = MemoryPlc(**tags), clears, 0
        self.numbered = tags is NUMBERED

    def agent(self):
        return MemoryAgent(self.plc, plc=self.changes)

    async def coil(self):
        """Whether it got its setpoint."""
        plc, count = self.plc, self.count + 1
        self.count, coil = count, count if self.numbered else f"C{count}"
        self._clear()
        plc.set(Begin=count, CoilId=coil, Speed=60 + count, ReqSeq=count, Request=True)
        taken = await plc.answer(lambda: plc["Done"] or plc["RspSeq"] == count)
        plc.set(Request=False)
        self._clear()
        await sleep(2)
        return taken == approx(formula(60 + count))

    def _clear(self):
        if self.clears:
            self.plc.set(Valid=False, RspSeq=0, CoilIdEcho=0 if self.numbered else "")


@pytest.fixture(params=[(kind, clears) for kind in LINES for clears in (False, True)], ids=str)
def site(request):
    random.seed(1)
    return Site(*request.param)


@pytest.mark.parametrize("coils_before", [0, 2])
@in_no_time
async def test_a_second_agent_never_writes_and_says_why(site, coils_before):
    first, second = site.agent(), site.agent()
    await first.start()
    for _ in range(coils_before):
        assert await site.coil()
    await second.start()
    for _ in range(6):
        assert await site.coil()
    assert (second.writes, second.answers) == ([], [])
    assert (first.faults, second.faults) == (set(), {Fault.SECOND_AGENT})


@pytest.mark.parametrize("kill", [False, True])
@in_no_time
async def test_the_second_takes_over_once_the_first_has_gone_and_then_keeps_the_plc(site, kill):
    first, second = site.agent(), site.agent()
    await first.start()
    await second.start()
    assert await site.coil()
    await first.stop(kill)
    await sleep(4)
    if kill and not second.handshake.lease.beating:
        await site.coil()  # nothing but a coil that is lost can show it
    assert await site.coil()
    del first.calls[:]
    await first.start()
    assert await site.coil()
    assert (first.writes, first.faults, second.faults) == ([], {Fault.SECOND_AGENT}, set())
    assert (first.took_over, second.took_over) == (False, True)


@pytest.mark.parametrize("kill", [False, True])
@in_no_time
async def test_a_restart_of_the_one_agent_loses_no_coil_and_little_time(site, kill):
    agent = site.agent()
    await agent.start()
    assert await site.coil()
    await agent.stop(kill)
    began = now()
    await agent.start()
    assert await site.coil()
    quick = not kill and site.plc.kinds["AgentBeat"] != "Boolean"
    assert now() - began - 2 < (0.2 if quick else 1.8)
    assert (agent.faults, agent.took_over) == (set(), False)


@in_no_time
async def test_a_new_state_folder_is_in_doubt_only_on_a_plc_that_has_been_served(site):
    for served in (False, True):
        agent = site.agent()
        agent.is_first_run = True
        await agent.start()
        assert await site.coil()
        await agent.stop()
        leaves_no_trace = site.clears and agent.handshake.lease.counting
        assert agent.took_over == (served and not leaves_no_trace)


@in_no_time
async def test_an_agent_that_was_cut_off_does_not_write_to_a_plc_that_another_has_taken(site):
    async def cut(tags):
        await sleep(20)
        first.driver.read = read
        return await read(tags)

    first, second = site.agent(), site.agent()
    await first.start()
    assert await site.coil()
    read, first.driver.read = first.driver.read, cut
    await sleep(1)
    del first.calls[:]
    await second.start()
    for _ in range(14):
        assert await site.coil()
    assert (first.writes, first.faults) == ([], {Fault.SECOND_AGENT})


@in_no_time
async def test_a_slow_decision_does_not_cost_the_lease(site):
    agent = site.agent()
    await agent.start()
    agent.deciding_s = 4
    assert await site.coil()


@in_no_time
async def test_of_two_that_start_at_the_same_instant_one_gives_way_before_the_first_coil(site):
    agents = site.agent(), site.agent()
    await asyncio.gather(*(agent.start() for agent in agents))
    await sleep(15)
    for _ in range(3):
        assert await site.coil()
    assert sorted(len(agent.answers) for agent in agents) == [0, 3]
