"""What the status says of the next coil is what that coil gets."""

import subprocess
import sys

from millside.core.faults import Fault, Finding
from millside.core.records import Delivery, Outcome, Request
from millside.core.status import Status
from millside.service.coordinator import Coordinator
from tests.support.lines import WITH_TOTALS, bar_values, mill_line


async def test_a_mill_that_missed_a_bar_keeps_its_model_and_a_latch_outlasts_a_restart(tmp_path, monkeypatch):
    async def predict(_supervisor, _row):
        return 0.0, None

    monkeypatch.setattr("millside.service.supervisor.Supervisor.card", WITH_TOTALS)
    monkeypatch.setattr("millside.service.supervisor.Supervisor.predict", predict)
    line = mill_line(campaign="campaign", bar_number="bar").model_copy(update={"state_dir": tmp_path})

    def start():
        coordinator = Coordinator(line, "")
        coordinator.upkeep()
        coordinator.announcer.recall_last_coil()
        return coordinator

    async def roll(sequence, campaign, bar):
        values, coil = bar_values(campaign=campaign, bar=bar, gap=60), f"c{sequence}"
        entry = await agent.decide(Request(coil, sequence, sequence, sequence, values))
        agent.delivered(entry, Delivery(coil, "written", 1.0))
        agent.finished(Outcome(coil, sequence, sequence, 40.0, length=600.0, rolling_time=90.0, gap=60.0))
        return entry.decision.source

    agent = start()
    assert [await roll(bar, 1, bar) for bar in (1, 2)] == ["model", "model"]
    assert agent.status().source == "model"
    agent.recorder.close()

    agent = start()
    agent.linked(3, "c3")
    agent.upkeep()
    status = Status.from_json(agent.status().to_json().encode())
    assert (status.headline, status.missed) == ("Working", 1)
    assert [await roll(bar, 1, bar) for bar in (4, 5)] == ["model", "model"]

    agent.close_latch(Finding.of(Fault.PLC_TOOK_OLD_ANSWER, "coil c5"))
    agent.recorder.close()
    agent = start()
    agent.upkeep()
    assert await roll(6, 1, 6) == agent.status().source == "none"
    assert agent.status().fallback.latches == ("plc_took_old_answer",)
    agent.recorder.close()


def test_the_status_command_starts_without_the_schema_of_the_line_file_or_the_journal():
    code = "import sys, millside.cli.status; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert "millside.core.status" in loaded and not {"millside.core.line", "sqlite3"} & set(loaded)
