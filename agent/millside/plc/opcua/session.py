"""One OPC UA session with the PLC: secured, with its namespaces resolved and its operation limits kept.

asyncua's own reconnection is not used. It keeps old namespace indexes, and then writes to the wrong node.
"""

import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from asyncua import Client, ua
from asyncua.client.client import _first_cert_from_chain
from asyncua.crypto import security_policies as policies

from millside.core.faults import Fault
from millside.core.line import Line
from millside.errors import MillsideError
from millside.plc import driver
from millside.plc.driver import LinkError
from millside.plc.layout import split_node
from millside.plc.pki import Pki
from millside.system.files import read_secret

TIMEOUT_S = 1.5  # short, so that a link that returns is found again within 5 s
HANDSHAKE_S = 4.0  # for each step after Hello, since RSA takes a small PLC seconds
SESSION_MS = 10_000  # a PLC has few slots, and an abandoned session holds one for this long
POLICIES = (  # best first
    policies.SecurityPolicyAes256Sha256RsaPss,
    policies.SecurityPolicyBasic256Sha256,
    policies.SecurityPolicyAes128Sha256RsaOaep,
)
NAMESPACES = ua.NodeId(ua.Int32(ua.ObjectIds.Server_NamespaceArray))
LIMITS = ("MaxNodesPerRead", "MaxNodesPerWrite", "MaxMonitoredItemsPerCall")
LINK_ERRORS = (MillsideError, OSError, ua.UaError)

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def describe(error: BaseException) -> str:
    if isinstance(error, ua.UaStatusCodeError):
        name = ua.StatusCode(error.code).name
        refused = name.startswith(("BadSecurityChecks", "BadCertificate"))
        return name + (": does the PLC trust the agent's certificate?" if refused else "")
    return driver.describe(error)


class Session:
    def __init__(self, client: Client, default_namespace: str | None) -> None:
        self.client = client
        self.default_namespace = default_namespace
        self.namespaces: list[str] = []
        self.limits = dict.fromkeys(LIMITS, 1)

    async def learn(self) -> None:
        names = (f"Server_ServerCapabilities_OperationLimits_{limit}" for limit in LIMITS)
        namespaces, *limits = await self.read(
            [NAMESPACES, *(ua.NodeId(getattr(ua.ObjectIds, n)) for n in names)]
        )
        self.namespaces = namespaces.to_python() or []
        self.limits = {name: limit.to_python() or 1000 for name, limit in zip(LIMITS, limits, strict=True)}

    def resolve(self, text: str) -> ua.NodeId:
        space, identifier = split_node(text, self.default_namespace)
        if isinstance(space, str):
            if space not in self.namespaces:
                raise LinkError(f"the PLC has no namespace {space}; it has {', '.join(self.namespaces)}")
            space = self.namespaces.index(space)
        return ua.NodeId.from_string(f"ns={space};{identifier}")

    async def read(
        self, nodes: Sequence[ua.NodeId], attribute: ua.AttributeIds = ua.AttributeIds.Value
    ) -> list[ua.DataValue]:
        def call(part: Sequence[ua.NodeId]) -> Awaitable[list[ua.DataValue]]:
            items = [ua.ReadValueId(NodeId=node, AttributeId=ua.IntegerId(attribute)) for node in part]
            neither = ua.TimestampsToReturn.Neither  # they mark the last change, not freshness
            return self.client.uaclient.read(ua.ReadParameters(TimestampsToReturn=neither, NodesToRead=items))

        return await self.in_parts(call, nodes, "MaxNodesPerRead")

    async def write(self, values: Sequence[tuple[ua.NodeId, ua.Variant]]) -> None:
        """Bare values, since an S7-1500 refuses a status or a timestamp. Stops at a part that fails."""

        async def call(part: Sequence[tuple[ua.NodeId, ua.Variant]]) -> list[ua.StatusCode]:
            bare = [ua.DataValue(variant, StatusCode=None) for _, variant in part]
            results = await self.client.uaclient.write_attributes([node for node, _ in part], bare)
            if failed := [
                f"{n.to_string()}: {r.name}"
                for (n, _), r in zip(part, results, strict=False)
                if not r.is_good()
            ]:
                raise LinkError(", ".join(failed), Fault.PLC_WRITE)
            return results

        await self.in_parts(call, values, "MaxNodesPerWrite")

    async def units(self, nodes: Sequence[ua.NodeId]) -> list[str | None]:
        """Each node's engineering unit, where the PLC states one."""

        async def unit(node: ua.NodeId) -> str | None:
            try:
                stated = await self.client.get_node(node).get_child("0:EngineeringUnits")
                return str((await stated.read_value()).DisplayName.Text or "") or None
            except (ua.UaStatusCodeError, AttributeError):
                return None

        return [await unit(node) for node in nodes]

    async def subscribe(
        self,
        nodes: Sequence[ua.NodeId],
        interval_ms: float,
        notify: Callable[[ua.NodeId, ua.DataValue], None],
    ) -> tuple[int, float, float]:
        """Returns the subscription's id, and the publishing and sampling intervals that the PLC granted."""

        def deliver(result: ua.PublishResult) -> None:
            for data in result.NotificationMessage.NotificationData or ():
                for item in getattr(data, "MonitoredItems", None) or ():
                    notify(nodes[item.ClientHandle], item.Value)

        keep_alive = max(1, round(2000 / interval_ms))
        wanted = ua.CreateSubscriptionParameters(interval_ms, 5 * keep_alive + 5, keep_alive, 0, True)
        granted = await self.client.uaclient.create_subscription(wanted, deliver)

        def call(part: Sequence[ua.MonitoredItemCreateRequest]) -> Awaitable[list[Any]]:
            neither = ua.TimestampsToReturn.Neither
            parameters = ua.CreateMonitoredItemsParameters(granted.SubscriptionId, neither, list(part))
            return self.client.uaclient.create_monitored_items(parameters)

        items = [
            ua.MonitoredItemCreateRequest(
                ua.ReadValueId(NodeId=node, AttributeId=ua.IntegerId(ua.AttributeIds.Value)),
                ua.MonitoringMode.Reporting,
                ua.MonitoringParameters(handle, interval_ms, QueueSize=1, DiscardOldest=True),
            )
            for handle, node in enumerate(nodes)
        ]
        try:
            results = await self.in_parts(call, items, "MaxMonitoredItemsPerCall")
            results[0].StatusCode.check()
        except ua.UaStatusCodeError:  # or each try would use up another of the PLC's subscriptions
            await self.client.uaclient.delete_subscriptions([granted.SubscriptionId])
            raise
        return granted.SubscriptionId, granted.RevisedPublishingInterval, results[0].RevisedSamplingInterval

    async def in_parts(
        self, call: Callable[[Sequence[Item]], Awaitable[list[Answer]]], items: Sequence[Item], limit: str
    ) -> list[Answer]:
        answers: list[Answer] = []
        while len(answers) < len(items):
            part = items[len(answers) : len(answers) + self.limits[limit]]
            try:
                answered = await call(part)
            except ua.uaerrors.BadTooManyOperations:  # a limit that the PLC has and does not state
                if len(part) == 1:
                    raise
                self.limits[limit] = len(part) // 2
                continue
            if len(answered or ()) != len(part):
                raise LinkError("the PLC answered for another number of tags than it was asked for")
            answers += answered
        return answers


class _Client(Client):
    async def send_hello(self) -> None:
        await super().send_hello()
        self.wait_at_most(HANDSHAKE_S)

    def wait_at_most(self, seconds: float) -> None:
        if self.uaclient.protocol:
            self.uaclient.protocol.timeout = seconds


class Connector:
    """Opens sessions one after another, and frees the slot of one that was cut off."""

    def __init__(self, line: Line) -> None:
        self.plc = line.plc
        self.pki = Pki(line)
        self.abandoned: Client | None = None
        self.token = ua.NodeId()  # the abandoned session's

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        await self._close_abandoned()
        client = await self.secured_client()
        try:
            await client.connect_sessionless()
            await client.create_session()
            self.abandoned = client
            await self._activate(client)
            client.wait_at_most(TIMEOUT_S)
            client._start_renew_loop()
            session = Session(client, self.plc.namespace)
            await session.learn()
            yield session
        except (TimeoutError, ConnectionError):
            client.disconnect_socket()  # do not wait for a farewell from a PLC that has gone silent
            raise
        finally:
            await self._close(client)

    async def _activate(self, client: Client) -> None:
        password = self.plc.username and read_secret(self.plc.password_file, "plc-password")
        await client.activate_session(self.plc.username, password)

    async def _close(self, client: Client) -> None:
        token = client.uaclient.session.authentication_token
        try:
            with suppress(*LINK_ERRORS):
                await client.close_session()
                if client.uaclient.has_transport:
                    self.abandoned = None
                    await client.close_secure_channel()
        finally:
            client.disconnect_socket()
            self.token = token

    async def _close_abandoned(self) -> None:
        if self.abandoned is None:
            return
        old, client = self.abandoned, self._client()
        client.uaclient.set_security(old.security_policy)
        client.security_policy, client._policy_ids = old.security_policy, old._policy_ids
        client._server_nonce = old._server_nonce
        await client.connect_socket()
        try:
            await client.send_hello()
            self.abandoned = None  # the PLC is there, so one try is enough
            with suppress(*LINK_ERRORS):
                await client.open_secure_channel()
                client.uaclient.session.restore_authentication_token(self.token)
                await self._activate(client)
                await client.close_session()
        finally:
            client.disconnect_socket()

    def _client(self) -> _Client:
        client = _Client(self.plc.url, timeout=TIMEOUT_S)
        client.name = client.description = "Millside"
        client.application_uri = client.product_uri = "urn:millside"
        client.session_timeout = SESSION_MS
        return client

    async def secured_client(self) -> _Client:
        client = self._client()
        if self.plc.security == "none":
            return client
        client.application_uri = self.pki.application_uri()
        offered = {
            endpoint.SecurityPolicyUri: endpoint.ServerCertificate
            for endpoint in await self._client().connect_and_get_server_endpoints()
            if endpoint.SecurityMode == ua.MessageSecurityMode.SignAndEncrypt and endpoint.ServerCertificate
        }
        policy = next((policy for policy in POLICIES if policy.URI in offered), None)
        if policy is None:
            raise LinkError("the PLC offers no sign-and-encrypt endpoint with a current policy")
        der = _first_cert_from_chain(offered[policy.URI])
        if not self.pki.admits("plc", der):
            raise LinkError(f"fingerprint {hashlib.sha256(der).hexdigest()}", Fault.PLC_UNTRUSTED)
        await client.set_security(
            policy, self.pki.certificate_path, self.pki.key_path, server_certificate=der
        )
        return client
