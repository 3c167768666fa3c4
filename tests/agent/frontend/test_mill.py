"""The shipped mill, with its simulated PLC: a setpoint for each stand, in every place that shows one."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from millside.config.links import Web
from millside.core.formatting import number_text
from millside.frontend.reports import AgentReports
from millside.frontend.web.drawing import grid
from millside.frontend.web.pages import Pages
from millside.linefile import load_line
from tests.agent.frontend.browsing import fetch, scrape
from tests.agent.frontend.site import roll_bars
from tests.agent.frontend.ua import client_for, eventually, read


async def test_each_stand_has_its_bar_its_node_and_its_metric(agent):
    web, opcua = roll_bars(agent, 12)
    entry = agent.entries()[-1]
    setpoint, trim = entry.decision.setpoint, entry.decision.trim

    async with client_for(f"opc.tcp://127.0.0.1:{opcua}") as client:
        names = "Answer.Setpoint", "Answer.F7.Setpoint", "Answer.F4.Trim", "Answer.CrownAfter"
        await eventually(
            lambda: read(client, *names), [setpoint, setpoint[6], trim.trim[3], trim.crown_after]
        )
    metrics = scrape(f"http://127.0.0.1:{web}")
    assert [metrics["millside_setpoint", f"F{k}", "kN"] for k in range(1, 8)] == setpoint

    page = fetch(f"http://127.0.0.1:{web}/").text
    heights = [float(height) for height in re.findall(r'class="force".*height="([\d.]+)%"', page)]
    assert heights == pytest.approx([100 * force / 2300 for force in setpoint], abs=0.01)
    target = entry.decision.request.values["target"]
    newest = re.findall(r'class="figure">([^<]*)</td>', fetch(f"http://127.0.0.1:{web}/coils").text)[1:4]
    assert newest == [f"{crown:.1f}" for crown in (target, trim.crown_after, entry.outcome.measured)]
    assert "Level 2&#39;s preset was" in fetch(f"http://127.0.0.1:{web}/coils/{entry.id}").text

    desk = Web(desk={"unit": "t a side", "scale": 19.62})
    _, page = await Pages(AgentReports(load_line(agent.path)), desk).overview()
    assert "t a side" in page and all(f"<b>{force / 19.62:.1f}</b>" in page for force in setpoint)
    values = entry.decision.request.values
    assert f"thickness {number_text(values['h7'])} · width {values['B']:.0f} · target {target:.1f} µm" in page


@settings(derandomize=True)
@given(st.lists(st.floats(-(2**100), 2**100, width=32), min_size=1, max_size=2))
def test_the_chart_has_a_few_grid_lines_that_take_in_every_value(values):
    levels, slack = grid(min(values), max(values)), 1e-9 * max(map(abs, values))
    assert levels[0] - slack <= min(values) and max(values) <= levels[-1] + slack
    assert 2 <= len(set(levels)) == len(levels) <= 8
