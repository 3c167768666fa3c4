"""Connecting to the PLC that is there, and naming the cause where that fails."""

import asyncio
import ipaddress
import struct
import time
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from millside.core.faults import Fault
from millside.linefile import load_line
from millside.plc.driver import LinkError
from millside.plc.opcua import client, connector
from millside.plc.opcua.certificates import issuer_objection
from millside.plc.opcua.connector import Connector
from millside.plc.opcua.pki import Pki
from tests.support.cable import Cable

DER, PEM = serialization.Encoding.DER, serialization.Encoding.PEM
KEY = rsa.generate_private_key(65537, 2048)
LOOPBACK = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))


class OddCable(Cable):
    """Hands each OPC UA message to `to_plc` or `to_agent`, which may hold it up or change it."""

    to_plc = to_agent = staticmethod(lambda message: message)

    def _carry(self, source, sink, generation):
        change = "to_agent" if source.getpeername()[1] == self.target else "to_plc"
        try:
            with source.makefile("rb") as stream:
                while head := stream.read(8):
                    message = head + stream.read(int.from_bytes(head[4:], "little") - 8)
                    self.traffic += message
                    sink.sendall(getattr(self, change)(message))
        except OSError:
            pass
        sink.close()


@pytest.fixture
def cable(plc, agent):
    relay = OddCable(plc.port)
    agent.configure(plc={"url": f"opc.tcp://127.0.0.1:{relay.port}"})
    yield relay
    relay.close()


def certificate(name, issuer=None, names=(), key=KEY, issuer_key=KEY, days=90):
    now, subject = datetime.now(UTC), x509.Name.from_rfc4514_string(f"CN={name}")
    builder = x509.CertificateBuilder(issuer.subject if issuer else subject, subject, key.public_key(), 7)
    builder = builder.not_valid_before(now - timedelta(9)).not_valid_after(now + timedelta(days))
    names = [x509.UniformResourceIdentifier(f"urn:{name}"), *names]
    builder = builder.add_extension(x509.SubjectAlternativeName(names), False)
    builder = builder.add_extension(x509.BasicConstraints(issuer is None, None), True)
    builder = builder.add_extension(x509.KeyUsage(*[True] * 4, False, True, True, False, False), False)
    return builder.sign(issuer_key, hashes.SHA256())


def saved(folder, name, data):
    (folder / name).write_bytes(data)
    return str(folder / name)


def saved_key(folder):
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return saved(folder, "key.pem", KEY.private_bytes(PEM, *plain))


def trust(agent):
    pki = Pki(load_line(agent.path))
    (waiting,) = pki.peers()
    pki.set_trust(waiting, True)
    return waiting


async def failure(opening):
    with pytest.raises(LinkError) as raised:
        async with opening as driver:
            await driver.read(["s=Speed"])
    return raised.value


async def works(opening):
    async with opening as driver:
        return (await driver.read(["s=Speed"]))[0].good


async def test_each_refusal_has_its_own_fault(plc, agent, connect, tmp_path):
    secured = {"modes": ["SignAndEncrypt"], "user": "mill", "password": "right", "maxSessions": 1}
    plc.start(**secured, strictClients=True, pki=str(tmp_path / "strict"))
    assert (await failure(connect())).fault == Fault.PLC_SECURITY
    assert (await failure(connect(security=None))).fault == Fault.PLC_UNTRUSTED
    trust(agent)
    assert (await failure(connect())).fault == Fault.PLC_REFUSES_AGENT

    plc.start(**secured, pki=str(tmp_path / "strict"))
    for refused in (tmp_path / "strict/rejected").iterdir():
        refused.rename(tmp_path / "strict/trusted/certs" / refused.name)
    plc.start(**secured, pki=str(tmp_path / "strict"))
    missing = await failure(connect(username="mill", password_file="password"))
    assert (missing.fault, plc.call("counts")["logins"]) == (Fault.PLC_LOGIN, 0)
    (tmp_path / "password").write_text("wrong")
    same = Connector(load_line(agent.path))
    for tries in (1, 2):
        assert (await failure(same.session())).fault == Fault.PLC_LOGIN
        assert plc.call("counts")["logins"] == tries
    (tmp_path / "password").write_text("right")
    assert (await failure(connect(namespace="urn:other"))).fault == Fault.PLC_MAPPING
    async with connect(namespace="urn:plant:plc"):
        assert (await failure(connect())).fault == Fault.PLC_FULL
    (agent.state_dir / "pki/own-key.pem").write_text("damaged")
    damaged = await failure(connect())
    assert damaged.fault == Fault.CERTIFICATE_UNREADABLE and "own-key.pem" in str(damaged)


async def test_a_password_is_encrypted_on_an_open_channel_too(plc, cable, connect, tmp_path):
    plc.start(modes=["None", "SignAndEncrypt"], user="mill", password="hunter2")
    (tmp_path / "password").write_text("hunter2")
    assert await works(connect(username="mill", password_file="password"))
    assert b"mill" in cable.traffic and b"hunter2" not in cable.traffic


async def test_a_url_with_no_port_means_the_standard_one(plc, connect, monkeypatch):
    assert client.DEFAULT_PORT == 4840
    monkeypatch.setattr(client, "DEFAULT_PORT", plc.start().port)
    assert await works(connect(url="opc.tcp://127.0.0.1"))


async def test_slow_rsa_is_waited_for(plc, agent, cable, connect, monkeypatch):
    plc.start(modes=["SignAndEncrypt"])
    await failure(connect(security=None))
    trust(agent)
    rsa_s = client.CALL_S + 0.3

    def slow(message):
        time.sleep(rsa_s if message[:3] == b"OPN" and b"#None" not in message else 0)
        return message

    cable.to_plc = slow
    same = Connector(load_line(agent.path))
    same.patience_s = 1  # as after a PLC that was quick the last time
    assert (await failure(same.session())).fault == Fault.PLC_SLOW
    with pytest.raises(TimeoutError):  # an agent that is stopped meanwhile just leaves
        await asyncio.wait_for(works(same.session()), 0.5)
    async with same.session() as driver:
        renewal = asyncio.create_task(driver.session.client.open_secure_channel(renew=True))
        await asyncio.sleep(0.1)
        assert (await driver.read(["s=Speed"]))[0].good
        await renewal
    assert same.patience_s < connector.SLOWEST_RSA_S


async def test_a_plc_whose_calls_keep_timing_out_is_slow_and_not_away(plc, agent):
    plc.start().call("fault", readMs=600)
    same = Connector(load_line(agent.path))
    same.call_s = 0.3
    with pytest.raises(TimeoutError):
        await works(same.session())
    assert (await failure(same.session())).fault == Fault.PLC_SLOW


async def test_a_clock_that_is_hours_behind_does_not_end_the_channel_at_a_renewal(plc, cable, connect):
    def behind(message):
        if message[:3] != b"OPN":
            return message
        (created,) = struct.unpack("<q", message[-16:-8])  # the token's lifetime and an empty nonce follow
        return message[:-16] + struct.pack("<q", created - 17 * 3600 * 10**7) + message[-8:]

    plc.start()
    cable.to_agent, heard = behind, asyncio.Queue()
    async with connect() as driver:
        await driver.subscribe(["s=Speed"], 10, lambda _, data: heard.put_nowait(data.value))
        await heard.get()
        await asyncio.sleep(0.1)  # the next Publish request is on its way
        await driver.session.client.open_secure_channel(renew=True)
        driver.session.client.uaclient.revolve_security_token()
        plc.call("set", Speed=70)  # the PLC has not yet seen the new token, so it tells this under the old
        assert await asyncio.wait_for(heard.get(), 10) == 70
        assert (await driver.read(["s=Speed"]))[0].value == 70


async def test_a_ber_certificate_is_trusted_by_the_fingerprint_that_the_plc_shows(
    plc, agent, connect, tmp_path
):
    der = certificate("plc").public_bytes(DER)
    ber = der.replace(
        bytes.fromhex("551d130101ff"), bytes.fromhex("551d13010100")
    )  # critical: FALSE, spelled out
    with pytest.raises(ValueError):
        x509.load_der_x509_certificate(ber)
    files = {"certificate": saved(tmp_path, "plc.der", ber), "key": saved_key(tmp_path)}
    plc.start(modes=["SignAndEncrypt"], user="mill", password="right", **files)
    (tmp_path / "password").write_text("right")
    untrusted = await failure(connect(security=None, username="mill", password_file="password"))
    waiting = trust(agent)
    assert waiting.encoded == ber and waiting.fingerprint in str(untrusted)
    assert await works(connect())


async def test_the_plants_ca_vouches_for_both_sides(plc, agent, connect, tmp_path):
    authority = certificate("ca", days=50)
    theirs = certificate("plc", authority, [LOOPBACK], days=20)
    files = {"certificate": saved(tmp_path, "plc.pem", theirs.public_bytes(PEM))}
    plc.start(modes=["SignAndEncrypt"], key=saved_key(tmp_path), pki=str(tmp_path / "plc"), **files)
    ours = certificate("agent", authority)
    keys = {
        "cert_file": saved(tmp_path, "agent.der", ours.public_bytes(DER)),
        "key_file": saved_key(tmp_path),
    }
    assert await works(
        connect(security=None, ca_file=saved(tmp_path, "ca.pem", authority.public_bytes(PEM)), **keys)
    )
    (seen,) = (tmp_path / "plc/trusted/certs").iterdir()
    assert x509.load_pem_x509_certificate(seen.read_bytes()) == ours
    unrelated = certificate("another-ca", days=900)
    saved(tmp_path, "ca.pem", unrelated.public_bytes(PEM) + authority.public_bytes(PEM))
    assert [c.x509 for c in Pki(load_line(agent.path)).in_use() if c.expiring] == [theirs, authority]
    assert not Pki(load_line(agent.path)).peers()

    another = certificate("ca", key=(key := rsa.generate_private_key(65537, 2048)), issuer_key=key)
    untrusted = await failure(connect(ca_file=saved(tmp_path, "ca.pem", another.public_bytes(PEM))))
    assert untrusted.fault == Fault.PLC_UNTRUSTED and "no CA in plc.ca_file issued it" in str(untrusted)


@pytest.mark.parametrize(
    ("names", "days", "objection"),
    [
        ([x509.DNSName("PLC7")], 9, None),
        ([LOOPBACK], 9, "is for 127.0.0.1"),
        ([x509.DNSName("plc7")], -1, "expired"),
    ],
)
def test_the_ca_vouches_only_for_a_current_certificate_of_that_host(names, days, objection):
    authority = certificate("ca")
    said = issuer_objection(
        certificate("plc", authority, names, days=days).public_bytes(DER), [authority], "plc7"
    )
    assert objection in said if objection else said is None
