"""Through mosquitto, with npm's sparkplug-payload as the decoder."""

import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from millside.frontend.sparkplug.payload import asks_for_rebirth, encode, metric
from tests.support import wait_for
from tests.support.cable import Cable

COMMANDS = "spBv1.0/plant/NCMD/cgl2"


@pytest.fixture(scope="module")
def codec():
    command = ["node", Path(__file__).with_name("sparkplug_codec.js")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:

        def ask(text):
            print(text, file=peer.stdin, flush=True)
            return peer.stdout.readline()

        yield SimpleNamespace(
            decode=lambda data: json.loads(ask(data.hex())),
            flag=lambda name, on=True: bytes.fromhex(
                ask(json.dumps({"timestamp": 1, "metrics": [{"name": name, "type": "Boolean", "value": on}]}))
            ),
        )


class Host:
    """Reads the node's messages in order, and checks of each what the specification asks."""

    def __init__(self, broker, codec):
        self.messages = broker.listen("spBv1.0/plant/+/cgl2")
        self.publish = broker.clients[-1].publish
        self.codec = codec
        self.seen = []
        self.known = None

    def until(self, kind, **values):
        while True:
            wait_for(lambda: self.messages, 60)
            raw = self.messages.pop(0)
            if raw.topic != COMMANDS:
                self.seen.append(message := self._check(raw))
                if message.kind == kind and values.items() <= message.values.items():
                    return message

    def _check(self, raw):
        payload = self.codec.decode(raw.payload)
        kind, metrics = raw.topic.split("/")[2], {m["name"]: m for m in payload["metrics"]}
        assert (raw.qos, raw.retain) == (kind == "NDEATH", False)
        assert payload["timestamp"] and all(m["timestamp"] for m in metrics.values())
        if kind == "NDATA":
            assert payload["seq"] == (self.seen[-1].seq + 1) % 256 and metrics.keys() <= self.known
        else:
            assert payload.get("seq") == {"NBIRTH": 0, "NDEATH": None}[kind]
            self.known = metrics.keys()
        values = {name.split("/")[-1]: m["value"] for name, m in metrics.items()}
        past = any(m.get("isHistorical") for m in metrics.values())
        return SimpleNamespace(kind=kind, seq=payload.get("seq"), metrics=metrics, values=values, past=past)


def test_a_node_is_born_reports_dies_and_makes_up_for_an_outage(agent, plc, broker, codec):
    host, cable = Host(broker.start(), codec), Cable(broker.port)
    plc.start()
    host.publish(COMMANDS, codec.flag("Node Control/Rebirth"), retain=True)
    agent.start(mqtt={"url": f"mqtt://127.0.0.1:{cable.port}", "topic": "t", "sparkplug": {"group": "plant"}})
    birth = host.until("NBIRTH", bdSeq=0, Rebirth=False, Setpoint=None, Valid=False)
    assert birth.metrics["Answer/Setpoint"]["properties"]["engUnit"]["value"] == "°C"

    for coil in ("A", "Ä2"):  # the second has the same setpoint, and must still bring it
        applied = plc.ask(coil).applied
        data = host.until("NDATA", CoilId=coil)
        assert data.values["Setpoint"] == pytest.approx(applied) and not data.past

    for other in (codec.flag("Fallback/On"), codec.flag("Node Control/Rebirth", False), b"\xff\xff"):
        host.publish(COMMANDS, other)
    host.until("NDATA", Valid=False)
    assert [message.kind for message in host.seen].count("NBIRTH") == 1
    assert not agent.status()["fallback"]["on"]
    host.publish(COMMANDS, codec.flag("Node Control/Rebirth"))
    host.until("NBIRTH", bdSeq=0, CoilId="Ä2")

    cable.unplug()
    missed = [f"M{k}" for k in range(25)]
    for coil in missed:
        plc.ask(coil)
    cable.plug()
    host.until("NDEATH", bdSeq=0)
    life = host.until("NBIRTH", CoilId=missed[-1]).values["bdSeq"]
    last = host.until("NDATA", CoilId=missed[-1])
    assert last.metrics["Answer/Setpoint"]["timestamp"] == last.values["Time"]
    assert life > 0 and [message.values["CoilId"] for message in host.seen if message.past] == missed

    agent.stop(kill=True)
    host.until("NDEATH", bdSeq=life)
    agent.start()
    host.until("NBIRTH", bdSeq=life + 1)
    cable.close()


def test_it_waits_for_its_primary_host_and_announces_a_deliberate_death(agent, plc, broker, codec):
    host, cable = Host(broker.start(), codec), Cable(broker.port)

    def state(online, timestamp):
        text = json.dumps({"online": online, "timestamp": timestamp})
        host.publish("spBv1.0/STATE/scada", text, qos=1, retain=True)

    plc.start()
    names = {"group": "plant", "primary_host": "scada"}
    agent.start(mqtt={"url": f"mqtt://127.0.0.1:{cable.port}", "topic": "t", "sparkplug": names})
    wait_for(lambda: b"STATE/scada" in cable.traffic, 60)
    plc.ask("early")
    agent.wait(lambda status: status["last"])
    state(True, 20)
    host.until("NBIRTH", CoilId="early")
    assert host.until("NDATA", CoilId="early").past
    assert host.seen[0].kind == "NBIRTH"

    state(False, 10)  # the late will of the host's earlier connection
    host.publish("spBv1.0/STATE/scada", "ONLINE?")
    for coil in ("B1", "B2"):  # the second birth has to wait its turn, and so has the data
        before = len(host.seen)
        host.publish(COMMANDS, codec.flag("Node Control/Rebirth"), qos=1).wait_for_publish()
        plc.ask(coil)
        host.until("NBIRTH", bdSeq=0)
        assert not [data for data in host.seen[before:-1] if data.values.get("CoilId") == coil]

    state(False, 20)
    host.until("NDEATH", bdSeq=0)
    plc.ask("while away")
    agent.wait(lambda status: status["last"]["coil_id"] == "while away")
    state(True, 30)
    host.until("NBIRTH", bdSeq=1)
    assert host.until("NDATA", CoilId="B2").past  # the host may have died before it, and its will come late
    assert host.until("NDATA", CoilId="while away").past

    for life, states in enumerate(([False, True], [True]), 2):  # a quick restart, with its will and without
        for online in states:
            state(online, 30 if not online else 30 + life)
        host.until("NBIRTH", bdSeq=life)

    wills = cable.traffic.count(b"NDEATH")
    agent.stop()
    host.until("NDEATH", bdSeq=3)
    assert cable.traffic.count(b"NDEATH") == wills + 1  # the node sent it, and did not leave it to the broker
    cable.close()


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(-(2**31), 2**31 - 1), st.floats(allow_nan=False, allow_infinity=False), st.text())
def test_values_survive_the_trip(codec, count, number, text):
    sent = [("Int32", count), ("Int64", abs(count)), ("Double", number), ("String", text), ("Double", None)]
    payload = codec.decode(encode([metric("m", kind, value, 1) for kind, value in sent], 255))
    received = [
        (m["type"], float(m["value"]) if m["type"] == "Double" and m["value"] else m["value"])
        for m in payload["metrics"]
    ]
    assert received == sent


@settings(derandomize=True, max_examples=200)
@given(st.binary())
def test_noise_is_no_command(noise):
    assert not asks_for_rebirth(noise)
