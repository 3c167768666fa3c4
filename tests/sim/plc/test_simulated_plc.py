"""`millside simulate plc` against a real agent, judged by what the PLC applied and the agent received."""

import asyncio
import json
import re
import signal
import socket
from pathlib import Path

import pytest
import yaml
from asyncua import Client, ua

from millside.commissioning.blocks.export import fitted_units
from millside.core.faults import Fault
from millside.linefile import load_line, parse_line
from millside.plc.driver import LinkError
from millside.plc.opcua.connector import Connector
from millside.plc.opcua.pki import Pki
from millside.system.files import shipped_folder
from millside_sim.plants.history import make_plant
from millside_sim.plc.feed import Simulated
from millside_sim.plc.opcua.access import PlcPki
from millside_sim.plc.opcua.server import OpcUaServer
from tests.sim.plc.rigs import Rig
from tests.support import millside
from tests.support.agent import FORMULA, formula

SMALLEST = """
line: cgl2
mode: live
bundle: bundles/ih
state_dir: state
plc:
  security: none
  namespace: urn:plant:plc
  trigger: s=ReqSeq
  coil_id: s=CoilId
  inputs:
    speed: {node: s=Speed, range: [20, 200]}
    coating: {node: s=Coating, range: [40, 200]}
    thickness: {node: s=Thickness, range: [0.3, 3]}
  outputs: {setpoint: s=Setpoint, source: s=Source, valid: s=Valid, coil_id: s=CoilIdEcho, sequence: s=RspSeq}
setpoint:
  law: direct
  limits: [490, 570]
  formula: {intercept: 447.3, terms: {speed: 0.38, coating: 0.58}}
"""

FIVE_STANDS = """
line: short
mode: live
plc:
  username: agent
  password_file: password
  namespace: urn:site:l1
  trigger: ns=4;i=7
  coil_id: nsu=urn:site:tracking;s="DB"."Bar"
  inputs:
    Width: {node: s=Width, scale: 1000, unit: m}
    Aim: {node: "g=09087e75-8e5e-499b-954f-f2a9603db28a", offset: 10}
    Gauge{1..5}: {node: s=Gauges, index: 1}
    Wrb{1..5}: {node: "ns=2;i=10{}", scale: 2}
    Coiler: {node: s=Coiler, range: [3, 4]}
    Grade: s=Grade
  outputs:
    setpoint: {node: "s=F{}.Bend", scale: 2}
    valid: s=Valid
    coil_id: s=Echo
    sequence: s=Seq
    checksum: s=Sum
setpoint:
  law: bending
  ranges: [[100, 2300], [100, 2300], [100, 1800], [100, 1800], [100, 1800]]
  preset: Wrb{}
  thickness: Gauge{}
  width: Width
  target: Aim
  only: {Grade: [soft, hard]}
  formula: {intercept: 6}
"""


def shipped_settings(kind):
    return yaml.safe_load((shipped_folder("configs") / f"{kind}.yaml").read_bytes()) | {
        "mode": "live",
        "bundle": None,
        "simulated": True,
    }


def test_the_smallest_line_file_gets_its_setpoints_applied(rehearsal):
    rehearsal.use(yaml.safe_load(SMALLEST))
    coils = rehearsal.coils("--coils", 5)
    asked = [entry.decision.request for entry in rehearsal.agent.entries()]
    assert [(c["coil_id"], c["sequence"], c["applied"], c["source"]) for c in coils] == [
        (request.coil_id, number, True, "formula") for number, request in enumerate(asked, 1)
    ]
    expected = [formula(request.values["speed"], request.values["coating"]) for request in asked]
    assert [coil["setpoint"] for coil in coils] == pytest.approx(expected, abs=1e-4)
    assert "5 coils: 5 from the formula" in rehearsal.notes
    assert (
        Simulated(load_line(rehearsal.agent.path)).next_coil().coil_id == "G0000006"
    )  # a second run goes on


def test_a_shadow_line_is_triggered_by_its_coil_id_and_misses_no_coil(rehearsal):
    rehearsal.use(yaml.safe_load(SMALLEST))
    rehearsal.agent.configure(mode=None, plc={"trigger": "s=CoilId", "outputs": None})
    rehearsal.start("--coils", 20, "--seed", 3)
    rows, plant = rehearsal.finish().splitlines()[1:], make_plant("cgl", 3)
    for row, entry in zip(rows, rehearsal.agent.entries(), strict=True):
        order, request = plant.next_coil(), entry.decision.request
        plant.finish()
        assert row.startswith(order.coil_id) and row.endswith("own preset: the agent only watches")
        assert (request.coil_id, request.values["speed"]) == (
            order.coil_id,
            pytest.approx(order.values["speed"]),
        )
    assert len(rows) == 20


def test_a_boolean_handshake_is_rehearsed_with_codes_a_table_and_quality(rehearsal):
    table = {"by": ["product", "grade"], "rows": [["GA", 1110, 520], ["GA", 2240, 540]]}
    rehearsal.agent.configure(
        plc={
            "trigger": "s=Request",
            "begin": None,
            "inputs": {
                "product": {"node": "s=Product", "map": {1: "GI", 2: "GA"}},
                "grade": {"node": "s=Grade", "category": True},
            },
            "outputs": {"sequence": None, "done": "s=Done", "checksum": None},
            "ack": {"sequence": None},
            "result": {"quality": "s=Iron"},
        },
        setpoint={
            "quality": {"target": 10, "good": [8.5, 11.5], "slope": 0.08},
            "formula": {"intercept": None, "terms": None, "expression": "base", "tables": {"base": table}},
        },
    )
    coils, entries = rehearsal.coils("--coils", 6), rehearsal.agent.entries()
    requests = [entry.decision.request for entry in entries]
    assert {(request.raw["product"], request.values["product"]) for request in requests} == {(2, "GA")}
    assert [coil["setpoint"] for coil in coils] == [
        {"1110": 520, "2240": 540}[request.values["grade"]] for request in requests
    ]
    assert [(entry.ack.accepted, entry.outcome.quality) for entry in entries] == [(True, 10)] * 6


def test_a_shorter_mill_takes_every_value_from_the_same_stands():
    settings = yaml.safe_load(FIVE_STANDS)
    settings["plc"] |= {"url": "opc.tcp://127.0.0.1:1"}
    settings["plc"]["inputs"] |= {"Fr{1..5}": "s=Forces", "Lm1": "s=LastLength"}
    values = Simulated(parse_line(settings, Path())).next_coil().values
    plant = make_plant("hsm").next_coil().values
    assert [values[name] for name in ("Gauge1", "Wrb1", "Fr1", "Fr5", "Lm1")] == [
        plant[name] for name in ("h3", "Fb3", "Fr3", "Fr7", "Lm1")
    ]


def test_a_mill_with_its_own_names_ids_scales_and_login_runs_once_its_certificate_is_trusted(rehearsal):
    agent = rehearsal.agent
    (agent.folder / "password").write_text("s3cret\n")
    rehearsal.use(yaml.safe_load(FIVE_STANDS))
    rehearsal.start("--coils", 5, "--json")
    advice = re.search(r"millside (cert trust \w+)", rehearsal.plc.stderr.readline())
    agent.alarm(Fault.PLC_UNTRUSTED)
    agent.cli(*advice[1].split())
    coils = [json.loads(row) for row in rehearsal.finish().splitlines()]
    decisions = [entry.decision for entry in agent.entries()]
    first, request = make_plant("hsm").next_coil().values, decisions[0].request
    values = request.values | request.raw
    raw = {
        "Width": first["B"] / 1000,
        "Aim": first["target"] - 10,
        "Gauge5": first["h7"],
        "Wrb1": first["Fb3"] / 2,
    }
    assert {name: values[name] for name in raw} == pytest.approx(raw)
    assert values["Grade"] in ("soft", "hard") and 3 <= values["Coiler"] <= 4
    taken = [(coil, decision) for coil, decision in zip(coils, decisions, strict=True) if coil["applied"]]
    assert {coil["verdict"] for coil in coils} <= {"applied", "timeout"}  # 1.5 s is short on a busy machine
    assert all(coil["setpoint"] == pytest.approx(decision.setpoint, abs=0.01) for coil, decision in taken)
    assert any(any(coil["trim"]) for coil, _ in taken)


def test_a_history_is_replayed_row_by_row_with_its_gaps_and_results(rehearsal):
    history = rehearsal.agent.folder / "history.csv"
    rows = [
        "coil_id,Line speed,coating,thickness,setpoint",
        "007,80,50,1,533",
        "008,,50,1,534",
        "009,60,45,2,",
    ]
    history.write_text("\n".join(rows))
    inputs = {"speed": {"column": "Line speed", "scale": 60}, "coating": {"column_scale": 2}}
    rehearsal.agent.configure(plc={"inputs": inputs})
    coils = rehearsal.coils("--replay", history)
    assert [(c["coil_id"], c["verdict"], c["reason"], c["setpoint"]) for c in coils] == [
        ("007", "applied", "no_model", pytest.approx(formula(80, 100))),
        ("008", "no_recommendation", "input_bad", None),
        ("009", "applied", "no_model", pytest.approx(formula(60, 90))),
    ]
    assert [(entry.ack.accepted, entry.outcome.measured) for entry in rehearsal.agent.entries()] == [
        (True, 533),
        (False, 534),
        (True, None),
    ]


def test_the_plc_keeps_its_preset_when_the_agent_dies_and_stops_cleanly_at_ctrl_c(rehearsal):
    rehearsal.start("--json")
    assert json.loads(rehearsal.plc.stdout.readline())["applied"]
    rehearsal.agent.stop(kill=True)
    coil = next(coil for coil in map(json.loads, rehearsal.plc.stdout) if coil["verdict"] == "no_agent")
    assert (coil["applied"], coil["setpoint"]) == (False, None)
    rehearsal.plc.send_signal(signal.SIGINT)
    rehearsal.finish()
    assert "the agent's heartbeat is dead" in rehearsal.notes


def test_what_cannot_be_served_is_refused_with_its_cause(rehearsal):
    folder, own = rehearsal.agent.folder, "rehearsal-cgl2/line.yaml"

    def refusal(config, *options):
        done = millside("simulate", "plc", "--config", config, *options, check=False, timeout=60, cwd=folder)
        assert done.returncode == 1
        return done.stderr

    (folder / "history.csv").write_text("speed,width\n80,1200\n")
    assert "no column for coating, thickness" in refusal("line.yaml", "--replay", "history.csv")
    url = load_line(folder / own).plc.url
    with socket.create_server(("127.0.0.1", int(url.rpartition(":")[2]))):
        assert f"cannot listen at {url}" in refusal("line.yaml")
    assert "name your own line file" in refusal(own)


async def test_only_the_lines_own_agent_gets_in_and_it_writes_only_outputs(rehearsal, tmp_path):
    line = load_line(rehearsal.agent.configure(plc={"security": None}).path)
    stranger = line.model_copy(update={"state_dir": tmp_path / "stranger"})
    PlcPki(line).introduce()
    Pki(stranger).admits("plc", PlcPki(line).own().path.read_bytes())
    Pki(stranger).set_trust(Pki(stranger).peers()[0], True)
    async with OpcUaServer(line) as tags:
        async with Connector(line).session() as driver:
            session, one = driver.session, ua.Variant(1, ua.VariantType.Int32)
            await session.write([(session.resolve("s=RspSeq"), one)])
            with pytest.raises(Exception, match=r"BadUserAccessDenied|BadNotWritable"):
                await session.write([(session.resolve("s=ReqSeq"), one)])
        assert (tags.get("outputs.sequence"), tags.get("trigger")) == ([1], [0])
        with pytest.raises(LinkError, match="BadSecurityChecksFailed"):
            async with Connector(stranger).session():
                pass
        with pytest.raises(ua.uaerrors.BadSecurityChecksFailed):
            async with Client(line.plc.url):
                pass


@pytest.mark.parametrize("kind", ["hsm", "cgl", "generic"])
async def test_the_structured_text_takes_a_real_agents_answer(rehearsal, kind):
    """The exported block, run scan by scan behind an OPC UA server with the shipped line file's tags."""
    rehearsal.use(shipped_settings(kind))
    order, rig = (
        make_plant("hsm" if kind == "hsm" else "cgl").next_coil(),
        Rig(kind, cycle_ms=2),
    )  # a long timeout
    if kind == "hsm":
        order.values["bar"], rig.block["Preset"] = 9.0, [float(order.values[f"Fb{i}"]) for i in range(1, 8)]
    if kind == "generic":
        order.values["coating"] = 100.0
        rehearsal.agent.configure(setpoint={"formula": FORMULA})
    line = load_line(rehearsal.agent.configure(plc={"security": "none"}, simulated=True).path)
    declared = [item for unit in fitted_units(line).values() for item in unit.declarations()]
    members = {item.comment: item.name for item in declared}
    (has_heartbeat,) = [item.initial == ["TRUE"] for item in declared if item.name == "HAS_HEARTBEAT"]
    rig.block["Link"]["HAS_HEARTBEAT"], rig.beating = has_heartbeat, False

    async def scan(**inputs):
        await tags.until(lambda: False, 0.02)
        written = {}
        for tag in tags.tags:
            key = next(iter(tag.keys))
            name = members.get(f"plc.{key}", "")
            memory = next((m for m in (rig.tags, rig.own) if name.upper() in m.kinds), None)
            if memory is not None and tag.direction == "write":
                memory[name] = tags.get(key) if tag.length else tags.get(key)[0]
            elif memory is not None:
                written[key] = memory[name] if tag.kind == "STRING" else float(memory[name])
        await tags.set(written)
        rig.scan(**inputs)
        if rig["Load"]:
            await tags.set({f"inputs.{name}": value for name, value in order.values.items()})

    rehearsal.agent.start(linked=False)
    async with OpcUaServer(line) as tags:
        await asyncio.to_thread(rehearsal.agent.wait, lambda status: status["links"]["plc"])
        await scan()
        while has_heartbeat and not rig["AgentAlive"]:
            await scan()
        await scan(Request=True, CoilId=order.coil_id)
        while not (rig["Offered"] or rig["Verdict"]):
            await scan()
        rig.take_over()
    (entry,) = rehearsal.agent.entries()
    assert (rig["Verdict"], rig.ack) == (1, (1, True))
    if kind == "hsm":
        assert list(rig["Goal"]) == pytest.approx(entry.decision.trim.trim, abs=0.01)
    elif kind == "generic":
        assert rig["Setpoint"] == pytest.approx(entry.decision.setpoint)
    else:
        assert rig["Active"]["Outlet"] == pytest.approx(entry.decision.setpoint)
