"""When an agent that was away cannot know the fallback's state, and how it stops."""

import signal
import subprocess
import sys

import pytest

from millside.core.faults import Fault
from millside.core.records import Delivery, Request
from millside.service.coordinator import Coordinator
from millside.system import clock
from tests.support.memory_plc import memory_line


class Site:
    def __init__(self, folder):
        self.folder, self.agent, self.seconds = folder, None, 1e9

    def start(self, sequence, coil_id, mode="live"):
        """Returns whether the agent is in doubt."""
        if self.agent:
            self.agent.recorder.close()
        self.agent = agent = Coordinator(memory_line(mode=mode, state_dir=str(self.folder)), "", lambda: None)
        agent.upkeep()
        agent.announcer.recall_last_coil()
        self.as_left = agent.connected(sequence, coil_id, has_asked=bool(sequence))
        agent.plc_interval_ms = 10
        agent.pulse()
        return Fault.SWITCHES_LOST.key in agent.status().fallback.latches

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
        (1, (1, "C1"), 1e6, False),
        (1, (50, "C50"), 3000, False),
        (1, (51, "C51"), 60, True),
        (1, (3, "C3"), 4000, True),
        (1, (0, ""), 1e6, False),
        (None, (None, "C9"), 3000, False),
        (None, (None, "C9"), 4000, True),
    ],
)
async def test_only_a_long_stretch_that_was_missed_needs_a_person(site, last, found, away_s, in_doubt):
    site.start(last and 0, "")
    await site.coil(last, "C1")
    site.seconds += 1e5  # the line stands, with the agent at hand
    site.agent.pulse()
    site.seconds += away_s
    assert site.start(*found) == in_doubt


async def test_the_journal_knows_its_own_answers_and_one_in_shadow_is_none(site):
    for sequence, mode in enumerate(["live", "live", "shadow"], 1):
        site.start(0, "", mode)
        await site.coil(sequence, f"C{sequence}")
    site.start(3, "C3")
    asked = [(1, "C1"), (None, "C2"), (9, "C1"), (3, "C3"), (None, "C4")]
    assert [site.agent.has_answered(*answer) for answer in asked] == [True, True, False, False, False]
    assert not site.as_left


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
