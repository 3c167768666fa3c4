"""Lays a line's tags out in one data block or run of registers, and writes the line file that matches.

The handshake and the outputs come first, so that one call polls them and few write an answer. The inputs
come last, so that a new one moves no other tag.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import yaml

from millside.commissioning.export_tags import names
from millside.commissioning.written_tags import WantedTag, wanted_tags
from millside.config.fields import PATTERN, expand
from millside.config.plc import HOST
from millside.core.line import Line
from millside.linefile.editing import with_values
from millside.plc.layout import PlcTag
from millside.plc.memory.address import NUMBER_TYPES, width
from millside.plc.memory.settings import AddressedPlc, LayoutSlot
from millside.plc.opcua.settings import OWN_KEYS

CHARACTERS = 32
YAML_NULLS = ("", "~", "null")
# The sections in their order, each with the start of its tags' names.
PREFIXES = {"": "plc", "ack": "ack", "outputs": "answer", "result": "result", "inputs": "input"}
SHORT_OUTPUTS = ("source", "reason", "valid", "done", "heartbeat")  # last, so that the others need no padding


def lay_out(
    text: str, line: Line, tags: Sequence[PlcTag], protocol: type[AddressedPlc]
) -> tuple[list[LayoutSlot], str]:
    """The slots, and the `text` of this line's file with their addresses."""
    written = [tag for tag in wanted_tags(yaml.load(text, yaml.BaseLoader)) if tag.node not in YAML_NULLS]
    by_node: dict[str, PlcTag] = {}
    for wanted in sorted(written, key=_rank):
        own = [tag for tag in tags if tag.keys.keys() & expand(wanted.key)]
        length = len(own) if "{}" in wanted.node else own[0].length  # a tag for each stand becomes an array
        name = f"{PREFIXES[wanted.section]}.{PATTERN.sub('', wanted.name)}"
        by_node.setdefault(wanted.node, replace(own[0], name=name, length=length))
    distinct = list(by_node.values())
    slots = [_slot(name, tag, line) for name, tag in zip(names(distinct), distinct, strict=True)]
    protocol.place(slots, line.plc)
    nodes = {node: slot.node for node, slot in zip(by_node, slots, strict=True)}
    text = with_values(text, {wanted.place: nodes[wanted.node] for wanted in written})
    return slots, text if isinstance(line.plc, protocol) else _for_protocol(text, protocol)


def _rank(wanted: WantedTag) -> tuple[int, int]:
    section, name = wanted.section, wanted.name
    is_short = section == "outputs" and name in SHORT_OUTPUTS
    group = "" if wanted.key == "result.trigger" else section  # it is polled with the handshake
    return list(PREFIXES).index(group), SHORT_OUTPUTS.index(name) if is_short else -1


def _slot(name: str, tag: PlcTag, line: Line) -> LayoutSlot:
    """It keeps the type of an address that the line file has, where both protocols have that type."""
    kind: str = tag.kind
    characters = CHARACTERS
    if isinstance(line.plc, AddressedPlc):
        address = line.plc.address(tag.node)
        if address.capacity:
            kind, characters = "STRING", address.capacity + address.capacity % 2
        elif address.kind not in NUMBER_TYPES or width(address.kind) > 1:
            kind = address.kind
    return LayoutSlot(name, kind, characters if kind == "STRING" else tag.length, tag.writer, tag.node)


def _for_protocol(text: str, protocol: type[AddressedPlc]) -> str:
    """With its URL for the same host, and without the keys that only OPC UA has."""

    def rewritten(section: re.Match[str]) -> str:
        url = protocol.example_url(r"\2") + " # no login or encryption: keep this network closed"
        kept = re.sub(rf"(?m)^ +({'|'.join(OWN_KEYS)}):\s+[^\s{{].*\n", "", section[0])
        return re.sub(rf"(?m)^( +url:) \S*://{HOST}.*", rf"\1 {url}", kept)

    return re.sub(r"(?ms)^plc:.*?(?=^\w|\Z)", rewritten, text)
