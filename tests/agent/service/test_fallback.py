"""`fallback on` succeeds only if the next coil gets the formula."""

import asyncio
import shutil
import signal

import pytest
from click.testing import CliRunner

from millside.cli import millside
from millside.core.faults import Fault
from millside.errors import MillsideError
from millside.frontend.controls import Controls
from millside.journal import switches
from millside.linefile import load_line
from millside.service.host import sole_agent
from millside.system import presence
from tests.support.agent import Agent

MODEL, FORMULA = 1, 2


def command(*arguments, config, **env):
    return CliRunner().invoke(millside, [*arguments, "--config", str(config)], env=env)


def test_the_switch_reaches_the_running_agent_whatever_was_done_to_its_files(
    plc, agent, bundle, tmp_path, monkeypatch
):
    def works(config):
        assert plc.ask().source == MODEL
        assert command("fallback", "on", config=config).exit_code == 0
        assert plc.ask().source == FORMULA
        assert command("fallback", "off", config=config).exit_code == 0

    plc.start()
    agent.start(bundle=str(bundle)).wait(lambda status: status["bundle"])
    (tmp_path / "home").mkdir()
    link, copy = tmp_path / "home/link.yaml", tmp_path / "home/copy.yaml"
    link.symlink_to(agent.path)
    works(link)
    copy.write_text(agent.path.read_text())
    works(copy)
    for file in agent.state_dir.glob("journal.sqlite-*"):
        file.unlink()
    works(agent.path)
    agent.path.write_text("line: [")
    works(agent.path)
    works(agent.configure(state_dir="moved", line="renamed").path)

    monkeypatch.setattr(presence, "REPLY_S", 0.1)
    agent.process.send_signal(signal.SIGSTOP)
    frozen = command("fallback", "on", config=agent.path)
    assert (frozen.exit_code, "NOT CONFIRMED" in frozen.output) == (1, True)
    agent.stop(kill=True)
    assert len(agent.entries()) == plc.sequence

    agent.state_dir = tmp_path / "moved"
    agent.start().wait(lambda status: status["bundle"])
    assert plc.ask().reason == Fault.FALLBACK_ON.code
    agent.stop()
    (agent.state_dir / "journal.sqlite").write_bytes(b"")
    assert "switches_lost" in command("status", config=agent.path).output
    agent.start().alarm(Fault.SWITCHES_LOST)
    agent.wait(lambda status: status["bundle"])
    assert plc.ask().reason == Fault.FALLBACK_ON.code
    assert "The fallback is off." in command("fallback", "off", config=agent.path).output
    assert plc.ask().source == MODEL


def test_no_channel_succeeds_while_an_agent_runs_and_does_not_confirm(tmp_path, monkeypatch):
    monkeypatch.setattr(switches, "CONFIRM_S", 0.1)
    path = Agent(tmp_path, 1).path
    controls = Controls(load_line(path))
    controls.users.add("anna", "a long password", ("fallback",))
    with sole_agent(load_line(path), path):
        assert "NOT CONFIRMED" in command("fallback", "on", config=path).output
        with pytest.raises(MillsideError, match="NOT CONFIRMED"):
            asyncio.run(controls.switch(controls.users.find("anna"), "web", True, "powdering"))
    assert "Millside is not running" in command("fallback", "on", config=path).output


def test_a_state_folder_belongs_to_one_line_until_that_is_renamed(tmp_path):
    agent = Agent(tmp_path, 2)
    assert command("fallback", "on", config=agent.path).exit_code == 0
    agent.configure(line="other")
    for arguments in ("fallback off", "export", "status", "run", "bundle list"):
        refused = command(*arguments.split(), config=agent.path)
        assert (refused.exit_code, "state folder of line cgl2" in refused.output) == (1, True)
    (agent.state_dir / "line-name").unlink()
    assert "ON, by" in command("status", config=agent.path).output


def test_any_user_name_is_recorded_as_one_line_of_text(tmp_path):
    done = command("fallback", "on", config=Agent(tmp_path, 3).path, SUDO_USER="j\udcf6rg\x1b[2J\nINFO")
    assert "ON, by j?rg [2J INFO from" in done.output


def test_no_other_state_folder_puts_the_model_back(plc, agent, bundle, tmp_path):
    plc.start()
    agent.start(bundle=str(bundle)).wait(lambda status: status["bundle"])
    assert plc.ask().source == MODEL
    (tmp_path / "spare").mkdir()
    spare = Agent(tmp_path / "spare", plc.port)
    try:
        spare.start(line="spare", bundle=str(bundle)).alarm(Fault.SECOND_AGENT)
        refused = command("fallback", "on", config=spare.path)
        assert (refused.exit_code, "does NOT ACT" in refused.output) == (1, True)
    finally:
        spare.stop()
    agent.stop()
    shutil.rmtree(agent.state_dir)
    agent.start().wait(lambda status: status["bundle"])
    assert plc.ask().reason == Fault.SWITCHES_LOST.code
