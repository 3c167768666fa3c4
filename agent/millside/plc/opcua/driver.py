"""The handshake's driver, on an OPC UA session. It turns asyncua's values and types into the handshake's."""

import math
from collections.abc import Callable, Sequence
from functools import cache

from asyncua import ua

from millside.plc.driver import Driver, LinkError, Reading, TagType, Write
from millside.plc.opcua.client import as_link_errors
from millside.plc.opcua.node_ids import MEMBER
from millside.plc.opcua.session import NAMESPACES, PlcSession
from millside.plc.opcua.structures import Structures

BUILT_IN_TYPES = range(1, 16)


class OpcUaDriver(Driver):
    notifies = keeps_order = True

    def __init__(self, session: PlcSession) -> None:
        self.session = session
        self.structures = Structures(session)
        self.resolve = cache(lambda tag: session.resolve(tag.partition(MEMBER)[0]))
        self.sent: dict[str, ua.Variant | None] = {}  # each tag as it came when its type was read
        self.subscription: int | None = None

    def address(self, tag: str) -> tuple[ua.NodeId, str]:
        return self.resolve(tag), tag.partition(MEMBER)[2]

    def overlap(self, tag: str, other: str) -> bool:
        return self.address(tag) == self.address(other)

    async def read(self, tags: Sequence[str]) -> list[Reading]:
        whole = list(dict.fromkeys(tag.partition(MEMBER)[0] for tag in tags))
        nodes = [(node, ua.AttributeIds.Value) for node in (*map(self.resolve, whole), NAMESPACES)]
        with as_link_errors():
            await self._read_layouts(tags)
            # A new layout may have the old one's size and id, so its definition is read with each value.
            stated = self.structures.stated if any(MEMBER in tag for tag in tags) else {}
            data = await self.session.read_each([*nodes, *stated])
        if [each.to_python() for each in data[len(nodes) :]] != list(stated.values()):
            self.structures = Structures(self.session)
            return await self.read(tags)
        *values, namespaces = data[: len(nodes)]
        known = self.session.namespaces
        if (namespaces.to_python() or [])[: len(known)] != known:
            raise LinkError("the PLC's namespaces have moved")
        found = dict(zip(whole, values, strict=True))
        return [self._reading(tag, found[tag.partition(MEMBER)[0]]) for tag in tags]

    async def _read_layouts(self, tags: Sequence[str]) -> None:
        for node in {self.resolve(tag) for tag in tags if MEMBER in tag}:
            await self.structures.read_layout(node)

    def _reading(self, tag: str, data: ua.DataValue) -> Reading:
        whole = _reading_of(data)
        if MEMBER not in tag or not whole.good:
            return whole
        try:
            return _reading_of(self.structures.member(*self.address(tag), data))
        except ValueError as error:
            return Reading(None, False, str(error))

    async def write(self, writes: Sequence[Write], deadline: float = math.inf) -> None:
        values = [(self.resolve(write.tag), _variant(write, self.sent.get(write.tag))) for write in writes]
        with as_link_errors():
            await self.session.write(values, deadline)

    async def types(self, tags: Sequence[str]) -> list[TagType]:
        nodes = list(dict.fromkeys(map(self.resolve, tags)))
        attributes = (ua.AttributeIds.Value, ua.AttributeIds.DataType, ua.AttributeIds.UserAccessLevel)
        with as_link_errors():
            await self._read_layouts(tags)
            columns = [await self.session.read(nodes, attribute) for attribute in attributes]
        rows = dict(zip(nodes, zip(*columns, strict=True), strict=True))
        return [self._type(tag, *rows[self.resolve(tag)]) for tag in tags]

    def _type(self, tag: str, data: ua.DataValue, declared: ua.DataValue, access: ua.DataValue) -> TagType:
        self.sent[tag] = data.Value
        if MEMBER not in tag:
            return _tag_type(data, declared, access)
        if not (value := self._reading(tag, data)).good:
            return TagType("", missing=value.why)
        return _member_type(self.structures.member(*self.address(tag), data))

    async def units(self, tags: Sequence[str]) -> list[str | None]:
        with as_link_errors():
            return [None if MEMBER in tag else await self.session.unit(self.resolve(tag)) for tag in tags]

    async def subscribe(
        self, tags: Sequence[str], interval_ms: float, notify: Callable[[str, Reading], None]
    ) -> float | None:
        by_node: dict[ua.NodeId, list[str]] = {}
        for tag in dict.fromkeys(tags):
            by_node.setdefault(self.resolve(tag), []).append(tag)

        def deliver(node: ua.NodeId, data: ua.DataValue) -> None:
            for tag in by_node[node]:
                notify(tag, self._reading(tag, data))

        try:
            await self._read_layouts(tags)
            if self.subscription is not None:
                old, self.subscription = self.subscription, None
                await self.session.client.uaclient.delete_subscriptions([old])
            self.subscription, *granted = await self.session.subscribe(list(by_node), interval_ms, deliver)
        except ua.UaStatusCodeError:  # polling will do; a dead session shows at the next read
            return None
        return max(granted)


def _reading_of(data: ua.DataValue) -> Reading:
    value = data.to_python()
    if isinstance(value, list) and data.Value:
        value = ua.flatten(value) or []  # a matrix, row after row
        if data.Value.VariantType == ua.VariantType.Byte:
            value = bytes(value)
    if data.StatusCode is None or data.StatusCode.value == 0:
        return Reading(value)
    good = data.StatusCode.value >> 30 == 0  # by severity, since Good has many flavours
    return Reading(value, good, data.StatusCode.name)


def _tag_type(data: ua.DataValue, declared: ua.DataValue, access: ua.DataValue) -> TagType:
    """From a node's Value, DataType and UserAccessLevel."""
    value, type_id = _reading_of(data).value, declared.to_python()
    if type_id is None:
        return TagType("", missing=_reading_of(declared).why)
    kind = data.Value.VariantType if data.Value else ua.VariantType.Null
    if type_id.NamespaceIndex == 0 and type_id.Identifier in BUILT_IN_TYPES:
        kind = ua.VariantType(type_id.Identifier)
    elif kind == ua.VariantType.Null and type_id.NamespaceIndex:
        kind = ua.VariantType.ExtensionObject  # a type of the PLC's own, with no value to tell more
    writable = (access.to_python() or 0) & ua.AccessLevel.CurrentWrite.mask
    is_array = isinstance(value, list) or (isinstance(value, bytes) and kind == ua.VariantType.Byte)
    return TagType(kind.name, len(value) if is_array else None, bool(writable))


def _member_type(data: ua.DataValue) -> TagType:
    """A member is never written: writing its whole structure back could undo a change by the PLC."""
    assert data.Value
    length = len(data.Value.Value) if data.Value.is_array else None
    return TagType(data.Value.VariantType.name, length, writable=False)


def _variant(write: Write, sent: ua.Variant | None) -> ua.Variant:
    """In the form that the PLC itself `sent`: a Byte array may be a ByteString, and an array a matrix."""
    value, kind = write.value, ua.VariantType[write.type.name]
    if kind == ua.VariantType.Byte and isinstance(value, bytes):
        if sent and sent.VariantType == ua.VariantType.ByteString:
            return ua.Variant(value, sent.VariantType)
        value = list(value)
    return ua.Variant(value, kind, sent.Dimensions if sent and isinstance(value, list) else None)
