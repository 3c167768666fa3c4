"""Two agents and one PLC, a restart and a download, whatever tags the PLC has."""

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
    def __init__(self, kind, clears, polled):
        self.changes, tags = LINES[kind]
        self.ids = []
        self.plc, self.clears, self.count = MemoryPlc(**tags), clears, 0
        self.plc.polled = polled
        self.numbered, self.counting = tags is NUMBERED, kind == "counting heartbeat"

    def agent(self):
        return MemoryAgent(self.plc, plc=self.changes)

    async def coil(self):
        """Whether it got its setpoint."""
        plc, count = self.plc, self.count + 1
        self.count, coil = count, count if self.numbered else f"C{count}"
        self.ids.append(coil)
        self._clear()
        plc.set(Begin=count, CoilId=coil, Speed=60 + count, ReqSeq=count, Request=True)
        taken = await plc.answer(lambda: plc["Done"] or plc["RspSeq"] == count)
        plc.set(Request=False)
        await sleep(2)
        assert {tags["CoilIdEcho"] for tags in plc.history} <= {"", 0, *self.ids}
        return taken == approx(formula(60 + count))

    def _clear(self):
        if self.clears:
            self.plc.set(Valid=False, RspSeq=0, CoilIdEcho=0 if self.numbered else "")


@pytest.fixture(params=[(kind, both, both) for kind in LINES for both in (False, True)], ids=str)
def site(request):
    random.seed(1)
    return Site(*request.param)


STANDING_BY = {Fault.SECOND_AGENT, Fault.SWITCHES_LOST}


@pytest.mark.parametrize("coils_before", [0, 2])
@in_no_time
async def test_a_second_agent_never_writes_once_it_can_know_of_the_first(site, coils_before):
    first, second = site.agent(), site.agent()
    await first.start()
    for _ in range(coils_before):
        assert await site.coil()
    await second.start()
    for _ in range(6):
        assert await site.coil()
    if not (coils_before or site.counting) and first.faults:  # nothing showed which came first
        first, second = second, first
    elif coils_before or site.counting:
        assert (second.writes, second.answers) == ([], [])
    assert [answer.state for answer in first.answers[-4:]] == ["written"] * 4
    assert (first.faults, second.faults) == (set(), STANDING_BY)


@pytest.mark.parametrize("kill", [False, True])
@in_no_time
async def test_the_second_takes_over_in_doubt_once_the_first_has_gone_and_then_keeps_the_plc(site, kill):
    first, second = site.agent(), site.agent()
    await first.start()
    assert await site.coil()
    await second.start()
    assert await site.coil()
    await first.stop(kill)
    second.state.switches.clear()  # a reset made while it stood by says nothing of the first's fallback
    await sleep(4)
    for _ in range(2):
        assert await site.coil()
    assert Fault.SWITCHES_LOST.key in second.state.switches
    del first.calls[:]
    await first.start()
    assert await site.coil()
    assert (first.writes, first.faults, second.faults) == ([], STANDING_BY, {Fault.SWITCHES_LOST})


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
    assert now() - began - 2 < (2 if kill and site.counting else 0.4)
    assert agent.faults == set()


@pytest.mark.parametrize("kill", [False, True])
@pytest.mark.parametrize("unanswered", [False, True])
@in_no_time
async def test_a_spare_that_finds_an_answer_of_anothers_is_in_doubt_and_serves(site, kill, unanswered):
    main, spare = site.agent(), site.agent()
    for agent in (spare, main):
        await agent.start()
        assert await site.coil()
        await agent.stop(kill)
    if unanswered:
        await site.coil()
    await spare.start()
    assert await site.coil()
    assert spare.faults == (set() if unanswered and site.clears else {Fault.SWITCHES_LOST})


@pytest.mark.parametrize("seed", range(3))
@in_no_time
async def test_a_download_that_restores_old_values_is_no_second_agent(site, seed):
    agent, dice = site.agent(), random.Random(seed)
    await agent.start()
    assert await site.coil()
    saved = dict(site.plc.values)
    for _ in range(3):
        assert await site.coil()
    for _ in range(3):  # it holds them for a moment
        for name in dice.sample(list(saved), len(saved)):
            site.plc.set(**{name: saved[name]})
            await sleep(dice.uniform(0, 0.004))
        await sleep(0.3)
    assert await site.coil()
    assert agent.faults == set()


@in_no_time
async def test_an_agent_that_was_cut_off_does_not_answer_a_plc_that_another_has_taken(site):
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
    served = [await site.coil() for _ in range(14)]
    written = [answer for answer in first.answers[1:] if answer.state == "written"]
    assert (served[-3:], written, first.faults) == ([True] * 3, [], STANDING_BY)
    assert not site.counting or (all(served) and first.writes == [])


@in_no_time
async def test_a_slow_decision_does_not_cost_the_lease(site):
    agent = site.agent()
    await agent.start()
    agent.deciding_s = 4
    assert await site.coil()


@in_no_time
async def test_of_two_that_start_at_the_same_instant_one_gives_way(site):
    agents = site.agent(), site.agent()
    await asyncio.gather(*(agent.start() for agent in agents))
    await sleep(15)
    for _ in range(5):
        assert await site.coil()
    assert sorted(len(agent.answers) for agent in agents) in ([0, 5], [1, 5], [2, 5])
    assert sorted(len(agent.faults) for agent in agents) == [0, 2]
