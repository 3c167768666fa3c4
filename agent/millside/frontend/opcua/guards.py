"""asyncua's server, with its doors shut. This reaches into its internals, which is why its version is pinned.

Left alone, it opens sessions on unencrypted channels that it does not offer, lets any name log in, hands a
session to whoever guesses its number, and buffers as much as a client sends.
"""

import asyncio
import sys
from functools import partial
from typing import Any

from asyncua import ua
from asyncua.common.connection import TransportLimits
from asyncua.common.utils import ServiceError
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.server.binary_server_asyncio import BinaryServer, OPCUAProtocol
from asyncua.server.server import Server
from asyncua.server.uaprocessor import UaProcessor
from asyncua.server.user_managers import UserManager
from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.status_codes import StatusCodes

from millside.plc.opcua.pki import Pki

MAX_CONNECTIONS = 20
MAX_CHUNK = 65535
MAX_MESSAGE = 256 * 1024
MAX_PENDING = 100
MAX_UNSENT = 1 << 20
PATROL_S = 10

ENCRYPTED = [
    ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt,
    ua.SecurityPolicyType.Aes128Sha256RsaOaep_SignAndEncrypt,
    ua.SecurityPolicyType.Aes256Sha256RsaPss_SignAndEncrypt,
]


def standard_id(name: str) -> ua.NodeId:
    return ua.NodeId(getattr(ObjectIds, name))


def _requests(names: str) -> set[ua.NodeId]:
    return {standard_id(f"{n}Request_Encoding_DefaultBinary") for n in names.split()}


DISCOVERY = _requests("GetEndpoints FindServers CloseSecureChannel")
CREATE_SESSION = _requests("CreateSession")
SERVICES = _requests(
    "CreateSession ActivateSession CloseSession Read Write Call Browse BrowseNext "
    "RegisterNodes UnregisterNodes TranslateBrowsePathsToNodeIds Publish Republish "
    "CreateSubscription ModifySubscription DeleteSubscriptions SetPublishingMode "
    "CreateMonitoredItems ModifyMonitoredItems DeleteMonitoredItems SetMonitoringMode"
)


class GuardedServer(Server):
    """Used like asyncua's own. If `encrypted`, only clients that `pki` trusts get past discovery."""

    def __init__(self, url: str, pki: Pki, *, encrypted: bool) -> None:
        super().__init__(user_manager=_NoNames())
        self.pki = pki
        self.encrypted = encrypted
        self.set_endpoint(url)
        self.set_security_policy(ENCRYPTED if encrypted else [ua.SecurityPolicyType.NoSecurity, *ENCRYPTED])
        self.set_identity_tokens([ua.AnonymousIdentityToken])
        self.application_type = ua.ApplicationType.Server
        self.limits = TransportLimits(MAX_CHUNK, MAX_CHUNK, MAX_MESSAGE // 8192, MAX_MESSAGE)
        self.iserver.max_connections = MAX_CONNECTIONS
        self.iserver.max_pending_messages_per_connection = MAX_PENDING
        self.iserver.max_session_timeout_ms = 60_000  # a client that lost its power frees its place
        # Session tokens are counted up from 1000, so no session may move to another connection.
        self.iserver.lookup_external_session = lambda auth_token: None  # type: ignore[method-assign]

    async def init(self, shelf_file: Any = None) -> None:
        await super().init()
        builders = [name for name in sys.modules if name.startswith("asyncua.server.standard_address_space")]
        for name in builders:
            del sys.modules[name]  # 10 MB of code that has run its one time
        vars(sys.modules["asyncua.server"]).pop("standard_address_space", None)
        await self.set_application_uri(self.pki.application_uri())
        await self.load_certificate(self.pki.certificate_path)
        await self.load_private_key(self.pki.key_path)

    async def start(self) -> None:
        await self._setup_server_nodes()
        host, port = self.endpoint.hostname or "", self.endpoint.port or 0
        self.bserver = BinaryServer(self.iserver, host, port, self.limits)
        self.bserver._make_protocol = partial(_Connection, self, self.bserver)  # type: ignore[method-assign]
        await self.bserver.start()
        await self.iserver.start()


class _NoNames(UserManager):
    def get_user(self, *_: Any, **__: Any) -> User:
        return User(UserRole.User)


class _Connection(OPCUAProtocol):
    processor: "_Processor"
    transport: asyncio.Transport

    def __init__(self, server: GuardedServer, port: BinaryServer) -> None:
        super().__init__(server.iserver, server._policies, port.clients, port.closing_tasks, server.limits)
        self.server = server

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if self.transport:
            self.transport.set_write_buffer_limits(MAX_UNSENT)
            self.processor = _Processor(self.server, self.transport)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if len(self._buffer) > MAX_CHUNK:  # asyncua would wait for all that the header promises, up to 4 GB
            self.transport.abort()

    def pause_writing(self) -> None:
        self.transport.abort()

    async def _process_one_msg(self, header: Any, buf: Any) -> bool:
        await asyncio.sleep(0)  # other clients get their turn
        try:
            return await super()._process_one_msg(header, buf)
        except Exception:
            self.transport.abort()  # asyncua would carry on, with a channel that is half set up
            return False

    async def _activation_watchdog(self) -> None:
        """Ends a connection whose session never began, or has lapsed."""
        await asyncio.sleep(PATROL_S)
        while self.processor.session and self.processor.session.is_activated():
            await asyncio.sleep(PATROL_S)
        self.transport.abort()


class _Processor(UaProcessor):
    def __init__(self, server: GuardedServer, transport: asyncio.Transport) -> None:
        super().__init__(server.iserver, transport, server.limits)
        self.server = server
        self.set_policies(server._policies)  # type: ignore[no-untyped-call]

    def _admitted(self) -> bool:
        """It goes by the channel's certificate, whose key the client has proved to hold."""
        if not self.server.encrypted:
            return True
        channel = self._connection.security_policy
        if channel.Mode != ua.MessageSecurityMode.SignAndEncrypt or not channel.peer_certificate:
            return False
        return self.server.pki.admits("clients", channel.peer_certificate)

    async def _process_message(self, typeid: ua.NodeId, requesthdr: Any, seqhdr: Any, body: Any) -> Any:
        if typeid not in DISCOVERY:
            if typeid not in SERVICES:
                raise ServiceError(StatusCodes.BadServiceUnsupported)
            if not self._admitted():  # at every request, so that a withdrawn certificate is out at once
                raise ServiceError(StatusCodes.BadSecurityChecksFailed)
            if typeid in CREATE_SESSION and self.session:
                await self.session.close_session()  # asyncua keeps one, and would leak the old
        return await super()._process_message(typeid, requesthdr, seqhdr, body)  # type: ignore[no-untyped-call]

    async def _session_watchdog_loop(self) -> None:
        """The session times itself out, and the connection follows."""
