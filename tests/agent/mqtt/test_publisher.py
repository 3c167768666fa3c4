"""A broker that is late, dead, frozen or guarded."""

import signal
import subprocess

import pytest
from pytest import approx

from millside.core.faults import Fault
from millside.system.files import write_atomically
from tests.support import free_port, wait_for
from tests.support.agent import formula
from tests.support.cable import Cable


def coils(messages):
    return [message["coil_id"] for message in messages]


def test_decisions_missed_in_an_outage_come_as_history_even_after_a_restart(plc, agent, broker):
    plc.start()
    agent.start(mqtt={"url": broker.url, "topic": "t"})
    agent.alarm(Fault.MQTT_DOWN)
    missed = [plc.ask().coil for _ in range(12)]
    agent.stop(kill=True)
    heard = broker.start().listen()
    agent.start()
    wait_for(lambda: len(heard.on("t/history")) == 12)
    live = plc.ask().coil
    wait_for(lambda: heard.on("t/setpoint"))
    agent.stop()
    agent.start()
    last = plc.ask().coil
    wait_for(lambda: last in coils(heard.on("t/setpoint") + heard.on("t/history")))
    assert coils(heard.on("t/history"))[:12] == missed
    assert [coil for coil in coils(heard.on("t/setpoint") + heard.on("t/history")) if coil == live] == [live]
    assert not set(missed) & set(coils(heard.on("t/setpoint")))
    assert all(message["historical"] for message in heard.on("t/history"))


@pytest.mark.parametrize("trouble", ["frozen", "cut off"])
def test_a_silent_broker_neither_holds_up_the_plc_nor_gets_old_answers_as_live(plc, agent, broker, trouble):
    plc.start()
    heard = broker.start().listen()
    cable = Cable(broker.port)
    agent.start(mqtt={"url": f"mqtt://127.0.0.1:{cable.port}", "topic": "t"})
    wait_for(lambda: heard.on("t/status"))
    broker.process.send_signal(signal.SIGSTOP) if trouble == "frozen" else cable.unplug()
    answers = [plc.ask()]
    agent.alarm(Fault.MQTT_DOWN)
    answers += [plc.ask() for _ in range(30)]
    assert [answer.applied for answer in answers] == [approx(formula())] * 31
    agent.wait(lambda status: status["last"]["coil_id"] == answers[-1].coil)
    broker.process.send_signal(signal.SIGCONT) if trouble == "frozen" else cable.plug()
    wait_for(lambda: set(coils(heard.on("t/history"))) == {answer.coil for answer in answers})
    # A frozen broker has the first in its socket already. That one still says when it expires.
    assert coils(heard.on("t/setpoint")) in ([], ["C1"] * (trouble == "frozen"))
    cable.close()


def test_a_broker_that_hangs_up_on_every_message_gives_one_steady_alarm(agent, broker):
    broker.start("max_packet_size 200\n")
    cable = Cable(broker.port)
    agent.start(linked=False, mqtt={"url": f"mqtt://127.0.0.1:{cable.port}", "topic": "t"})
    since = agent.alarm(Fault.MQTT_DOWN)["since"]
    wait_for(lambda: cable.traffic.count(b'"online": true') > 1)
    assert (agent.alarm(Fault.MQTT_DOWN)["since"], agent.status()["links"]["mqtt"]) == (since, False)
    cable.close()


def make_certificate(folder, name, *more):
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem", *more]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def test_tls_is_verified_and_secrets_stay_out_of_the_log(plc, agent, broker, tmp_path):
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key"]
    make_certificate(tmp_path, "ca", "-addext", "keyUsage=keyCertSign")
    make_certificate(tmp_path, "broker", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    make_certificate(tmp_path, "client", *signed)
    subprocess.run(["mosquitto_passwd", "-c", "-b", tmp_path / "users", "cgl2", "hunter2-secret"], check=True)
    (tmp_path / "mqtt-password").write_text("hunter2-secret\n")
    tls = f"cafile {tmp_path}/ca.pem\ncertfile {tmp_path}/broker.pem\nkeyfile {tmp_path}/broker.key\n"
    by_password, by_certificate = free_port(), free_port()
    broker.start(
        f"listener {by_password} 127.0.0.1\n{tls}password_file {tmp_path}/users\n"
        f"listener {by_certificate} 127.0.0.1\n{tls}require_certificate true\nuse_identity_as_username true\n"
    )

    def attempt(port, **mqtt):
        agent.stop()
        heard = broker.listen(f"{port}/status")
        mqtt |= {"url": f"mqtts://127.0.0.1:{port}", "topic": str(port)}
        env = {"CREDENTIALS_DIRECTORY": str(tmp_path), "MILLSIDE_PASSWORDS": str(tmp_path / "etc")}
        agent.configure(mqtt=None).start(linked=False, env=env, mqtt=mqtt)
        return heard

    attempt(by_password, username="cgl2")
    assert "certificate verify failed" in agent.alarm(Fault.MQTT_DOWN)["detail"]
    write_atomically(tmp_path / "etc/mqtt-password", b"mistyped")
    heard = attempt(by_password, username="cgl2", ca_file="ca.pem")
    assert "refused" in agent.alarm(Fault.MQTT_DOWN)["detail"]
    write_atomically(tmp_path / "etc/mqtt-password", b"hunter2-secret")  # with no restart
    heard.first()
    (tmp_path / "etc/mqtt-password").unlink()  # which leaves the credential
    attempt(by_password, username="cgl2", ca_file="ca.pem").first()
    attempt(by_certificate, ca_file="ca.pem", cert_file="client.pem", key_file="client.key").first()
    assert "hunter2" not in "".join(agent.log) + str(agent.status())
