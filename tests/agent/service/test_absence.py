"""When an agent that was away cannot know the fallback's state, and how it stops."""

import asyncio
import signal
import subprocess
import sys

import pytest

from millside.core.faults import Fault
from millside.core.records import Delivery, Request
from millside.plc.driver import Reading
from millside.plc.signals import Snapshot
from millside.service import host, main
from millside.service.coordinator import Coordinator
from millside.system import clock
from tests.support.memory_plc import memory_line


class Site:
    def __init__(self, folder):
        self.folder, self.agent, self.seconds = folder, None, 1e9

    def start(self, sequence, coil_id, mode="live", echo="", beat=0):
        """Returns whether the agent is in doubt."""
        if self.agent:
            self.agent.recorder.close()
        self.agent = agent = Coordinator(memory_line(mode=mode, state_dir=str(self.folder)), "")
        agent.upkeep()
        agent.announcer.recall_last_coil()
        tags = {"trigger": sequence, "coil_id": coil_id, "outputs.coil_id": echo, "outputs.heartbeat": beat}
        self.found = Snapshot(0, {key: Reading(value) for key, value in tags.items()}, [], sequence=sequence)
        self.as_left = agent.connected(self.found)
        agent.pulse(10, [])
        return self.is_in_doubt()

    def is_in_doubt(self):
        return Fault.SWITCHES_LOST.key in self.agent.status().fallback.latches

    async def coil(self, sequence, coil_id):
        entry = await self.agent.decide(Request(coil_id, sequence, 0, 0, {"speed": 80.0, "coating": 100.0}))
        assert not self.agent.has_answered(sequence, coil_id)
        self.agent.delivered(entry, Delivery(coil_id, "written", 1.0))


@pytest.fixture
def site(tmp_path, monkeypatch):
    made = Site(tmp_path)
    monkeypatch.setattr(clock, "steady", lambda: made.seconds)
    yield made
    made.agent.recorder.close()


@pytest.mark.parametrize(
    ("sequence", "mode", "in_doubt"), [(0, "live", False), (3, "live", True), (3, "shadow", False)]
)
def test_a_new_journal_is_in_doubt_on_a_live_line_that_has_been_asking(site, sequence, mode, in_doubt):
    assert site.start(sequence, "C", mode) == in_doubt
    site.start(sequence, "C", mode)
    assert site.as_left == in_doubt  # so a restart after the reset closes no latch


@pytest.mark.parametrize(
    ("last", "found", "away_s", "in_doubt"),
    [
        (7, (7, "C1"), 1e6, False),
        (7, (7, "the next, from tracking"), 1e6, False),
        (7, (8, "C8"), 1e6, False),
        (7, (0, ""), 1e6, False),
        (7, (1, "the first after a boot"), 1e6, False),
        (7, (56, "C56"), 3000, False),
        (7, (57, "C57"), 60, True),
        (7, (9, "C9"), 4000, True),
        (7, (3, "C3"), 4000, True),
        (None, (None, "C9"), 3000, False),
        (None, (None, "C9"), 4000, True),
        (None, (None, "C9", "live", "C1"), 1e6, False),
    ],
)
async def test_only_a_long_stretch_that_was_missed_needs_a_person(site, last, found, away_s, in_doubt):
    site.start(last and 0, "")
    await site.coil(last, "C1")
    site.seconds += 1e5  # the line stands, with the agent at hand
    site.agent.pulse(10, [])
    site.seconds += away_s
    assert site.start(*found) == in_doubt


@pytest.mark.parametrize("idle", [(None, ""), (None, "NONE"), (0, "")])
async def test_an_idle_plc_is_no_proof_that_no_other_agent_has_served_it(site, idle):
    site.start(0, "")
    await site.coil(None if idle[0] is None else 1, "C1")
    site.start(*idle, echo="C1")
    site.start(*idle, echo="another's")
    assert not site.as_left


@pytest.mark.parametrize("beat", [0, 417])
async def test_going_live_from_shadow_is_in_doubt_only_where_a_dead_agents_heartbeat_stands(site, beat):
    site.start(3, "C3", "shadow")
    await site.coil(4, "C4")
    assert site.start(4, "C4", beat=beat) == bool(beat)
    site.found.signals["outputs.heartbeat"] = Reading(5)  # its own, after an outage
    site.agent.connected(site.found)
    assert site.is_in_doubt() == bool(beat)


async def test_the_journal_knows_its_own_answers_and_one_in_shadow_is_none(site):
    for sequence, mode in enumerate(["live", "live", "shadow"], 1):
        site.start(0, "", mode)
        await site.coil(sequence, f"C{sequence}")
    site.start(3, "C3")
    asked = [(1, "C1"), (None, "C2"), (9, "C1"), (3, "C3"), (None, "C4")]
    assert [site.agent.has_answered(*answer) for answer in asked] == [True, True, False, False, False]
    assert not site.as_left


@pytest.mark.parametrize(("interval_ms", "patience_s"), [(10, main.RENEWING_S), (None, main.RECONNECTING_S)])
async def test_the_watchdog_starves_once_the_request_loop_is_overdue(
    site, monkeypatch, interval_ms, patience_s
):
    fed = []
    monkeypatch.setattr(host, "notify", fed.append)
    monkeypatch.setattr(main, "TICK_S", 0)
    site.start(0, "")
    site.agent.pulse(interval_ms, [])
    upkeep = asyncio.create_task(main._keep_up(site.agent))
    for pause_s, is_fed in [(patience_s - 1, True), (2, False)]:
        site.seconds += pause_s
        fed.clear()
        for _ in range(10):
            await asyncio.sleep(0)
        assert bool(fed) == is_fed
    upkeep.cancel()


def test_a_status_whose_request_loop_has_stalled_says_so(site):
    site.start(0, "")
    for pause_s, linked, headline in [(0, True, "Working"), (6, False, "Giving no setpoints")]:
        site.seconds += pause_s
        site.agent.upkeep()
        assert (site.agent.status().links.plc, site.agent.status().headline) == (linked, headline)


@pytest.mark.parametrize(("limits_s", "signals"), [([0.1, 99], 1), ([99, 0.1], 2)])
def test_a_stop_that_hangs_is_ended_and_says_where(limits_s, signals):
    code = f"""
import time
from millside.service import host
host.STOP_S = {limits_s}
host.on_stop(lambda: print(flush=True))
print(flush=True)
while True: time.sleep(0.1)"""
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", code], stdout=pipe, stderr=pipe) as process:
        for _ in range(signals):
            process.stdout.readline()
            process.send_signal(signal.SIGTERM)
        assert b"most recent call first" in process.communicate(timeout=60)[1] and process.returncode == 1
