"""The client's side of OPC UA security, against node-opcua."""

import json
import shutil
from datetime import timedelta

from pytest import approx

from millside.core.faults import Fault
from millside.linefile import load_line
from millside.plc.opcua import pki
from tests.support import wait_for
from tests.support.agent import formula
from tests.support.cable import Cable

BOTH = ["None", "SignAndEncrypt"]


def certificates(agent):
    return json.loads(agent.cli("cert", "--json").stdout)


def test_it_talks_only_to_an_accepted_server_and_only_encrypted(plc, agent, tmp_path):
    cable = Cable(plc.port)
    (tmp_path / "password").write_text("hunter2-secret\n")
    settings = {"modes": BOTH, "user": "agent", "password": "hunter2-secret", "pki": str(tmp_path / "plc")}
    plc.start(**settings, strictClients=True)
    login = {"username": "agent", "password_file": "password"}
    agent.start(linked=False, plc={"security": None, "url": f"opc.tcp://127.0.0.1:{cable.port}", **login})
    own, server = certificates(agent)
    assert server["fingerprint"] in agent.alarm(Fault.PLC_UNTRUSTED)["detail"]
    assert plc.call("counts")["sessions"] == 0
    assert agent.cli("cert", "trust", "0123abcd", check=False).returncode == 1

    agent.cli("cert", "trust", server["thumbprint"].upper())
    agent.alarm(Fault.PLC_REFUSES_AGENT)
    for refused in (tmp_path / "plc/rejected").iterdir():
        shutil.move(refused, tmp_path / "plc/trusted/certs")
    plc.start(**settings, strictClients=True)
    agent.wait(lambda status: status["links"]["plc"])
    assert plc.ask("SECRET-COIL").applied == approx(formula())
    assert b"SECRET-COIL" not in cable.traffic
    assert b"hunter2" not in cable.traffic + "".join(agent.log).encode()

    cable.unplug()
    agent.alarm(Fault.PLC_DOWN)
    cable.plug()
    agent.cleared(Fault.PLC_DOWN)
    assert plc.call("counts")["open"] == 1

    agent.stop()
    agent.start()
    assert plc.ask().applied == approx(formula())
    assert certificates(agent)[0] == own
    assert (agent.state_dir / "pki/own-key.pem").stat().st_mode & 0o077 == 0

    sessions = plc.call("counts")["sessions"]
    plc.start(modes=BOTH, pki=str(tmp_path / "impostor"))
    agent.alarm(Fault.PLC_UNTRUSTED)
    plc.start(modes=["None", "Sign"], pki=str(tmp_path / "plc"))
    assert "no sign-and-encrypt" in agent.alarm(Fault.PLC_SECURITY)["detail"]
    assert plc.call("counts")["sessions"] == sessions
    cable.close()


def test_the_channel_is_renewed_within_one_session(plc, agent):
    plc.start(modes=BOTH, tokenMs=2000)
    agent.trust_plc().start()
    sessions = plc.call("counts")["sessions"]
    wait_for(lambda: plc.get("AgentBeat") > 10)
    assert plc.ask().applied == approx(formula())
    assert plc.call("counts")["sessions"] == sessions


def test_it_warns_before_its_certificate_expires(agent, monkeypatch):
    monkeypatch.setattr(pki, "LIFE", timedelta(days=20))
    pki.Pki(load_line(agent.path)).own()
    agent.start(linked=False)
    agent.alarm(Fault.CERTIFICATE_EXPIRING)
    assert "RENEW" in agent.cli("cert").stdout
    agent.cli("cert", "renew", "--yes")
    assert not certificates(agent)[0]["expiring"]
