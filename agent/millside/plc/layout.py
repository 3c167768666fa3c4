"""The tags that a line file asks of its PLC, with their types and directions."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Literal

from millside.config.plc import Input, Plc, Tag
from millside.core.line import Line
from millside.text import number_in

# IEC 61131-3 types, narrowest first. A tag with two jobs, such as trigger and coil id, gets the wider type.
Kind = Literal["BOOL", "INT", "DINT", "REAL", "STRING"]
OPC_UA_TYPES: dict[Kind, str] = {
    "BOOL": "Boolean",
    "INT": "Int16",
    "DINT": "Int32",
    "REAL": "Float",
    "STRING": "String",
}
SIGNALS = ("trigger", "begin", "coil_id", "heartbeat", "fallback")
KINDS: dict[Kind, tuple[str, ...]] = {
    "BOOL": ("fallback", "outputs.valid", "outputs.done", "ack.accepted", "result.good"),
    "INT": ("heartbeat", "outputs.heartbeat", "outputs.source", "outputs.reason"),
    "DINT": ("trigger", "begin", "outputs.sequence", "outputs.checksum", "ack.sequence", "result.trigger"),
    "STRING": ("coil_id", "outputs.coil_id", "result.coil_id"),
}


@dataclass
class PlcTag:
    node: str  # spelled in full
    written: str  # as the line file first spells it
    name: str  # in the PLC's program; else its first key
    kind: Kind
    direction: Literal["read", "write"]  # what the agent does with it
    length: int | None = None  # of an array
    unit: str | None = None
    # The line-file keys under `plc` that it serves, such as trigger, inputs.h3 or outputs.setpoint.
    # Each has its element of the array, or None for the whole tag.
    keys: dict[str, int | None] = field(default_factory=dict)

    @property
    def writer(self) -> str:
        return "agent" if self.direction == "write" else "PLC"


def plc_tags(line: Line, text: Collection[str] = ()) -> list[PlcTag]:
    """Each node once. `text` names inputs that hold text although the line file does not show it."""
    kinds = {key: kind for kind, keys in KINDS.items() for key in keys} | _input_kinds(line, text)
    if line.plc.result and line.plc.result.good and line.plc.result.good.map:
        kinds["result.good"] = _kind_of(line.plc.result.good.map)
    if (line.plc.outputs and line.plc.outputs.done) or (line.plc.ack and not line.plc.ack.sequence):
        kinds["trigger"] = "BOOL"  # as far as the line file shows it; the agent itself goes by the tag's type
    tags: dict[str, PlcTag] = {}
    for key, source, length in _mapped(line):
        kind, node = kinds.get(key, "REAL"), line.plc.in_full(source.node)
        direction: Literal["read", "write"] = "write" if key.startswith("outputs.") else "read"
        tag = tags.setdefault(node, PlcTag(node, source.node, line.plc.name_in(node) or key, kind, direction))
        tag.kind = max(tag.kind, kind, key=list(OPC_UA_TYPES).index)
        tag.length, tag.keys[key] = max(tag.length or 0, length or 0) or None, None
        if isinstance(source, Input):
            tag.unit, tag.keys[key] = tag.unit or source.unit, source.index
    return list(tags.values())


def signal_nodes(plc: Plc) -> dict[str, str]:
    nodes = {name: getattr(plc, name) for name in SIGNALS}
    if plc.ack:
        nodes |= {"ack.sequence": plc.ack.sequence, "ack.accepted": plc.ack.accepted}
    if plc.result:
        nodes["result.trigger"] = plc.result.trigger
    return {name: node for name, node in nodes.items() if node}


def output_nodes(line: Line) -> dict[str, list[str]]:
    """Each mapped output's node ids: one, or one a stand."""
    nodes = {name: [tag.node] for name, tag in line.plc.output_tags.items()}
    for name, output in line.law.outputs().items():
        if name in nodes and output.length and "{}" in (pattern := nodes[name][0]):
            nodes[name] = [pattern.replace("{}", str(stand)) for stand in range(1, output.length + 1)]
    return nodes


def output_length(line: Line, name: str) -> int | None:
    """The length that a mapped output needs of an array."""
    output, tag = line.law.outputs().get(name), line.plc.output_tags[name]
    return output.length if output and "{}" not in tag.node else None


def checked_outputs(line: Line) -> list[str]:
    """The mapped outputs that the PLC applies, in the order in which the checksum covers them."""
    mapped = line.plc.output_tags
    return [name for name, output in line.law.outputs().items() if output.applied and name in mapped]


def choices(line: Line) -> dict[str, list[str]]:
    """The inputs whose values the line file lists, each with its narrowest list. A code is not meant
    here, but what `map` makes of it."""
    listed = {name: list(tag.map.values()) for name, tag in line.inputs.items() if tag.map}
    if formula := line.law.formula:
        named: dict[str, list[str]] = {}
        cells = [pair for table in formula.tables.values() for pair in table.named]
        for name, word in formula.words(line.inputs) + cells:
            named.setdefault(name, []).append(word)
        quantities = formula.quantities(line.inputs)
        listed = {name: words for name, words in named.items() if name not in quantities} | listed
        if formula.classes:
            listed[formula.classes.input] = list(formula.classes.intercepts)
    listed |= line.law.only
    return {name: list(dict.fromkeys(values)) for name, values in listed.items() if name in line.inputs}


def _mapped(line: Line) -> Iterator[tuple[str, Tag, int | None]]:
    """Each key with its node, and the length that it needs of an array."""
    plc = line.plc
    signals = signal_nodes(plc) | ({"result.coil_id": plc.result.coil_id} if plc.result else {})
    yield from ((key, Tag(node=node), None) for key, node in signals.items())
    for key, source in plc.sources.items():
        yield key, source, None if source.index is None else source.length or source.index + 1
    for name, nodes in output_nodes(line).items():
        length = output_length(line, name)
        yield from ((f"outputs.{name}", Tag(node=node), length) for node in nodes)


def _input_kinds(line: Line, text: Collection[str]) -> dict[str, Kind]:
    kinds: dict[str, Kind] = dict(line.law.input_types())
    kinds |= {name: "DINT" for name, tag in line.plc.inputs.items() if tag.category}
    for name, values in choices(line).items():
        kinds[name] = _kind_of(values, has_range=line.inputs[name].range is not None)
    kinds |= dict.fromkeys(text, "STRING")
    kinds |= {name: _kind_of(tag.map) for name, tag in line.plc.inputs.items() if tag.map}
    return {f"inputs.{name}": kind for name, kind in kinds.items()}


def _kind_of(values: Collection[str], has_range: bool = False) -> Kind:
    numbers = [number_in(value) for value in values]
    if not numbers or None in numbers:
        return "DINT" if has_range else "STRING"
    return "DINT" if all(number is not None and number.is_integer() for number in numbers) else "REAL"
