"""The members of a structure that the PLC publishes as one node, decoded by its type's definition.

asyncua's own way runs generated code, and keeps each type for as long as the process lives.
"""

import math
from dataclasses import dataclass, field
from typing import Any

from asyncua import ua
from asyncua.common.ua_utils import data_type_to_variant_type
from asyncua.common.utils import Buffer
from asyncua.ua.ua_binary import unpack_uatype, unpack_uatype_array

from millside.plc.opcua.session import Attribute, PlcSession

MAX_DEPTH = 8


@dataclass
class Member:
    name: str
    kind: ua.VariantType
    rank: int  # -1 for a single value, else the array's number of dimensions
    members: list["Member"] = field(default_factory=list)  # of a structure inside the structure


class Structures:
    def __init__(self, session: PlcSession) -> None:
        self.session = session
        self.layouts: dict[ua.NodeId, list[Member] | str] = {}  # or why a node has none
        self.stated: dict[Attribute, Any] = {}  # all that they rest on. A download can change any of it
        self.decoded: tuple[ua.DataValue | None, dict[str, ua.Variant]] = None, {}  # the latest

    async def read_layout(self, node: ua.NodeId) -> None:
        if node not in self.layouts:
            try:
                self.layouts[node] = await self._members(await self._read(node, ua.AttributeIds.DataType))
            except (ValueError, ua.UaError) as error:
                self.layouts[node] = str(error)

    async def _read(self, node: ua.NodeId, attribute: ua.AttributeIds) -> Any:
        (data,) = await self.session.read([node], attribute)
        return self.stated.setdefault((node, attribute), data.to_python())

    async def _members(self, data_type: ua.NodeId | None, depth: int = 0) -> list[Member]:
        definition = data_type and await self._read(data_type, ua.AttributeIds.DataTypeDefinition)
        if not isinstance(definition, ua.StructureDefinition):
            raise ValueError("the PLC publishes no definition of a structure for it")
        if definition.StructureType != ua.StructureType.Structure or depth > MAX_DEPTH:
            raise ValueError("the structure has optional members, is a union, or is nested too deeply")
        members = []
        for declared in definition.Fields or ():
            kind = await data_type_to_variant_type(self.session.client.get_node(declared.DataType))
            member = Member(declared.Name, kind, declared.ValueRank)
            if kind == ua.VariantType.ExtensionObject:
                member.members = await self._members(declared.DataType, depth + 1)
            members.append(member)
        return members

    def decode(self, node: ua.NodeId, data: ua.DataValue) -> dict[str, ua.Variant]:
        """Each member by its path, such as Strip.Width or Stands[0].Force. Raises ValueError."""
        if data is self.decoded[0]:
            return self.decoded[1]
        if isinstance(layout := self.layouts.get(node, "the structure is changing"), str):
            raise ValueError(layout)
        value = data.to_python()
        if not isinstance(value, ua.ExtensionObject):
            raise ValueError("it is not a single structure of the PLC's own")
        found: dict[str, ua.Variant] = {}
        body = Buffer(value.Body or b"")
        try:
            _unpack(body, layout, "", found)
            if len(body):
                raise ValueError("bytes are left over")
        except (ValueError, ua.UaError) as error:
            raise ValueError("the structure does not match its definition") from error
        self.decoded = data, found
        return found

    def member(self, node: ua.NodeId, path: str, data: ua.DataValue) -> ua.DataValue:
        members = self.decode(node, data)
        if path not in members:
            raise ValueError(f"the structure has no member {path}")
        return ua.DataValue(members[path])


def _unpack(body: Buffer, members: list[Member], prefix: str, found: dict[str, ua.Variant]) -> None:
    for member in members:
        path = prefix + member.name
        if member.rank < 1 and member.members:
            _unpack(body, member.members, f"{path}.", found)
        elif member.rank < 1:
            found[path] = ua.Variant(unpack_uatype(member.kind, body), member.kind)
        elif member.members:
            for index in range(_length(body, member.rank)):
                _unpack(body, member.members, f"{path}[{index}].", found)
        else:
            values = [unpack_uatype(member.kind, body) for _ in range(_length(body, member.rank))]
            found[path] = ua.Variant(values, member.kind)


def _length(body: Buffer, rank: int) -> int:
    """An array states its length, and a matrix that of each dimension."""
    if rank == 1:
        sizes = [unpack_uatype(ua.VariantType.Int32, body)]
    else:
        sizes = unpack_uatype_array(ua.VariantType.Int32, body) or [0]
    length: int = math.prod(max(size, 0) for size in sizes)
    if length > len(body):
        raise ValueError("an array is longer than the structure")
    return length
