"""The bundle that runs is the one that was asked for, and never runs as root if another could write it."""

import asyncio
import os
import shutil
import subprocess
import sys

import psutil
import pytest
from click.testing import CliRunner

from millside.bundle.manifest import read_manifest
from millside.cli import millside
from millside.core.faults import Fault
from millside.core.state import LineState
from millside.linefile import load_line
from millside.service.alarms import Alarms
from millside.service.recorder import Recorder
from millside.service.supervisor import Supervisor, start_worker, stop
from tests.support.agent import Agent

SERVICE_USER = 4321 if os.geteuid() == 0 else os.geteuid()  # only root can give a file away


def command(agent, *arguments):
    return CliRunner().invoke(millside, [*map(str, arguments), "--config", str(agent.path)])


def loaded_at_a_start(agent):
    """The bundle's id, or the fault."""

    async def start():
        task = asyncio.create_task(supervisor.run())
        await supervisor.settled.wait()
        loaded = supervisor.worker.id if supervisor.worker else supervisor.absence.fault
        task.cancel()
        await asyncio.wait([task])
        return loaded

    recorder = Recorder(load_line(agent.path), Alarms())
    recorder.catch_up()
    supervisor = Supervisor(recorder)
    try:
        return asyncio.run(start())
    finally:
        recorder.close()


def test_a_retired_activation_never_comes_back(bundle, newer, tmp_path):
    own = shutil.copytree(bundle, tmp_path / "own")
    agent = Agent(tmp_path, 4).configure(bundle="own")
    assert "will run once the agent starts" in command(agent, "bundle", "activate", newer).output
    own.rename(tmp_path / "away")  # as while it is being copied
    assert loaded_at_a_start(agent) == read_manifest(newer).id
    (tmp_path / "away").rename(own)
    assert loaded_at_a_start(agent.configure(bundle="typo")) is Fault.MODEL_MISSING
    assert loaded_at_a_start(agent.configure(bundle="own")) == read_manifest(bundle).id
    assert "no earlier bundle" in command(agent, "bundle", "rollback").output


def test_rollback_goes_back_after_a_compile_into_the_same_folder(plc, agent, bundle, newer, tmp_path):
    def running_after(*arguments):
        done = command(agent, "bundle", *arguments)
        assert done.exit_code == 0, done.output
        return agent.status()["bundle"]["id"]

    old, new = read_manifest(bundle).id, read_manifest(newer).id
    own = shutil.copytree(bundle, tmp_path / "own")
    agent.start(linked=False, bundle="own").wait(lambda _: list(agent.state_dir.glob("bundles/*/*.json")))
    shutil.copytree(newer, own, dirs_exist_ok=True)
    assert [running_after("activate", own), running_after("rollback")] == [new, old]
    agent.configure(bundle=str(newer))  # and no restart
    assert [running_after("activate", newer), running_after("rollback")] == [new, old]
    agent.stop()
    assert loaded_at_a_start(agent) == old


@pytest.mark.parametrize("given_away", ["state", "own", "own/model.so"])
def test_root_loads_a_bundle_only_as_the_user_who_could_have_written_it(bundle, tmp_path, given_away):
    async def user_of_a_worker():  # `run`, `activate` and `rollback` load through one
        worker = await start_worker(line := load_line(agent.path), tmp_path / "own", LineState(line))
        users = set(psutil.Process(worker.process.pid).uids())
        await stop(worker.process)
        return users

    shutil.copytree(bundle, tmp_path / "own")
    agent = Agent(tmp_path, 5).configure(bundle="own")
    command(agent, "fallback", "on")
    os.chown(tmp_path / given_away, SERVICE_USER, -1)
    assert asyncio.run(user_of_a_worker()) == {SERVICE_USER}
    if given_away == "own":
        spy = (
            "import os, sys; from millside.cli import main\n"
            "sys.addaudithook(lambda e, a: 'dlopen' in e and a[0] and print('loaded by', os.getuid()))\n"
            "main()"
        )
        for arguments in (["replay", "--bundle", tmp_path / "own"], ["doctor", "--only=model"]):
            words = [sys.executable, "-c", spy, *arguments, "--config", agent.path]
            said = subprocess.run(words, capture_output=True, text=True).stdout
            assert {line for line in said.splitlines() if "loaded by" in line} == {
                f"loaded by {SERVICE_USER}"
            }
