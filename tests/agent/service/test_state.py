"""The fallback switch, the journal, and the agent's place on its host."""

import json
import resource
import socket
import sqlite3

import psutil
from pytest import approx

from millside.core.faults import Fault
from millside.journal.database import Journal
from tests.support import wait_for
from tests.support.agent import Agent, formula


def test_the_fallback_is_on_while_anyone_asks_and_survives_a_kill(plc, agent, bundle):
    def asking():
        return [
            ask["channel"] for ask in json.loads(agent.cli("status", "--json").stdout)["fallback"]["asks"]
        ]

    plc.start()
    agent.start(bundle=str(bundle)).wait(lambda status: status["bundle"])
    assert plc.ask().source == 1
    agent.cli("fallback", "on", "--reason", "powdering at the coiler")
    answer = plc.ask()
    assert (answer.applied, answer.source, answer.reason) == (approx(formula()), 2, Fault.FALLBACK_ON.code)

    agent.stop(kill=True)
    assert "powdering at the coiler" in agent.cli("status", check=False).stdout
    agent.start().wait(lambda status: status["bundle"])
    plc.call("set", Fallback=True)
    assert (plc.ask().source, asking(), agent.status()["health"]) == (2, ["cli", "plc"], "function_check")
    assert "is ON, by PLC" in agent.cli("fallback", "off").stdout
    assert (plc.ask().source, asking()) == (2, ["plc"])
    plc.call("set", Fallback=False)
    assert (plc.ask().source, asking()) == (1, [])
    plc.call("change", name="Fallback", status="BadCommunicationError")
    assert plc.ask().source == 2

    with Journal(agent.state_dir) as journal:
        switches = [s for _, _, s in journal.records(kind="switch") if s.name.startswith("fallback.")]
    assert [(s.name[9:], s.on) for s in switches] == [
        ("cli", 1),
        ("plc", 1),
        ("cli", 0),
        ("plc", 0),
        ("plc", 1),
    ]
    assert switches[0].why == "powdering at the coiler"
    assert all(switch.who for switch in switches)


def test_no_valid_answer_leaves_without_its_record(plc, agent):
    def refused_then_recovered(repair):
        answer = plc.ask()
        assert (answer.answered, answer.applied, answer.reason) == (True, None, Fault.JOURNAL_DOWN.code)
        detail = agent.alarm(Fault.JOURNAL_DOWN)["detail"]
        repair()
        agent.wait(lambda status: status["source"] != "none")
        assert agent.status()["health"] == "failure"  # until a coil has been recorded
        answer = plc.ask()
        agent.cleared(Fault.JOURNAL_DOWN)
        assert answer.applied == approx(formula())
        assert agent.entries(coil_id=answer.coil)
        return detail

    file = agent.state_dir / "journal.sqlite"
    plc.start()
    agent.start()
    process, unlimited = psutil.Process(agent.process.pid), resource.RLIM_INFINITY
    process.rlimit(resource.RLIMIT_FSIZE, (0, unlimited))  # as a full disk would
    assert "disk" in refused_then_recovered(
        lambda: process.rlimit(resource.RLIMIT_FSIZE, (unlimited, unlimited))
    )

    other = sqlite3.connect(file, isolation_level=None, timeout=30)
    other.execute("BEGIN IMMEDIATE")
    assert "locked" in refused_then_recovered(other.close)

    agent.cli("fallback", "on")
    agent.alarm(Fault.FALLBACK_ON)
    for path in agent.state_dir.glob("journal*"):
        path.unlink()
    answer = plc.ask()
    assert answer.reason == Fault.FALLBACK_ON.code
    assert agent.entries(coil_id=answer.coil)


def test_a_second_agent_refuses_to_start(plc, agent, tmp_path):
    plc.start()
    agent.start()
    (tmp_path / "copy").mkdir()
    for second in (agent, Agent(tmp_path / "copy", plc.port)):
        refused = second.cli("run", check=False, timeout=60)
        assert (refused.returncode, "already running" in refused.stderr) == (1, True)
    assert plc.ask().applied == approx(formula())


def test_systemd_hears_ready_and_a_watchdog_with_or_without_a_plc(plc, agent, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{tmp_path.name}{plc.port}")
        systemd.settimeout(30)
        agent.start(
            linked=False, env={"NOTIFY_SOCKET": f"@{tmp_path.name}{plc.port}", "JOURNAL_STREAM": "1:1"}
        )
        assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        plc.start()
        wait_for(lambda: systemd.recv(99) == b"WATCHDOG=1" and plc.get("AgentBeat") > 12)
        agent.process.terminate()
        wait_for(lambda: systemd.recv(99) == b"STOPPING=1")
    assert agent.log[0].startswith("<6>Line cgl2")
    assert sum(line.startswith("<3>Alarm 40") for line in agent.log) <= 3


def test_a_slip_in_the_line_file_does_not_lock_maintenance_out_of_a_running_agent(plc, agent):
    plc.start()
    agent.start().configure(mode="lve")
    assert "The next coil runs on the formula" in agent.cli("fallback", "on").stdout
    assert plc.ask().reason == Fault.FALLBACK_ON.code
    assert "CHANGED" in agent.cli("status").stdout
    agent.configure(state_dir=None, statedir="elsewhere").stop()
    assert "statedir: unknown key" in agent.cli("fallback", "off", check=False).stderr
