"""The simulated PLC's OPC UA server: one variable for each tag of a line file, reached by the file's keys."""

import asyncio
import ctypes
import math
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

from asyncua import Server, ua
from asyncua.common.callback import CallbackType, ServerItemCallback

from millside.core.line import Line
from millside.errors import MillsideError
from millside.plc.layout import OPC_UA_TYPES, Kind, PlcTag, plc_tags
from millside.plc.opcua.node_ids import MEMBER, node_id
from millside.plc.opcua.settings import split_node
from millside.plc.values import INTEGERS
from millside.text import category_text, number_in
from millside_sim.plants.plant import Value
from millside_sim.plc.opcua.access import open_server

ZEROS: dict[Kind, Any] = {"BOOL": False, "INT": 0, "DINT": 0, "REAL": 0.0, "STRING": ""}
SUBSCRIBED = "subscribed"


class TagServer:
    def __init__(self, server: Server, tags: list[PlcTag]) -> None:
        self.server = server
        self.tags = tags
        self.places: dict[str, list[tuple[PlcTag, ua.NodeId]]] = {}  # by key: one, or one a stand
        self.stirred = asyncio.Event()
        self.awaited: list[ua.NodeId | str] = []  # what a client has yet to do, in order: reads, mostly

    def get(self, key: str) -> list[Any]:
        """Every number or text that is held for a key. Empty if it is not mapped."""
        held = [self.server.read_attribute_value(node).to_python() for _, node in self.places.get(key, ())]
        return [item for value in held for item in (value if isinstance(value, list) else [value])]

    def kind(self, key: str) -> Kind | None:
        return self.places[key][0][0].kind if key in self.places else None

    async def set(self, values: Mapping[str, Value | list[float]]) -> None:
        """Writes in the order given, and passes over keys that are not mapped.

        A value that its type cannot hold, such as a missing one in a DINT, gives the tag a bad status.
        """
        writes: dict[ua.NodeId, tuple[PlcTag, list[Any]]] = {}
        for key, value in values.items():
            items = iter(value if isinstance(value, list) else [value])
            for tag, node in self.places.get(key, ()):
                cells = writes.setdefault(node, (tag, [0] * (tag.length or 1)))[1]
                element = tag.keys[key]
                for index in range(len(cells)) if element is None else [element]:
                    cells[index] = next(items, 0)
        for node, (tag, cells) in writes.items():
            await self.server.write_attribute_value(node, _data(tag, cells))

    def expect_reads(self, *keys: str) -> None:
        self.awaited = [self.places[key][0][1] for key in keys if key in self.places]

    async def until(self, condition: Callable[[], object], timeout_s: float | None) -> None:
        """The condition is tried again whenever a client reads or writes."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not condition():
                    self.stirred.clear()
                    await self.stirred.wait()

    async def build(self) -> None:
        namespaces = await self._namespaces()
        folder = await self.server.nodes.objects.add_folder(ua.NodeId.from_string("ns=1;s=[PLC]"), "1:PLC")
        for tag in self.tags:
            namespace, identifier = split_node(tag.node)
            index = namespace if isinstance(namespace, int) else namespaces.index(namespace)
            if MEMBER in identifier:
                raise MillsideError(
                    f"the simulated PLC has no structures: rehearse with a copy of the line file "
                    f"that has a plain node id for {identifier}"
                )
            try:
                node = node_id(index, identifier)
                zero = _data(tag, [ZEROS[tag.kind]] * (tag.length or 1)).Value
                variable = await folder.add_variable(node, ua.QualifiedName(tag.name, index), zero)
            except (ua.UaError, ValueError) as error:
                raise MillsideError(f"a server cannot have the node {tag.node}: {error}") from None
            await variable.set_writable(tag.direction == "write" or "fallback" in tag.keys)
            if tag.unit:
                unit = ua.EUInformation(DisplayName=ua.LocalizedText(tag.unit))
                own_id = ua.NodeId(ua.String(f"[unit of {tag.node}]"), ua.Int16(1))
                await variable.add_property(own_id, "0:EngineeringUnits", unit)
            for key in tag.keys:
                self.places.setdefault(key, []).append((tag, node))
        # The agent does not answer the trigger value that it reads just after subscribing, twice at most.
        trigger = self.places["trigger"][0][1]
        self.awaited = [SUBSCRIBED, trigger, trigger]
        for event in (CallbackType.ItemSubscriptionCreated, CallbackType.PostRead, CallbackType.PostWrite):
            self.server.subscribe_server_callback(event, self._note)

    async def _namespaces(self) -> list[str]:
        """The indexes that ns= ids name come first, so that no URI takes one of them."""
        names = await self.server.get_namespace_array()
        used = [split_node(tag.node)[0] for tag in self.tags]
        highest = max((namespace for namespace in used if isinstance(namespace, int)), default=0)
        if highest > 30_000:
            raise MillsideError(f"ns={highest} is not the index of a namespace that a PLC could have")
        names += [f"urn:millside:ns{index}" for index in range(len(names), highest + 1)]
        names = list(dict.fromkeys(names + [namespace for namespace in used if isinstance(namespace, str)]))
        await self.server.nodes.namespace_array.write_value(names)
        return names

    def _note(self, event: ServerItemCallback, _dispatcher: object) -> None:
        request = event.request_params
        done: list[ua.NodeId | str] = [item.NodeId for item in getattr(request, "NodesToRead", ())]
        if isinstance(request, ua.CreateMonitoredItemsParameters):
            done.append(SUBSCRIBED)
        if event.is_external and self.awaited and self.awaited[0] in done:
            del self.awaited[0]
        self.stirred.set()


@asynccontextmanager
async def serve_tags(line: Line, text: Collection[str] = ()) -> AsyncIterator[TagServer]:
    tags = TagServer(await open_server(line), plc_tags(line, text))
    await tags.build()
    try:
        await tags.server.start()
    except OSError as error:
        raise MillsideError(f"cannot listen at {line.plc.url}: {error.strerror}") from None
    try:
        yield tags
    finally:
        await tags.server.stop()


def real(value: float) -> float:
    """As a REAL holds it."""
    return ctypes.c_float(value).value


def _data(tag: PlcTag, cells: list[Value]) -> ua.DataValue:
    kind = ua.VariantType[OPC_UA_TYPES[tag.kind]]
    held = [_held(cell, kind) for cell in cells]
    status = ua.StatusCode(ua.UInt32(ua.StatusCodes.BadSensorFailure if None in held else 0))
    held = [ZEROS[tag.kind] if value is None else value for value in held]
    return ua.DataValue(ua.Variant(held if tag.length else held[0], kind), status)


def _held(value: Value, kind: ua.VariantType) -> Value | None:
    if kind == ua.VariantType.String:
        return "" if value != value else category_text(value)
    if isinstance(value, str):
        number = number_in(value)  # a code
        return None if number is None else _held(number, kind)
    if kind == ua.VariantType.Float:
        return real(value)
    if not math.isfinite(value):
        return None
    if kind == ua.VariantType.Boolean:
        return bool(value)
    return round(value) if round(value) in INTEGERS[kind.name] else None
