"""Brokers as plants set them up: with access lists, without retained messages, or of an older protocol."""

import asyncio
import signal
import ssl
import subprocess

import pytest

from millside.commissioning.link_checks import broker as check_broker
from millside.config.links import Mqtt
from millside.core.faults import Fault
from millside.linefile import load_line
from millside.mqtt.connection import ConnectionRefused, connected
from millside_sim.demo.broker import serve_broker
from tests.agent.mqtt.test_publisher import coils, make_certificate
from tests.support import free_port, wait_for
from tests.support.agent import Agent


async def doctor(folder, **mqtt):
    line = load_line(Agent(folder, 4840).configure(mqtt={"topic": "t"} | mqtt).path)
    return [(check.level, check.text) async for check in check_broker(line)]


def test_a_denied_topic_raises_an_alarm_and_its_answers_follow_once_it_is_allowed(plc, agent, broker):
    port, rules = free_port(), broker.folder / "acl"
    rules.write_text("topic write t/status\n")
    guarded = f"listener {port} 127.0.0.1\nallow_anonymous true\nacl_file {rules}\n"
    heard = broker.start(f"max_queued_messages 1000\n{guarded}").listen()  # with 0, it hangs up on a denial
    plc.start()
    agent.start(mqtt={"url": f"mqtt://127.0.0.1:{port}", "topic": "t"})
    agent.wait(lambda status: status["links"]["mqtt"])
    denied = [plc.ask().coil for _ in range(7)]
    assert "t/setpoint: Not authorized" in agent.alarm(Fault.MQTT_DENIED)["detail"]
    wait_for(lambda: heard.on("t/status")[-1]["alarms"])
    levels = [level for level, _ in asyncio.run(doctor(agent.folder, url=f"mqtt://127.0.0.1:{port}"))]
    assert levels == ["ok", "fail"]

    rules.write_text("topic write t/#\n")
    broker.process.send_signal(signal.SIGHUP)
    wait_for(lambda: coils(heard.on("t/history")) == denied)
    live = plc.ask().coil
    agent.cleared(Fault.MQTT_DENIED)
    assert coils(heard.on("t/setpoint")) == [live]
    assert all(status["online"] for status in heard.on("t/status"))  # the doctor did not push the agent out


def test_a_broker_that_retains_nothing_still_gets_setpoints_and_the_last_status(plc, agent, broker):
    heard = broker.start("retain_available false\n").listen()
    plc.start()
    agent.start(mqtt={"url": broker.url, "topic": "t"})
    assert not agent.wait(lambda status: status["links"]["mqtt"])["alarms"]
    coil = plc.ask().coil
    wait_for(lambda: coils(heard.on("t/setpoint")) == [coil])
    agent.stop()
    wait_for(lambda: heard.on("t/status")[-1] == {"line": "cgl2", "online": False})
    assert ("warn", "the status is not retained") in asyncio.run(doctor(agent.folder, url=broker.url))


async def test_a_broker_of_the_older_protocol_is_used_and_the_doctor_says_what_that_costs(tmp_path):
    port = free_port()
    async with serve_broker(port):
        checks = await doctor(tmp_path, url=f"mqtt://127.0.0.1:{port}")
    assert [level for level, text in checks if "3.1.1" in text] == ["ok", "warn"]


async def test_the_client_id_can_be_set_for_a_broker_that_asks_for_one(broker, tmp_path):
    broker.start("clientid_prefixes works1-\n")
    with pytest.raises(ConnectionRefused):
        async with connected(Mqtt(url=broker.url, topic="t")):
            pass
    assert [level for level, _ in await doctor(tmp_path, url=broker.url, client_id="works1-cgl2")] == ["ok"]


async def test_a_home_made_ca_passes_the_strict_rules_of_python_3_13(broker, tmp_path, monkeypatch):
    usual = ssl.create_default_context

    def strict(**options):
        context = usual(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    make_certificate(tmp_path, "ca")
    make_certificate(tmp_path, "other")
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1"]
    make_certificate(tmp_path, "broker", *signed)
    port = free_port()
    files = f"certfile {tmp_path}/broker.pem\nkeyfile {tmp_path}/broker.key\n"
    broker.start(f"listener {port} 127.0.0.1\nallow_anonymous true\n{files}")
    verify = ["openssl", "verify", "-x509_strict", "-CAfile", "ca.pem", "broker.pem"]
    assert subprocess.run(verify, cwd=tmp_path, capture_output=True).returncode

    url = f"mqtts://127.0.0.1:{port}"
    assert [level for level, _ in await doctor(tmp_path, url=url, ca_file="ca.pem")] == ["ok"]
    [(level, text)] = await doctor(tmp_path, url=url, ca_file="other.pem")
    assert level == "fail" and "certificate verify failed" in text
