import json
import os
import shutil
import socket
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from millside.cli import millside as cli
from millside.core.faults import Fault
from millside.core.records import Switch
from millside.journal.database import Journal
from millside.plc.opcua import checks
from tests.agent.commissioning.test_tags import RUNNING
from tests.support import free_port


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())


def doctor(agent, *parts):
    """All that was said at each level."""
    options = [f"--only={part}" for part in parts]
    done = CliRunner().invoke(cli, ["doctor", "--json", "--config", str(agent.path), *options])
    checks = json.loads(done.stdout)
    assert all(check["remedy"] for check in checks if check["level"] != "ok")
    assert done.exit_code == any(check["level"] == "fail" for check in checks)
    return {
        level: "\n".join(f"{c['part']}: {c['text']} -> {c['remedy']}" for c in checks if c["level"] == level)
        for level in ("ok", "warn", "fail")
    }


def test_a_sound_line_passes_and_its_running_agent_is_not_disturbed(plc, agent, broker, bundle):
    plc.start(RUNNING, intervalMs=100)
    messages = broker.start().listen()
    agent.start(bundle=str(bundle), mqtt={"url": broker.url, "topic": "plant/cgl2"})
    agent.wait(lambda status: status["bundle"] and status["links"]["mqtt"])
    assert plc.ask().applied

    said = doctor(agent)
    assert said["fail"] == ""
    for text in ("and got 100 ms", "golden vectors are good", "CPU path", "heartbeat moves", "broker: "):
        assert text in said["ok"]
    for text in ("a call takes", "its clock is", "takes the running agent's writes"):
        assert text in said["ok"]
    assert plc.get("Valid") and plc.ask().applied
    assert all(status["online"] for status in messages.on("/status"))

    plc.call("change", name="AgentBeat", refused=True)  # although its access level says writable
    agent.alarm(Fault.PLC_WRITE)
    assert "writes fail" in doctor(agent, "plc")["fail"] and "alarm 43" in doctor(agent, "agent")["fail"]

    agent.configure(mode="shadow")
    assert "has changed since" in doctor(agent, "agent")["warn"]


def test_each_failure_is_reported_in_one_go(agent, broker, bundle, tmp_path):
    shutil.copytree(bundle, tmp_path / "bundle")
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["golden"][0]["expected"] += 1
    (tmp_path / "bundle/manifest.json").write_text(json.dumps(manifest))
    with Journal(agent.state_dir, create=True) as journal:
        journal.append(Switch("mode", True, "test", ""), at=time.time() + 86400)
    with socket.create_server(("127.0.0.1", free_port())) as squatter:
        mqtt = {"url": broker.url, "topic": "t", "ca_file": "absent.pem"}
        port = squatter.getsockname()[1]
        said = doctor(
            agent.configure(bundle="bundle", mqtt=mqtt, web={"port": port}, journal={"max_mb": 1e12})
        )
    for part in (
        "agent: cannot listen",
        "clock",
        "certificates: mqtt.ca_file",
        "plc",
        "broker",
        "disk: missing",
    ):
        assert f"\n{part}" in f"\n{said['fail']}"
    assert "fails its golden vectors" in said["fail"] and "journal may grow" in said["warn"]


def test_a_bad_line_file_is_a_failure_like_any_other(agent):
    assert "did you mean 'bundle'" in doctor(agent.configure(bundel="x"))["fail"]


def test_a_stopped_program_a_slow_subscription_and_a_bad_tag_are_found(plc, agent, monkeypatch):
    late = SimpleNamespace(**vars(time) | {"time": lambda: time.time() + 7200})
    monkeypatch.setattr(checks, "time", late)
    plc.start(RUNNING | {"Thickness": ("Float", 1500)}, intervalMs=1000)
    plc.call("fault", halted=True, readMs=40)
    said = doctor(agent, "plc")
    assert "has not moved" in said["fail"] and "inputs.thickness" in said["fail"]
    for text in ("and got 1000 ms", "120 minutes behind", "reading the inputs", "has not been tried"):
        assert text in said["warn"]


def test_its_remedies_lead_through_trust_and_login(plc, agent):
    plc.start(RUNNING, modes=["SignAndEncrypt"], user="mill", password="s3cret")
    agent.configure(plc={"security": None, "username": "mill"})
    failure = doctor(agent, "plc")["fail"]
    assert "millside cert trust" in failure
    agent.cli("cert", "trust", failure.partition("fingerprint ")[2][:64])
    credentials = agent.path.with_suffix("")  # where the unit looks, too
    credentials.mkdir()
    (credentials / "plc-password").write_text("wrong\n")
    assert "Check plc.username" in doctor(agent, "plc")["fail"]
    (credentials / "plc-password").write_text("s3cret\n")
    said = doctor(agent, "plc", "certificates")
    assert said["fail"] == "" and "plc certificate" in said["ok"] and "s3cret" not in str(said)


@pytest.mark.parametrize("days, level", [(-1, "fail"), (30, "warn"), (300, "ok")])
def test_a_certificate_is_flagged_before_it_expires(agent, broker, days, level):
    key, name, now = (
        ed25519.Ed25519PrivateKey.generate(),
        x509.Name.from_rfc4514_string("CN=ca"),
        datetime.now(UTC),
    )
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1)
    builder = builder.not_valid_before(now - timedelta(9)).not_valid_after(now + timedelta(days))
    (agent.folder / "ca.pem").write_bytes(builder.sign(key, None).public_bytes(serialization.Encoding.PEM))
    agent.configure(mqtt={"url": broker.url, "topic": "t", "ca_file": "ca.pem"})
    assert "mqtt.ca_file" in doctor(agent, "certificates")[level]
