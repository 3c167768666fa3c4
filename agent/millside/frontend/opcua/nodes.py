"""The address space: Objects/Millside, with a variable for each point, kept in step with the agent."""

from datetime import UTC, datetime
from typing import Any

from asyncua import ua
from asyncua.common.node import Node
from asyncua.server.server import Server

from millside.core.status import Answer, Status
from millside.frontend.opcua.guards import standard_id
from millside.frontend.points import SILENT, STATUS_POINTS, VALID, Point, answer_points
from millside.frontend.reports import AgentReports
from millside.system import clock

NAMESPACE = "urn:millside"
INDEX = 2
REQUEST = "Fallback.Request"
METHODS: dict[str, dict[str, type]] = {
    "Fallback.Switch": {"On": bool, "Reason": str},
    "Fallback.Reset": {"Reason": str},
}
UNECE = "http://www.opcfoundation.org/UA/units/un/cefact"
UNIT_CODES = {"°C": "CEL", "°F": "FAH", "K": "KEL", "kN": "B47", "µm": "4H", "mm": "MMT", "m/min": "2X"}
UNIT_CODES |= {"ms": "C26", "s": "SEC", "%": "P1", "kW": "KWT", "MW": "MAW", "bar": "BAR", "MPa": "MPA"}


def _asked_for_here(status: Status) -> bool:
    return any(ask.channel == "opcua" for ask in status.fallback.asks)


WHOLE_ANSWER: Point[Answer] = Point(
    "Answer.Json", "String", "The whole answer in one value, as on MQTT.", Answer.to_json
)
REQUEST_POINT = Point(REQUEST, "Boolean", "Write to ask for the fallback, or to stop.", _asked_for_here)


def node_id(name: str) -> ua.NodeId:
    return ua.NodeId(ua.String(name), ua.Int16(INDEX))


def engineering_units(unit: str) -> ua.EUInformation:
    number = int.from_bytes(UNIT_CODES[unit].encode()) if unit in UNIT_CODES else -1
    return ua.EUInformation(UNECE, number, ua.LocalizedText(unit), ua.LocalizedText(unit))


class Nodes:
    def __init__(self, server: Server, reports: AgentReports, *, switchable: bool) -> None:
        self.server = server
        self.reports = reports
        self.switchable = switchable
        self.answer_points = [WHOLE_ANSWER, *answer_points(reports.line)]
        self.status_points = [*STATUS_POINTS, REQUEST_POINT] if switchable else STATUS_POINTS
        self.points: list[Point[Any]] = [*self.answer_points, *self.status_points]
        self.shown: tuple[Status | None, Answer | None] | None = None
        self.written: dict[str, object] = {}

    async def build(self) -> None:
        await self.server.register_namespace(NAMESPACE)
        for point in self.points:
            await self._add_variable(point)
        if self.switchable:
            await self.server.get_node(node_id(REQUEST)).set_writable()
            for name, arguments in METHODS.items():
                kinds = {bool: standard_id("Boolean"), str: standard_id("String")}
                inputs = [
                    ua.Argument(label, kinds[kind], ua.ValueRank.Scalar) for label, kind in arguments.items()
                ]
                parent, browse_name = await self._place(name)
                await parent.add_method(node_id(name), browse_name, None, inputs, [])

    async def _place(self, name: str) -> tuple[Node, ua.QualifiedName]:
        """A dotted name's parent, which is made if need be, and its own browse name."""
        folder, _, leaf = name.rpartition(".")
        folder = folder or "Millside"
        if name == folder:
            return self.server.nodes.objects, ua.QualifiedName(leaf, INDEX)
        if node_id(folder) not in self.server.iserver.aspace:
            parent, browse_name = await self._place(folder)
            await parent.add_object(node_id(folder), browse_name)
        return self.server.get_node(node_id(folder)), ua.QualifiedName(leaf, INDEX)

    async def _add_variable(self, point: Point[Any]) -> None:
        parent, browse_name = await self._place(point.name)
        attributes = ua.VariableAttributes(
            DisplayName=ua.LocalizedText(browse_name.Name),
            Description=ua.LocalizedText(point.about),
            DataType=standard_id(point.kind),
            ValueRank=ua.ValueRank.OneDimension if point.length else ua.ValueRank.Scalar,
            ArrayDimensions=[point.length] if point.length else [],
            AccessLevel=ua.AccessLevel.CurrentRead.mask,
            UserAccessLevel=ua.AccessLevel.CurrentRead.mask,
        )
        item = ua.AddNodesItem(
            parent.nodeid,
            standard_id("HasComponent"),
            node_id(point.name),
            browse_name,
            ua.NodeClass.Variable,
            attributes,
            standard_id("AnalogUnitType" if point.unit else "BaseDataVariableType"),
        )
        (result,) = await self.server.iserver.isession.add_nodes([item])
        result.StatusCode.check()
        if point.unit:
            await self.server.get_node(result.AddedNodeId).add_property(
                node_id(f"{point.name}.EngineeringUnits"),
                ua.QualifiedName("EngineeringUnits"),
                engineering_units(point.unit),
                datatype=standard_id("EUInformation"),
            )

    async def mirror(self) -> None:
        news = self.reports.subscribe()
        while True:
            news.clear()
            await self.refresh()
            await news.wait()

    async def refresh(self) -> None:
        """Nothing in here yields to the event loop, so no Read or Publish sees half of it."""
        status, answer = now = self.reports.status, self.reports.answer
        if now == self.shown:
            return
        before = self.shown[1] if self.shown else None
        self.shown = now
        if not (answer and before and answer.request == before.request):
            await self._write(VALID, False, "Good")  # first, so that it never stands beside a mixture
        if status is None:
            for point in self.points:
                await self._write(point, SILENT.get(point.name), "BadNoCommunication")
            return
        asked = clock.seconds(answer.time) if answer else None
        missing = "BadNoData" if answer else "BadWaitingForInitialData"
        for point in self.answer_points:
            await self._write(point, point.value(answer), missing, asked)
        for point in self.status_points:
            await self._write(point, point.value(status), "BadNoData")

    async def _write(
        self, point: Point[Any], value: Any, missing: str, source_time: float | None = None
    ) -> None:
        code = missing if value is None else "Good"
        if self.written.get(point.name) == (value, code, source_time):
            return
        self.written[point.name] = value, code, source_time
        if point.kind == "DateTime" and value is not None:
            value = datetime.fromtimestamp(value, UTC)
        now = ua.DateTime.now(UTC)
        data = ua.DataValue(
            ua.Variant() if value is None else ua.Variant(value, ua.VariantType[point.kind]),
            ua.StatusCode(code),
            SourceTimestamp=ua.DateTime.fromtimestamp(source_time, UTC) if source_time else now,
            ServerTimestamp=now,
        )
        await self.server.iserver.write_attribute_value(node_id(point.name), data)
