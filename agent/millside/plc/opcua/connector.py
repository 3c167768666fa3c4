"""Opens sessions with the PLC: secured, logged in, and one at a time.

asyncua's own reconnection is not used. It keeps old namespace indexes, and then writes to the wrong node.
"""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from asyncua import ua
from asyncua.client.client import _first_cert_from_chain
from asyncua.crypto import security_policies as policies

from millside.core.faults import Fault
from millside.core.line import Line
from millside.errors import MillsideError
from millside.plc.driver import CALL_S, LinkError
from millside.plc.opcua.certificates import read_certificate
from millside.plc.opcua.client import SLOWEST_RSA_S, PlcClient, as_link_errors
from millside.plc.opcua.driver import OpcUaDriver
from millside.plc.opcua.pki import Pki
from millside.plc.opcua.session import PlcSession
from millside.plc.opcua.settings import opcua_keys
from millside.system.files import read_secret

LEAST_PATIENCE_S = 4.0
SESSION_S = 10.0  # a PLC has few slots, and an abandoned session holds one for this long
VISITORS_CALL_S = 30.0  # nobody waits for a setpoint there
VISITORS_MOST_READ = 200  # a slow PLC is done with so many in half a second, and can then serve the agent
ENCRYPTED = ua.MessageSecurityMode.SignAndEncrypt
POLICIES = (  # best first
    policies.SecurityPolicyAes256Sha256RsaPss,
    policies.SecurityPolicyBasic256Sha256,
    policies.SecurityPolicyAes128Sha256RsaOaep,
)


class Connector:
    """It remembers from one session to the next how slow the PLC is, and which session was cut off."""

    def __init__(self, line: Line, visiting: bool = False) -> None:
        self.plc = opcua_keys(line.plc)
        self.pki = Pki(line)
        self.call_s = VISITORS_CALL_S if visiting else CALL_S
        self.most_read = VISITORS_MOST_READ if visiting else None
        self.patience_s = SLOWEST_RSA_S  # until the PLC has shown that it needs less
        self.client = self._new_client()  # the latest
        self.abandoned: PlcClient | None = None
        self.token = ua.NodeId()  # the abandoned session's
        self.stalled = False  # the last session ended in a call with no reply

    @asynccontextmanager
    async def session(self) -> AsyncIterator[OpcUaDriver]:
        stalled_before, self.stalled = self.stalled, False
        with as_link_errors():
            try:
                session = await self._open()
                try:
                    await session.read_capabilities(self.most_read)
                    yield OpcUaDriver(session)
                except TimeoutError as error:
                    self.stalled = True
                    if stalled_before:  # a cable that is out would have failed the try between the two
                        raise LinkError(f"no reply within {self.call_s:g} s", Fault.PLC_SLOW) from error
                    raise
            except BaseException as error:
                if isinstance(error, OSError) or isinstance(error.__cause__, OSError):
                    self.client.disconnect_socket()  # do not wait for a farewell from a silent PLC
                raise
            finally:
                await self._close()

    async def _open(self) -> PlcSession:
        try:
            await self._close_abandoned()
            client = await self.secured_client()
            password = self._password()
            began = time.monotonic()
            await self._open_channel(client)
            # The session must outlast a login or a renewal, which take the PLC as long again.
            client.session_timeout = round(1000 * max(SESSION_S, 2 * (time.monotonic() - began)))
            await client.create_session()
            await client.activate_session(self.plc.username, password)
        except TimeoutError as error:
            if not self.client.greeted:
                raise
            waited_s, self.patience_s = self.patience_s, SLOWEST_RSA_S
            raise LinkError(f"a step of connecting took over {waited_s:.0f} s", Fault.PLC_SLOW) from error
        # A cable that fails in the middle of the next try then holds it up no longer than need be.
        self.patience_s = min(max(3 * (time.monotonic() - began), LEAST_PATIENCE_S), SLOWEST_RSA_S)
        self.abandoned = client
        client.wait_at_most(self.call_s)
        client._start_renew_loop()
        return PlcSession(client, self.plc.namespace)

    def _password(self) -> str | None:
        try:
            return self.plc.username and read_secret(self.plc.password_file, "plc-password")
        except (MillsideError, OSError) as error:
            raise LinkError(f"the password cannot be read: {error}", Fault.PLC_LOGIN) from error

    async def _open_channel(self, client: PlcClient) -> None:
        began = time.monotonic()
        try:
            await client.connect_sessionless()
        except ConnectionError as error:
            waited_s = time.monotonic() - began
            if not client.greeted or self.plc.security == "none":
                raise
            if waited_s > LEAST_PATIENCE_S:
                raise LinkError(
                    f"it gave up on the channel after {waited_s:.0f} s", Fault.PLC_SLOW
                ) from error
            raise LinkError("it refused the secure channel", Fault.PLC_REFUSES_AGENT) from error
        if self.plc.security == "none":
            modes = [endpoint.SecurityMode for endpoint in await client.get_endpoints()]
            if ua.MessageSecurityMode.None_ not in modes:
                raise LinkError("the PLC offers no unencrypted endpoint", Fault.PLC_SECURITY)

    async def _close(self) -> None:
        client = self.client
        if client is self.abandoned:
            self.token = client.uaclient.session.authentication_token
        elif not client.has_channel:
            client.disconnect_socket()
            return
        client.wait_at_most(CALL_S)
        try:
            with suppress(OSError, ua.UaError):
                await client.close_session()
                if client.uaclient.has_transport:
                    self.abandoned = None
                    await client.close_secure_channel()
        finally:
            client.disconnect_socket()

    async def _close_abandoned(self) -> None:
        if self.abandoned is None:
            return
        old, client = self.abandoned, self._new_client()
        client.secure_with(old.security_policy)
        client._policy_ids, client._server_nonce = old._policy_ids, old._server_nonce
        await client.connect_socket()
        try:
            await client.send_hello()
            self.abandoned = None  # the PLC is there, so one try is enough
            with suppress(OSError, ua.UaError):
                await client.open_secure_channel()
                client.uaclient.session.restore_authentication_token(self.token)
                await client.activate_session(self.plc.username, self._password())
                await client.close_session()
        finally:
            client.disconnect_socket()

    def _new_client(self) -> PlcClient:
        self.client = PlcClient(self.plc, self.patience_s)
        return self.client

    async def secured_client(self) -> PlcClient:
        """Asks for the PLC's certificate, which is kept for the engineer unless it is trusted."""
        if self.plc.security == "none":
            return self._new_client()
        identity = self.pki.identity()
        with as_link_errors():
            endpoints = await self._new_client().connect_and_get_server_endpoints()
        offered = {
            endpoint.SecurityPolicyUri: endpoint.ServerCertificate
            for endpoint in endpoints
            if endpoint.SecurityMode == ENCRYPTED and endpoint.ServerCertificate
        }
        policy = next((policy for policy in POLICIES if policy.URI in offered), None)
        if policy is None:
            raise LinkError("it has no sign-and-encrypt endpoint with a current policy", Fault.PLC_SECURITY)
        as_sent = _first_cert_from_chain(offered[policy.URI])
        theirs = read_certificate(as_sent, "the PLC's")
        self.pki.check_plc(as_sent)
        client = self._new_client()
        client.application_uri = identity.uri
        ours, *issuers = identity.chain
        security = policy(theirs, ours, identity.key, ENCRYPTED, host_cert_chain=issuers)
        security.peer_certificate = as_sent  # signatures are over these bytes, BER or not
        client.secure_with(security)
        return client
