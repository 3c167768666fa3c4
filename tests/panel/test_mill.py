"""The shipped mill, with its simulated PLC: a setpoint for each stand, in every place that shows one."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from millside.panel.web.drawing import grid
from tests.panel.browsing import fetch, scrape
from tests.panel.site import start_panel
from tests.panel.ua import client_for, eventually, read
from tests.rig import free_port, wait_for

MILL = Path(__file__).parents[2] / "configs" / "hsm.yaml"


async def test_each_stand_has_its_bar_its_node_and_its_metric(agent):
    web, opcua = free_port(), free_port()
    agent.settings = yaml.safe_load(MILL.read_text()) | {"mode": "live", "state_dir": "state"}
    agent.configure(
        bundle=None, mqtt=None, plc={"url": f"opc.tcp://127.0.0.1:{free_port()}", "security": "none"}
    )
    command = [sys.executable, "-m", "millside", "simulate", "plc", "--coils", "12", "--pause", "0"]
    with subprocess.Popen([*command, "--config", agent.path], stdout=subprocess.DEVNULL) as plc:
        try:
            start_panel(agent, linked=False, web={"port": web}, opcua={"port": opcua})
            assert plc.wait(120) == 0
        finally:
            plc.kill()
    entry = agent.entries()[-1]
    setpoint, trim = entry.decision.setpoint, entry.decision.trim

    async with client_for(f"opc.tcp://127.0.0.1:{opcua}") as client:
        names = "Answer.Setpoint", "Answer.F7.Setpoint", "Answer.F4.Trim", "Answer.CrownAfter"
        await eventually(
            lambda: read(client, *names), [setpoint, setpoint[6], trim.trim[3], trim.crown_after]
        )
    metrics = scrape(f"http://127.0.0.1:{web}")
    assert [metrics["millside_setpoint", f"F{k}", "kN"] for k in range(1, 8)] == setpoint

    page = wait_for(lambda: fetch(f"http://127.0.0.1:{web}/").text)
    heights = [float(height) for height in re.findall(r'class="force".*height="([\d.]+)%"', page)]
    assert heights == pytest.approx([100 * force / 2300 for force in setpoint], abs=0.01)
    target = entry.decision.request.values["target"]
    newest = re.findall(r'class="figure">([^<]*)</td>', page)[1:4]
    assert newest == [f"{crown:.1f}" for crown in (target, trim.crown_after, entry.outcome.measured)]
    assert "Level 2&#39;s preset was" in fetch(f"http://127.0.0.1:{web}/coils/{entry.id}").text


@settings(derandomize=True)
@given(st.lists(st.floats(-(2**100), 2**100, width=32), min_size=1, max_size=2))
def test_the_chart_has_a_few_grid_lines_that_take_in_every_value(values):
    levels, slack = grid(min(values), max(values)), 1e-9 * max(map(abs, values))
    assert levels[0] - slack <= min(values) and max(values) <= levels[-1] + slack
    assert 2 <= len(set(levels)) == len(levels) <= 8
