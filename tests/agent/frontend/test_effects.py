"""The switch promises only what will happen."""

import pytest

from millside.config.links import Web
from millside.core.faults import Fault
from millside.core.records import Switch
from millside.core.status import RunningBundle
from millside.frontend.reports import AgentReports
from millside.frontend.web import effects
from millside.frontend.web.pages import Pages
from millside.service.coordinator import Coordinator
from tests.support.lines import CARD, heater_line

WEB, CLI, DRIFT, HARM = "fallback.web", "fallback.cli", Fault.MODEL_DRIFT.key, Fault.SETPOINTS_HARM.key


def resetting(status):
    return effects.of_resetting(status, Fault.SETPOINTS_HARM)


@pytest.mark.parametrize(
    ("mode", "switches", "action", "promise"),
    [
        ("live", [], effects.of_switching_on, "From the next coil on, the line runs on the formula"),
        ("shadow", [], effects.of_switching_on, "the PLC gets no setpoints either way"),
        ("live", [DRIFT], effects.of_switching_on, "Nothing changes now: the line runs on the formula"),
        ("live", [HARM], effects.of_switching_on, "Nothing changes now: the line runs on the PLC's own"),
        ("live", [WEB], effects.of_switching_off, "the line runs on the model's setpoints"),
        ("live", [Fault.TRIMS_HARM.key], lambda status: status.meaning, "with no trim, until the latch"),
        ("shadow", [WEB], effects.of_switching_off, "the PLC gets no setpoints either way"),
        ("live", [WEB, DRIFT], effects.of_switching_off, "The model is still not used"),
        ("live", [WEB, CLI], effects.of_switching_off, "also switched off from the command line"),
        ("live", [HARM], resetting, "the line runs on the model's setpoints"),
        ("live", [HARM, CLI], resetting, "the line runs on the formula"),
        ("live", [HARM, Fault.SHIFT_UNCONFIRMED.key], resetting, "the line runs on the PLC's own presets"),
    ],
)
def test_what_the_dialog_says(tmp_path, monkeypatch, mode, switches, action, promise):
    monkeypatch.setattr("millside.service.supervisor.Supervisor.card", CARD)
    line = heater_line().model_copy(update={"state_dir": tmp_path, "mode": mode})
    coordinator = Coordinator(line, "")
    for name in switches:
        coordinator.recorder.record(Switch(name, True, "anna"))
    coordinator.upkeep()
    bundle = RunningBundle(id="b", model="test", origin="measured")
    assert promise in action(coordinator.status().model_copy(update={"bundle": bundle}))
    coordinator.recorder.close()


async def test_the_overview_gives_each_error_two_figures_however_large_the_others_are(tmp_path):
    line = heater_line().model_copy(update={"state_dir": tmp_path})
    coordinator, reports = Coordinator(line, ""), AgentReports(line)
    scores = {"coils": 30, "model_rmse": 2.4, "formula_rmse": 2.6, "nothing_rmse": 14.2}
    reports.heard = coordinator.status().model_copy(update={"scores": scores})
    coordinator.recorder.close()
    _, page = await Pages(reports, Web()).overview()
    assert all(f"<b>{text}</b>" in page for text in ("2.4", "2.6", "14"))
