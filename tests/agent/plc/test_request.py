"""One request, from the trigger to what the PLC applied."""

import json

from pytest import approx

from millside import load_bundle
from millside.core.faults import Fault
from tests.support import wait_for
from tests.support.agent import Agent, formula


def test_the_model_answers_and_everyone_hears_the_same(plc, agent, broker, bundle):
    plc.start()
    heard = broker.start().listen()
    agent.start(bundle=str(bundle), mqtt={"url": broker.url, "topic": "plant/cgl2"})
    agent.wait(lambda status: status["links"]["mqtt"] and status["bundle"])
    wait_for(lambda: heard.on("/status"))
    expected = load_bundle(bundle).predict([[90, 80, 1.5]])[0]

    answer = plc.ask("A'1; DROP TABLE records", Speed=90, Coating=80)
    plc.report(answer.coil, 531.5)

    assert (answer.applied, answer.source, answer.reason) == (approx(expected, abs=1e-4), 1, 0)
    (message,) = wait_for(lambda: heard.on("plant/cgl2/setpoint"))
    assert (message["setpoint"], message["valid"], message["source"]) == (expected, True, "model")
    assert (message["coil_id"], message["sequence"], message["unit"]) == (answer.coil, 1, "°C")
    assert message["expires"] > message["time"]
    assert message["bundle"] == load_bundle(bundle).id
    assert [broker.listen().first().topic] == ["plant/cgl2/status"]  # all that is retained

    (entry,) = wait_for(lambda: [entry for entry in agent.entries() if entry.outcome and entry.ack])
    assert entry.decision.request.values == {"speed": 90, "coating": 80, "thickness": 1.5}
    assert (entry.decision.model, entry.decision.formula) == (expected, approx(formula(90, 80)))
    assert (entry.applied, entry.delivery.state, entry.outcome.measured) == (True, "written", 531.5)
    words = agent.cli("explain", answer.coil.lower()).stdout
    assert f"got {expected:.1f} °C from the model" in words
    assert "The PLC applied it." in words
    assert "has no coil 'X'" in agent.cli("explain", "X", check=False).stderr

    assert agent.stop() == 0
    assert plc.call("counts")["open"] == 0
    wait_for(lambda: not heard.on("/status")[-1]["online"])
    assert agent.cli("status", check=False).returncode == 3


def test_doubtful_inputs_go_down_the_chain(plc, agent, bundle):
    plc.start({"Thickness": ("Float", 1.5, {"anyType": True})})
    agent.start(bundle=str(bundle), model={"max_gap": 15})
    agent.wait(lambda status: status["bundle"])

    def outcome(**inputs):
        answer = plc.ask(**inputs)
        return answer.applied and round(answer.applied, 2), answer.source, answer.reason

    by_formula = round(formula(), 2), 2
    assert outcome(Thickness=2.9) == (*by_formula, Fault.INPUT_UNTRAINED.code)
    assert outcome(Thickness=15) == (*by_formula, Fault.INPUT_RANGE.code)
    for value in ("NaN", "Infinity", "-Infinity"):
        assert outcome(Thickness=value) == (*by_formula, Fault.INPUT_BAD.code)
        assert outcome(Speed=value) == (None, 0, Fault.INPUT_BAD.code)
    assert plc.get("Setpoint") == 0
    assert outcome(Speed=200, Coating=200) == (None, 0, Fault.FORMULA_WILD.code)
    assert outcome(coil="") == (None, 0, Fault.COIL_ID_BAD.code)

    for status in ("BadSensorFailure", "UncertainLastUsableValue"):
        plc.call("change", name="Thickness", status=status)
        assert outcome() == (*by_formula, Fault.INPUT_BAD.code)
    plc.call("change", name="Thickness", status="GoodLocalOverride")
    assert outcome()[1:] == (1, 0)
    plc.call("change", name="Thickness", type="String")
    assert outcome(Thickness="1.5") == (*by_formula, Fault.INPUT_TYPE.code)
    plc.call("change", name="Thickness", type="Float")
    assert outcome(Thickness=[1.5, 1.5]) == (*by_formula, Fault.INPUT_TYPE.code)

    assert sum("Alarm 12" in line for line in agent.log) == 1
    assert "0 differ" in agent.cli("replay").stdout
    agent.configure(setpoint={"formula": {"intercept": 448.3}})
    replayed = agent.cli("replay", "--json", check=False)
    assert (replayed.returncode, json.loads(replayed.stdout)["different"]) == (3, 9)


def test_units_and_frozen_values_are_judged_tag_by_tag(plc, agent):
    plc.start({"Speed": ("Float", 0, {"unit": "m/s"}), "Coating": ("Float", 0, {"unit": "g/m²"})})
    inputs = {"speed": {"unit": "m/min"}, "coating": {"unit": "g/m2", "max_repeats": 2}}
    agent.start(plc={"inputs": inputs})
    assert plc.ask(Coating=99).reason == Fault.INPUT_TYPE.code
    agent.stop()

    agent.start(plc={"inputs": {"speed": {"unit": "m/s", "scale": 60}}})
    answers = [plc.ask(Speed=1.5, Coating=coating) for coating in (100, 100, 100, 101)]
    assert [answer.applied for answer in answers] == [approx(formula(90))] * 2 + [
        None,
        approx(formula(90, 101)),
    ]
    assert answers[2].reason == Fault.INPUT_FROZEN.code


def test_shadow_is_the_default_and_writes_nothing(plc, agent, broker):
    plc.start({"CoilId": ("String", "OLD")})
    heard = broker.start().listen("+/setpoint")
    agent.start(mode=None, plc={"trigger": "s=CoilId", "begin": None}, mqtt={"url": broker.url, "topic": "t"})
    broker.listen("t/status").first()
    plc.call("set", Speed=80, Coating=100, Thickness=1, CoilId="NEW")
    (message,) = wait_for(lambda: heard.on("/setpoint"))
    assert (message["coil_id"], message["mode"], message["valid"]) == ("NEW", "shadow", False)
    assert message["setpoint"] == approx(formula())
    assert plc.call("counts")["writes"] == 0


def test_a_mill_gets_an_array_of_bending_forces(plc, agent):
    exits = [20, 11.5, 7.4, 5.2, 4.0, 3.35, 3.0]
    presets = [500] * 4 + [400] * 3  # logged per side
    tags = {"Setpoint": ("Int16", [0] * 7), "Fb": ("Float", presets), "B": ("Int16", 1250)}
    tags |= {"Target": ("Double", 40), "Error": ("Float", 4), '"DB"."h"[2]': ("Float", exits)}
    plc.start(tags)
    inputs = dict.fromkeys(["speed", "coating", "thickness"])
    inputs |= {
        "B": "s=B",
        "target": "s=Target",
    }
    inputs["last_error"] = {"node": "nsu=urn:plant:plc;s=Error", "range": [-40, 40]}
    inputs |= {"Fb{1..7}": {"node": "s=Fb", "scale": 2}, "h{1..7}": 's="DB"."h"[2]'}
    agent.configure(setpoint=None).start(
        plc={"inputs": inputs, "outputs": {"setpoint": {"node": "s=Setpoint", "scale": 1}}},
        setpoint={
            "law": "bending",
            "ranges": [[100, 2300]] * 4 + [[100, 1800]] * 3,
            "formula": {"terms": {"last_error": 1}},
            "formula_aim": 0.7,
        },
    )
    assert plc.ask().applied == [1000, 1179, 1179, 1179, 919, 890, 860]
    assert "+179, +179, +179, +119, +90, +60 kN" in " ".join(agent.cli("explain", "C1").stdout.split())
    for wrong in (presets[:6], [500, *presets]):
        answer = plc.ask(Fb=wrong)
        assert (answer.applied, answer.reason, answer.setpoint) == (None, Fault.INPUT_TYPE.code, [0] * 7)

    for number in range(1, 6):  # a dead profile gauge
        plc.report(plc.ask(Fb=presets).coil, "NaN")
        wait_for(lambda number=number: sum(bool(entry.outcome) for entry in agent.entries()) == number)
    agent.alarm(Fault.NO_MEASUREMENT)
    plc.report(plc.ask().coil, 41)
    agent.cleared(Fault.NO_MEASUREMENT)


def test_a_plc_that_keeps_refusing_valid_answers_raises_an_alarm(plc, agent):
    plc.start()
    agent.start(plc={"outputs": {"checksum": None}})
    for number in range(1, 6):
        assert plc.ask().applied is None
        wait_for(lambda number=number: sum(bool(entry.ack) for entry in agent.entries()) == number)
    agent.alarm(Fault.PLC_REJECTED)


def test_a_boolean_request_is_answered_by_the_first_agent_alone(plc, agent, tmp_path):
    flags = dict.fromkeys(["Request", "Done"], ("Boolean", False))
    plc.start(flags | {"Setpoint": ("Int16", 0)})
    outputs = {"sequence": None, "done": "s=Done", "checksum": None}
    outputs["setpoint"] = {"node": "s=Setpoint", "scale": 10}
    changes = {"trigger": "s=Request", "begin": None, "ack": {"sequence": None}, "outputs": outputs}
    checked = agent.configure(plc=changes).cli("tags", "check", check=False)
    assert checked.returncode and "cannot hold 490 to 570 to within 4" in checked.stdout
    outputs["setpoint"]["scale"] = 0.1
    agent.start(plc=changes)
    (tmp_path / "second").mkdir()
    second = Agent(tmp_path / "second", plc.port)
    try:
        second.start(line="other", plc=changes, setpoint={"formula": {"intercept": 460}})
        second.alarm(Fault.SECOND_AGENT)
        for coil, speed in (("A", 60), ("B", 100)):
            plc.call("set", Speed=speed, Coating=100, Thickness=1, CoilId=coil, Request=True)
            wait_for(lambda: plc.get("Done"))
            answer = plc.call("get", names=["Valid", "CoilIdEcho", "Setpoint"])
            assert answer == {"Valid": True, "CoilIdEcho": coil, "Setpoint": round(10 * formula(speed))}
            plc.call("set", AckAccepted=True, Request=False)
            wait_for(lambda: not plc.get("Done") and not plc.get("Valid"))
        assert ([entry.ack.accepted for entry in agent.entries()], second.entries()) == ([True, True], [])
    finally:
        second.stop(kill=True)


def test_a_string_buffer_is_read_up_to_its_end_mark(plc, agent):
    plc.start()
    agent.start()
    assert plc.ask("K17  \0old rubbish").applied == approx(formula())
    assert plc.get("CoilIdEcho") == "K17  "
    assert plc.ask("卷\x1b[2J").applied == approx(formula())
    assert [entry.decision.request.coil_id for entry in agent.entries()] == ["K17", r"卷\x1b[2J"]


def test_each_tag_is_written_in_its_own_type(plc, agent):
    tags = {"Setpoint": ("Int16", 0), "Reason": ("String", ""), "AgentBeat": ("Boolean", False)}
    tags |= {"CoilId": ("Byte", list(b"AB\0\0")), "CoilIdEcho": ("Byte", [0] * 4), "RspSeq": ("UInt16", 0)}
    plc.start(tags)
    agent.start(plc={"outputs": {"setpoint": {"node": "s=Setpoint", "scale": 0.1}}})
    answer = plc.ask(list(b"K9\0B"))
    assert (answer.setpoint, answer.reason, plc.get("Valid")) == (round(10 * formula()), "no_model", True)
    assert bytes(plc.get("CoilIdEcho")) == b"K9\0\0"
    plc.ask(list(b"\xbe\xed7\0"))  # not UTF-8
    assert (bytes(plc.get("CoilIdEcho")), plc.get("Valid")) == (b"\xbe\xed7\0", True)
    assert plc.call("counts")["stamped"] == 0
    for level in (True, False):
        wait_for(lambda level=level: plc.get("AgentBeat") is level)

    assert not plc.ask(list(b"K10\0"), sequence=70000, wait_s=1).answered
    assert "does not fit" in agent.alarm(Fault.PLC_WRITE)["detail"]
    assert plc.get("Valid") is False

    agent.stop()
    agent.start(
        linked=False,
        plc={"outputs": {"source": None, "speed_slope": "s=Source", "setpoint": {"scale": 0.01}}},
        setpoint={"heater": {"speed": "speed"}},
    )
    detail = agent.alarm(Fault.PLC_MAPPING)["detail"]
    assert "cannot hold 490 to 570" in detail  # 53570 would wrap round in an INT
    assert "cannot hold 0.4" in detail  # and the slope would become 0
