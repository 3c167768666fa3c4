import select
import socket

import pytest

from millside.linefile import load_line
from millside_sim.plc.rehearsal import write_line_file
from tests.support import free_port, wait_for
from tests.support.agent import Agent, formula


def test_a_line_with_feeds_is_rehearsed_without_its_database(rehearsal):
    agent = rehearsal.agent
    (agent.folder / "coils.csv").write_text("Bund,speed,coating,thickness,Fe\n01,80,90,1,9.5\n02,90,110,1,\n")
    with socket.create_server(("127.0.0.1", free_port())) as database:
        feed = {"sql": f"postgresql://mes@127.0.0.1:{database.getsockname()[1]}/mes", "query": ":coil_id"}
        feed |= {"inputs": {"coating": {"column": "Auflage: 'g'", "scale": 0.1, "range": [40, 200]}}}
        agent.configure(plc={"inputs": {"coating": None}}, history={"coil_id": "Bund", "quality": "Fe"})
        lab = {"result": {"quality": "fe"}, "time": "sampled", "rows": ["Analyte=Fe", "mean"]}
        agent.configure(feeds={"mes": feed | lab})
        coils = rehearsal.coils("--replay", agent.folder / "coils.csv")
        assert not select.select([database], [], [], 0)[0]
    assert [coil["setpoint"] for coil in coils] == pytest.approx([formula(80, 90), formula(90, 110)])
    wait_for(lambda: agent.entries(coil_id="01")[0].outcome.quality == 9.5)
    assert not (agent.folder / "state").exists()


def test_the_rehearsals_line_file_shares_no_state_address_or_topic_with_the_real_one(tmp_path):
    real = Agent(tmp_path, 4840).configure(
        mode="shadow",
        bundle="bundles/ih",
        mqtt={"url": "mqtt://broker", "topic": "plant/cgl2", "client_id": "a", "sparkplug": {"group": "g"}},
        feeds={"lab": {"mqtt": "lab/iron", "result": {"quality": "fe"}}},
        opcua={"host": "0.0.0.0"},
    )
    line = load_line(write_line_file(load_line(real.path), real.path, tmp_path / "out", live=True))
    assert (line.mode, line.simulated, line.bundle) == ("live", True, tmp_path / "bundles/ih")
    assert line.state_dir.parent == tmp_path / "out" and str(line.state_dir) in line.feeds["lab"].sql
    assert line.plc.url.startswith("opc.tcp://127.0.0.1:") and line.plc.url != real.settings["plc"]["url"]
    assert (line.mqtt.topic, line.mqtt.client_id) == ("rehearsal/plant/cgl2", None)
    assert line.mqtt.sparkplug.group == "rehearsal" and line.opcua.loopback
