"""The simulated PLC's OPC UA server: one variable for each tag of a line file."""

from typing import Any

from asyncua import ua
from asyncua.common.callback import CallbackType, ServerItemCallback

from millside.errors import MillsideError
from millside.plc.driver import TagType
from millside.plc.layout import OPC_UA_TYPES, PlcTag
from millside.plc.opcua.node_ids import MEMBER, node_id
from millside.plc.opcua.settings import split_node
from millside_sim.plc.opcua.access import open_server
from millside_sim.plc.tags import TagServer

ZEROS = {"BOOL": False, "INT": 0, "DINT": 0, "REAL": 0.0, "STRING": ""}
SUBSCRIBED = "subscribed"


class OpcUaServer(TagServer):
    async def listen(self) -> None:
        self.server, self.nodes = await open_server(self.line), dict[str, ua.NodeId]()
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
                node = self.nodes[tag.node] = node_id(index, identifier)
                zero = ZEROS[tag.kind]
                first = ua.Variant([zero] * tag.length if tag.length else zero, _variant_type(tag))
                variable = await folder.add_variable(node, ua.QualifiedName(tag.name, index), first)
            except (ua.UaError, ValueError) as error:
                raise MillsideError(f"a server cannot have the node {tag.node}: {error}") from None
            await variable.set_writable(tag.direction == "write" or "fallback" in tag.keys)
            if tag.unit:
                unit = ua.EUInformation(DisplayName=ua.LocalizedText(tag.unit))
                own_id = ua.NodeId(ua.String(f"[unit of {tag.node}]"), ua.Int16(1))
                await variable.add_property(own_id, "0:EngineeringUnits", unit)
        # The agent does not answer the trigger value that it reads just after subscribing, twice at most.
        self.expect_reads("trigger", "trigger")
        self.awaited.insert(0, SUBSCRIBED)
        for event in (CallbackType.ItemSubscriptionCreated, CallbackType.PostRead, CallbackType.PostWrite):
            self.server.subscribe_server_callback(event, self._note)
        await self.enter_async_context(self.server)

    def type_of(self, tag: PlcTag) -> TagType:
        return TagType(OPC_UA_TYPES[tag.kind], tag.length)

    def load(self, tag: PlcTag) -> Any:
        return self.server.read_attribute_value(self.nodes[tag.node]).to_python()

    async def store(self, tag: PlcTag, value: Any, good: bool) -> None:
        status = ua.StatusCode(ua.UInt32(0 if good else ua.StatusCodes.BadSensorFailure))
        data = ua.DataValue(ua.Variant(value, _variant_type(tag)), status)
        await self.server.write_attribute_value(self.nodes[tag.node], data)

    def expect_reads(self, *keys: str) -> None:
        self.awaited = [self.nodes[self.places[key][0].node] for key in keys if key in self.places]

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
        done: list[object] = [item.NodeId for item in getattr(request, "NodesToRead", ())]
        if isinstance(request, ua.CreateMonitoredItemsParameters):
            done.append(SUBSCRIBED)
        self.note_call(done if event.is_external else ())


def _variant_type(tag: PlcTag) -> ua.VariantType:
    return ua.VariantType[OPC_UA_TYPES[tag.kind]]
