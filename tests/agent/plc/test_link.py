"""What plants do to the link with the PLC."""

import signal
import time

import pytest
from pytest import approx

from millside.core.faults import Fault
from tests.support import wait_for
from tests.support.agent import FakeClock, formula
from tests.support.cable import Cable


def linked(agent):
    agent.wait(lambda status: status["links"]["plc"])


def unlinked(agent):
    agent.wait(lambda status: not status["links"]["plc"])


@pytest.fixture
def cable(plc, agent):
    relay = Cable(plc.port)
    agent.configure(plc={"url": f"opc.tcp://127.0.0.1:{relay.port}"})
    yield relay
    relay.close()


def test_it_starts_before_the_plc_and_its_tags_and_ignores_the_request_it_finds(plc, agent):
    agent.start(linked=False)
    assert "refused" in agent.alarm(Fault.PLC_DOWN)["detail"]
    assert agent.status()["health"] == "failure"
    late = ["ReqSeq", "Setpoint", "Speed"]
    found = {
        "ReqSeq": ("Int32", 7),
        "Begin": ("Int32", 7),
        "CoilId": ("String", "OLD"),
        "Valid": ("Boolean", True),
    }
    plc.start(found, absent=late)
    agent.wait(lambda status: all(name.lower() in status["alarms"][0]["detail"].lower() for name in late))
    for name in late:
        plc.call("add", name=name)
    linked(agent)
    assert plc.get("Valid") is False
    assert plc.ask(sequence=8).applied == approx(formula())
    assert [entry.decision.request.coil_id for entry in agent.entries()] == ["C8"]
    agent.cleared(Fault.PLC_MAPPING)


def test_a_restart_at_sequence_1_with_shifted_namespaces(plc, agent):
    plc.start()
    agent.start()
    assert plc.ask().applied == approx(formula())
    plc.stop()
    unlinked(agent)
    plc.start(shifted=True)
    linked(agent)
    assert plc.ask("AFTER", Speed=70).applied == approx(formula(70))
    assert plc.call("counts")["decoyWrites"] == 0


def test_the_sequence_wraps(plc, agent):
    plc.start()
    agent.start()
    for speed, sequence in enumerate([2**31 - 1, -(2**31), -1, 1], start=70):
        assert plc.ask(sequence=sequence, Speed=speed).applied == approx(formula(speed))


def test_an_awkward_server(plc, agent):
    """Operation limits below the number of tags, a clock 17 hours off, a type that cannot be decoded."""
    limits = {"maxNodesPerRead": 2, "maxNodesPerWrite": 2, "maxMonitoredItemsPerCall": 1}
    plc.start(limits=limits, clockOffsetMs=-17 * 3600_000, oddType=True, intervalMs=200)
    agent.start()
    assert plc.ask().applied == approx(formula())
    assert agent.status()["plc_interval_ms"] == 200


def test_a_tag_vanishes_and_returns(plc, agent):
    plc.start(absent=["ResSeq", "Coating", "Measured"])
    agent.start(plc={"inputs": {"speed": {"unit": "m/min"}}})
    detail = agent.alarm(Fault.TAG_UNREADABLE)["detail"]  # before any coil has come
    for name in ("ResSeq", "Coating", "Measured"):
        assert f"s={name}: BadNodeIdUnknown" in detail
        plc.call("add", name=name)
    agent.cleared(Fault.TAG_UNREADABLE)
    for unit, applied in (("ft/min", None), ("m/min", approx(formula()))):  # it may return as another tag
        plc.call("remove", name="Speed")
        answer = plc.ask()
        assert (answer.applied, answer.reason) == (None, Fault.INPUT_BAD.code)
        plc.call("change", name="Speed", unit=unit)
        plc.call("add", name="Speed")
        assert plc.ask().applied == applied


def test_notifications_stop_while_reads_still_work(plc, agent):
    plc.start()
    agent.start()
    plc.call("fault", mute=True)
    assert plc.ask().applied == approx(formula())
    agent.alarm(Fault.PLC_SILENT)
    assert plc.ask(Speed=70).applied == approx(formula(70))
    plc.call("fault", mute=False)
    agent.cleared(Fault.PLC_SILENT)
    assert (plc.call("counts")["sessions"], plc.call("counts")["subscriptions"]) == (1, 1)


def test_a_link_that_keeps_dropping_silently_does_not_use_up_the_sessions(plc, agent, cable):
    plc.start(maxSessions=4)
    agent.start()
    for speed in range(70, 75):
        cable.unplug()
        assert not plc.ask(wait_s=0.1).answered
        unlinked(agent)
        cable.plug()
        linked(agent)
        assert plc.call("counts")["open"] == 1
        assert plc.ask(Speed=speed).applied == approx(formula(speed))
    assert len(agent.entries()) == 5  # those raised in an outage are of unknown age


@pytest.mark.parametrize("moment", [{"tag": "Coating"}, {"after": "Thickness", "tag": "CoilId"}])
def test_inputs_that_change_mid_read_never_mix_two_coils(plc, agent, moment):
    plc.start(limits={"maxNodesPerRead": 1})
    agent.start()
    first, second = plc.request("ONE", Speed=60, Coating=70), plc.request("TWO", Speed=100, Coating=120)
    plc.call("fault", onRead=moment | {"next": second})
    answer = plc.run(first)
    assert (answer.coil, answer.applied) == ("TWO", approx(formula(100, 120)))
    assert [entry.decision.request.coil_id for entry in agent.entries()] == ["TWO"]

    plc.call("set", Begin=4, Speed=61, CoilId="THREE", ReqSeq=3)  # it has begun on the coil after
    wait_for(lambda: plc.get("RspSeq") == 3)
    assert (plc.get("Valid"), plc.get("Reason")) == (False, Fault.INPUTS_MOVING.code)


def test_the_trigger_is_notified_ahead_of_its_values(plc, agent):
    plc.start(intervalMs=50)
    agent.start()
    for speed in range(60, 100, 2):
        assert plc.ask(Speed=speed, Coating=180 - speed).applied == approx(formula(speed, 180 - speed))


def test_the_newest_request_wins_over_one_in_inference(plc, agent, bundle):
    plc.start()
    agent.start(bundle=str(bundle), model={"deadline_ms": 1500})
    agent.wait(lambda status: status["bundle"])
    agent.children("worker")[0].suspend()
    first, second = plc.request("ONE", Speed=60), plc.request("TWO", Speed=100, Thickness=2.9)
    answer = plc.run(first | {"next": second | {"afterMs": 700}})
    assert (answer.coil, answer.applied) == ("TWO", approx(formula(100)))
    assert agent.entries(coil_id="ONE")[0].delivery.state == "superseded"


@pytest.mark.parametrize("fault", ["refuseWrite", "lateWrite"])
def test_a_write_that_fails_halfway_or_lands_late_is_never_applied(plc, agent, fault):
    plc.start()
    agent.start()
    plc.call("fault", **{fault: "Setpoint"})
    assert plc.ask(Speed=60, wait_s=0.5).applied is None
    agent.alarm(Fault.PLC_WRITE)
    assert agent.status()["last"]["valid"] is False
    wait_for(lambda: plc.call("counts")["sessions"] == 2)
    linked(agent)
    answer = plc.ask(Speed=100)
    if fault == "lateWrite":  # the first coil's setpoint now stands in the second's answer
        assert (answer.setpoint, answer.applied) == (approx(formula(60)), None)
        answer = plc.ask(Speed=100)
    assert answer.applied == approx(formula(100))


def test_heartbeats_go_both_ways(plc, agent):
    plc.start()
    agent.start()
    first = wait_for(lambda: plc.get("AgentBeat"))
    wait_for(lambda: plc.get("AgentBeat") != first)
    plc.call("fault", halted=True)
    agent.alarm(Fault.PLC_STOPPED)
    answer = plc.ask()
    assert (answer.applied, answer.reason) == (None, Fault.PLC_STOPPED.code)
    plc.call("fault", halted=False)
    agent.cleared(Fault.PLC_STOPPED)
    assert plc.ask().applied == approx(formula())


def test_a_request_raised_while_the_agent_was_stalled_is_not_answered(plc, agent):
    plc.start()
    agent.start(plc={"timeout_ms": 2000})
    agent.process.send_signal(signal.SIGSTOP)
    assert not plc.ask("STALE", wait_s=2).answered
    beat = plc.get("AgentBeat")
    agent.process.send_signal(signal.SIGCONT)
    wait_for(lambda: plc.get("AgentBeat") not in (beat, beat + 1))
    linked(agent)
    assert plc.ask("FRESH").applied == approx(formula())
    assert [entry.decision.request.coil_id for entry in agent.entries()] == ["FRESH"]


def test_the_clock_steps(plc, agent, tmp_path):
    clock = FakeClock(tmp_path)
    plc.start()
    agent.start(env=clock.env)
    for step in ("+0", "+900d", "-900d"):
        clock.step(step)
        time.sleep(0.6)
        assert plc.ask().applied == approx(formula())
    first, *later = (entry.decision.request for entry in agent.entries())
    assert [round((request.time - first.time) / 86400) for request in later] == [900, -900]
    assert all(0 < request.steady - first.steady < 60 for request in later)
    assert (plc.call("counts")["sessions"], agent.status()["alarms"]) == (1, [])


def test_every_unusable_output_is_named_at_once(plc, agent):
    plc.start(
        {"Setpoint": ("Float", [0, 0]), "Checksum": ("Int16", 0), "Source": ("Int16", 0, {"readOnly": True})}
    )
    agent.start(linked=False)
    detail = agent.alarm(Fault.PLC_MAPPING)["detail"]
    assert all(
        text in detail for text in ("Setpoint has 2 elements", "Checksum is Int16", "Source is not writable")
    )
    assert plc.call("counts")["writes"] == 0
