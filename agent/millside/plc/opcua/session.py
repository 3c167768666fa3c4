"""One OPC UA session with the PLC, with its namespaces resolved and its operation limits kept."""

import math
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC
from functools import partial
from typing import Any, TypeVar

from asyncua import Client, ua

from millside.core.faults import Fault
from millside.plc.driver import LinkError
from millside.plc.opcua.node_ids import identifier_text, node_id
from millside.plc.opcua.settings import split_node
from millside.system import clock

NAMESPACES = ua.NodeId(ua.Int32(ua.ObjectIds.Server_NamespaceArray))
LIMITS = ("MaxNodesPerRead", "MaxNodesPerWrite", "MaxMonitoredItemsPerCall")

Item = TypeVar("Item")
Answer = TypeVar("Answer")
Attribute = tuple[ua.NodeId, ua.AttributeIds]
NodeValue = tuple[ua.NodeId, ua.Variant]


class PlcSession:
    def __init__(self, client: Client, default_namespace: str | None) -> None:
        self.client = client
        self.default_namespace = default_namespace
        self.namespaces: list[str] = []
        self.limits = dict.fromkeys(LIMITS, 1)
        self.stamped = False  # whether the PLC has shown that it wants a timestamp with each write

    async def read_capabilities(self, most_read: int | None = None) -> None:
        names = (f"Server_ServerCapabilities_OperationLimits_{limit}" for limit in LIMITS)
        namespaces, *limits = await self.read(
            [NAMESPACES, *(ua.NodeId(getattr(ua.ObjectIds, n)) for n in names)]
        )
        self.namespaces = namespaces.to_python() or []
        self.limits = {name: limit.to_python() or 1000 for name, limit in zip(LIMITS, limits, strict=True)}
        if most_read:
            self.limits["MaxNodesPerRead"] = min(self.limits["MaxNodesPerRead"], most_read)

    def resolve(self, text: str) -> ua.NodeId:
        space, identifier = split_node(text, self.default_namespace)
        if isinstance(space, str):
            if space not in self.namespaces:
                known = ", ".join(self.namespaces)
                raise LinkError(f"the PLC has no namespace {space}; it has {known}", Fault.PLC_MAPPING)
            space = self.namespaces.index(space)
        return node_id(space, identifier)

    def spelled(self, node: ua.NodeId) -> str:
        """By the namespace's URI, never by its index, which can change when the PLC restarts."""
        identifier = identifier_text(node)
        if node.NamespaceIndex >= len(self.namespaces):
            return f"ns={node.NamespaceIndex};{identifier}"
        uri = self.namespaces[node.NamespaceIndex]
        return identifier if uri == self.default_namespace else f"nsu={uri};{identifier}"

    async def read(
        self, nodes: Sequence[ua.NodeId], attribute: ua.AttributeIds = ua.AttributeIds.Value
    ) -> list[ua.DataValue]:
        return await self.read_each([(node, attribute) for node in nodes])

    async def read_each(self, wanted: Sequence[Attribute]) -> list[ua.DataValue]:
        def call(part: Sequence[Attribute]) -> Awaitable[list[ua.DataValue]]:
            items = [ua.ReadValueId(NodeId=node, AttributeId=ua.IntegerId(which)) for node, which in part]
            neither = ua.TimestampsToReturn.Neither  # they mark the last change, not freshness
            return self.client.uaclient.read(ua.ReadParameters(TimestampsToReturn=neither, NodesToRead=items))

        return await self.in_parts(call, wanted, "MaxNodesPerRead")

    async def write(self, values: Sequence[NodeValue], deadline: float = math.inf) -> None:
        """Stops at a part that fails, and leaves out those after the deadline."""
        await self.in_parts(partial(self._write_part, deadline), values, "MaxNodesPerWrite")

    async def _write_part(self, deadline: float, part: Sequence[NodeValue]) -> list[ua.StatusCode]:
        """Bare values first: an S7-1500 refuses a write with a timestamp, and some servers one without."""
        if clock.steady() >= deadline:
            return [ua.StatusCode()] * len(part)
        stamped = self.stamped
        results = await self._send(part, stamped)
        if any(result.value == ua.StatusCodes.BadWriteNotSupported for result in results):
            self.stamped = not stamped
            results = await self._send(part, not stamped)
        outcomes = zip(part, results, strict=False)
        if failed := [f"{self.spelled(node)}: {r.name}" for (node, _), r in outcomes if not r.is_good()]:
            raise LinkError(", ".join(failed), Fault.PLC_WRITE)
        return results

    async def _send(self, part: Sequence[NodeValue], stamped: bool) -> list[ua.StatusCode]:
        now = ua.DateTime.now(UTC) if stamped else None
        values = [ua.DataValue(variant, StatusCode=None, SourceTimestamp=now) for _, variant in part]
        return await self.client.uaclient.write_attributes([node for node, _ in part], values) or []

    async def unit(self, node: ua.NodeId) -> str | None:
        """The node's engineering unit, if the PLC states one."""
        try:
            stated = await self.client.get_node(node).get_child("0:EngineeringUnits")
            return str((await stated.read_value()).DisplayName.Text or "") or None
        except (ua.UaStatusCodeError, AttributeError):
            return None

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
