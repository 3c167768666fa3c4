"""Each test here stands for a hole in asyncua's server, and fails if its guard is taken out."""

import asyncio
import json
import socket
import struct
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from asyncua import ua
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256
from asyncua.ua import uaerrors
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15

from millside.frontend.opcua.guards import MAX_CONNECTIONS
from millside.frontend.users import Users
from millside.linefile import load_line
from millside.plc.opcua.pki import Pki
from millside.plc.opcua.settings import OpcUaPlc
from tests.agent.frontend.site import PASSWORD, start_panel
from tests.agent.frontend.ua import client_for, eventually, node, read
from tests.support import free_port, wait_for
from tests.support.agent import Agent


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    """A server with the rules that hold off loopback, and with no fallback switch."""
    agent, port = Agent(tmp_path_factory.mktemp("locked"), free_port()), free_port()
    Users(agent.state_dir).add("anna", PASSWORD, ["fallback"])
    start_panel(agent, linked=False, opcua={"port": port, "security": "sign-and-encrypt"})
    yield SimpleNamespace(url=f"opc.tcp://127.0.0.1:{port}", pki=Pki(load_line(agent.path)), agent=agent)
    agent.stop(kill=True)


def identity(locked, folder, trusted):
    own = Pki(SimpleNamespace(state_dir=folder, line="scada", plc=OpcUaPlc.model_construct()))
    certificate = own.own()
    locked.pki.admits("clients", certificate.path.read_bytes())
    locked.pki.set_trust(locked.pki.find(certificate.fingerprint), trusted)
    return own


async def encrypted_client(locked, own, user=None, mode=ua.MessageSecurityMode.SignAndEncrypt):
    client = client_for(locked.url, user)
    files = str(own.certificate_path), str(own.key_path)
    await client.set_security(
        SecurityPolicyBasic256Sha256, *files, None, str(locked.pki.certificate_path), mode
    )
    return client


async def open_channel(client):
    await client.connect_socket()
    await client.send_hello()
    await client.open_secure_channel()
    return client


def anonymous():
    return ua.ActivateSessionParameters(UserIdentityToken=ua.AnonymousIdentityToken("anonymous"))


def closed(peer):
    peer.settimeout(5)
    with suppress(ConnectionError):
        while peer.recv(65536):
            pass
    return True


def connections(site):
    (panel,) = site.agent.children("millside.frontend")
    return sum(c.laddr.port == site.opcua_port and bool(c.raddr) for c in panel.net_connections())


def test_by_default_it_listens_on_loopback_alone(site):
    (panel,) = site.agent.children("millside.frontend")
    listening = {c.laddr for c in panel.net_connections() if c.status == psutil.CONN_LISTEN}
    assert listening == {("127.0.0.1", site.web_port), ("127.0.0.1", site.opcua_port)}


@pytest.mark.parametrize("password", ["anything", ""])
async def test_admin_with_any_password_is_nobody(site, password):
    with pytest.raises(uaerrors.BadUserAccessDenied):
        await client_for(site.opcua_url, "admin", password).connect()


@pytest.mark.parametrize("user", [None, "engineer"])
async def test_nobody_writes_an_answer_or_changes_the_address_space(site, user):
    async with client_for(site.opcua_url, user) as client:
        for name, value in (("Answer.Setpoint", 500.0), ("Answer.Valid", True)):
            with pytest.raises(uaerrors.BadNotWritable):
                await node(client, name).write_value(value)
        with pytest.raises(uaerrors.BadServiceUnsupported):
            await client.nodes.objects.add_folder(2, "Mine")
        with pytest.raises(uaerrors.BadServiceUnsupported):
            await client.uaclient.register_server(
                ua.RegisteredServer(ServerUri="urn:other", ServerNames=[ua.LocalizedText()])
            )
    assert not site.switches()


async def test_a_session_cannot_be_taken_over_from_another_connection(site):
    async with client_for(site.opcua_url, "anna") as owner:
        other = await open_channel(client_for(site.opcua_url))
        other.uaclient.protocol.authentication_token = owner.uaclient.protocol.authentication_token
        with pytest.raises(uaerrors.BadSessionIdInvalid):
            await other.uaclient.activate_session(anonymous())
        other.disconnect_socket()


async def test_a_session_cannot_delete_the_subscription_of_another(site):
    async with client_for(site.opcua_url) as owner, client_for(site.opcua_url) as other:
        subscription = await owner.create_subscription(100, None)
        (status,) = await other.uaclient.delete_subscriptions([subscription.subscription_id])
        assert status.name == "BadSubscriptionIdInvalid"


async def test_subscriptions_are_bounded_in_pace_and_number(site):
    async with client_for(site.opcua_url) as client:
        for asked in (0, 1, -5, float("nan")):
            wanted = ua.CreateSubscriptionParameters(RequestedPublishingInterval=asked)
            made = await client.uaclient.create_subscription(wanted, lambda _: None)
            assert made.RevisedPublishingInterval == 100
        wanted = ua.ModifySubscriptionParameters(made.SubscriptionId, RequestedPublishingInterval=0.001)
        assert (await client.uaclient.update_subscription(wanted)).RevisedPublishingInterval == 100
        subscription = await client.create_subscription(
            1000, SimpleNamespace(datachange_notification=lambda *_: None)
        )
        await subscription.subscribe_data_change([node(client, "Status.Line")] * 300)
        with pytest.raises(uaerrors.BadTooManyOperations):
            await subscription.subscribe_data_change([node(client, "Status.Line")] * 300)
        with pytest.raises(uaerrors.BadTooManySubscriptions):
            for _ in range(10):
                await client.create_subscription(1000, None)


async def test_a_large_read_is_refused(site):
    async with client_for(site.opcua_url) as client:
        assert await read(client, *["Status.Line"] * 500) == ["cgl2"] * 500
        with pytest.raises(uaerrors.BadTooManyOperations):
            await read(client, *["Status.Line"] * 501)


async def test_a_large_message_ends_the_connection(site):
    client = client_for(site.opcua_url)
    await client.connect()
    assert await read(client, "x" * 200_000) == ["BadNodeIdUnknown"]
    with pytest.raises((ConnectionError, ua.UaError)):
        await read(client, "x" * 300_000)
    await client.disconnect()


def test_a_header_that_promises_a_gigabyte_ends_the_connection(site):
    with socket.create_connection(("127.0.0.1", site.opcua_port)) as peer:
        with suppress(ConnectionError):
            peer.sendall(b"HELF" + struct.pack("<I", 1 << 30) + bytes(200_000))
        assert closed(peer)


async def test_a_client_that_never_reads_its_answers_is_cut(site):
    site.plc.ask()
    client = await open_channel(client_for(site.opcua_url))
    await client.uaclient.create_session(ua.CreateSessionParameters(RequestedSessionTimeout=60_000))
    await client.uaclient.activate_session(anonymous())
    await eventually(lambda: read(client, "Status.Source"), ["formula"])
    client.uaclient.protocol.transport.pause_reading()
    reads = asyncio.gather(*(read(client, *["Answer.Json"] * 500) for _ in range(60)), return_exceptions=True)
    await eventually(lambda: asyncio.sleep(0.1, connections(site)), 0)
    client.disconnect_socket()
    await reads


async def test_a_password_under_the_broken_rsa_padding_is_refused(site):
    client = await open_channel(client_for(site.opcua_url))
    session = await client.uaclient.create_session(ua.CreateSessionParameters(RequestedSessionTimeout=60_000))
    secret = PASSWORD.encode() + session.ServerNonce
    key = Pki(load_line(site.agent.path)).own().x509.public_key()
    sealed = key.encrypt(struct.pack("<I", len(secret)) + secret, PKCS1v15())
    token = ua.UserNameIdentityToken("username", "anna", sealed, "http://www.w3.org/2001/04/xmlenc#rsa-1_5")
    with pytest.raises(uaerrors.BadIdentityTokenRejected):
        await client.uaclient.activate_session(ua.ActivateSessionParameters(UserIdentityToken=token))
    client.disconnect_socket()


async def test_connections_are_limited_and_their_places_come_free(site):
    with ExitStack() as held:
        for _ in range(MAX_CONNECTIONS + 1):
            last = held.enter_context(socket.create_connection(("127.0.0.1", site.opcua_port)))
        assert closed(last)
    wait_for(lambda: not connections(site))
    async with client_for(site.opcua_url) as client:
        assert await read(client, "Status.Line") == ["cgl2"]


async def test_an_unencrypted_session_is_refused_even_if_the_client_insists(locked, tmp_path):
    """The stock client declines by itself, so this skips its checks. It shows a trusted certificate too."""
    shown = identity(locked, tmp_path, trusted=True).certificate_path.read_bytes()
    client = await open_channel(client_for(locked.url))
    assert {e.SecurityMode for e in await client.get_endpoints()} == {ua.MessageSecurityMode.SignAndEncrypt}
    with pytest.raises(uaerrors.BadSecurityChecksFailed):
        await client.uaclient.create_session(ua.CreateSessionParameters(ClientCertificate=shown))
    with pytest.raises(uaerrors.BadSecurityChecksFailed):
        await client.uaclient.activate_session(anonymous())
    client.disconnect_socket()


async def test_a_channel_that_only_signs_is_cut(locked, tmp_path):
    client = await encrypted_client(
        locked, identity(locked, tmp_path, True), mode=ua.MessageSecurityMode.Sign
    )
    with pytest.raises(ConnectionError):
        await asyncio.wait_for(open_channel(client), 5)


async def test_a_certificate_that_was_not_accepted_is_refused(locked, tmp_path):
    with pytest.raises(uaerrors.BadSecurityChecksFailed):
        await (await encrypted_client(locked, identity(locked, tmp_path, trusted=False), "anna")).connect()


async def test_a_withdrawn_certificate_is_out_at_once(locked, tmp_path):
    client = await encrypted_client(locked, identity(locked, tmp_path, trusted=True))
    await client.connect()
    identity(locked, tmp_path, trusted=False)
    with pytest.raises(uaerrors.BadSecurityChecksFailed):
        await read(client, "Status.Line")
    await client.disconnect()


async def test_it_is_read_only_unless_the_line_file_says_otherwise(locked, tmp_path):
    async with await encrypted_client(locked, identity(locked, tmp_path, trusted=True), "anna") as client:
        waiting = ["failure", True, False, "BadWaitingForInitialData"]
        names = "Status.Health", "Alarms.Active.plc_down", "Answer.Valid", "Answer.Setpoint"
        await eventually(lambda: read(client, *names), waiting)
        with pytest.raises(uaerrors.BadNotWritable):
            await node(client, "Fallback.Request").write_value(True)
        with pytest.raises(uaerrors.BadMethodInvalid):
            await node(client, "Fallback").call_method(ua.NodeId("Fallback.Switch", 2), True, "why")
    assert not locked.agent.status()["fallback"]["on"]


def test_node_opcua_gets_in_once_its_certificate_is_accepted(locked, site, tmp_path):
    command = ["node", Path(__file__).with_name("opcua_client.js"), tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:

        def visit(url, policy="Basic256Sha256", **user):
            print(json.dumps({"url": url, "securityPolicy": policy, **user}), file=peer.stdin, flush=True)
            return json.loads(peer.stdout.readline())

        before = locked.pki.peers()
        assert "BadSecurityChecksFailed" in visit(locked.url)["error"]
        (newcomer,) = [certificate for certificate in locked.pki.peers() if certificate not in before]
        locked.pki.set_trust(newcomer, True)
        for policy in ("Basic256Sha256", "Aes128_Sha256_RsaOaep", "Aes256_Sha256_RsaPss"):
            assert visit(locked.url, policy, userName="anna", password=PASSWORD) == {
                "folders": ["Answer", "Status", "Fallback", "Alarms"],
                "unit": "°C",
                "health": "failure",
                "called": "BadMethodInvalid",
            }
        assert visit(site.opcua_url)["called"] == "BadUserAccessDenied"
        assert visit(site.opcua_url, userName="anna", password=PASSWORD)["called"] == "Good"
    assert site.switches()["fallback.opcua"].why == "from node"
