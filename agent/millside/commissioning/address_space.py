"""Walks a PLC's address space, and describes the variables in it."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from asyncua import ua

from millside.errors import MillsideError
from millside.plc.opcua.session import Session
from millside.plc.opcua.values import reading
from millside.plc.values import buffer_text, clean

NODES_PER_CALL = 50
REFERENCES_PER_PAGE = 1000
MAX_PATH = 12  # names kept of a path, so that a deep chain costs no more than a flat one
OBJECTS = ua.NodeId(ua.Int32(ua.ObjectIds.ObjectsFolder))
HAS_PROPERTY = ua.NodeId(ua.Int32(ua.ObjectIds.HasProperty))
HIERARCHY = ua.NodeId(ua.Int32(ua.ObjectIds.HierarchicalReferences))

Names = tuple[str, ...]


@dataclass
class Variable:
    node: str  # as a line file spells it
    path: str
    type: str
    length: int | None  # of an array
    access: str  # r, rw, w or -
    status: str
    value: Any


async def walk(session: Session, start: ua.NodeId, limit: int) -> tuple[dict[ua.NodeId, Names], bool]:
    """The variables below `start`, nearest first, and whether that is all of them.

    References count against the limit even where they lead to a known node, so that every walk ends.
    """
    variables: dict[ua.NodeId, Names] = {}
    seen, waiting = {start}, deque[tuple[ua.NodeId, Names]]([(start, ())])
    session.limits.setdefault("MaxNodesPerBrowse", NODES_PER_CALL)
    while waiting and limit >= 0:
        batch = [waiting.popleft() for _ in range(min(len(waiting), NODES_PER_CALL))]
        listed = await _children(session, [node for node, _ in batch], limit)
        for (_, path), references in zip(batch, listed, strict=True):
            for reference in references[: max(limit, 0)]:
                target = reference.NodeId
                node = ua.NodeId(target.Identifier, target.NamespaceIndex)
                # Namespace 0 holds the server's own diagnostics, which outnumber most PLCs' tags.
                if node in seen or not node.NamespaceIndex or reference.ReferenceTypeId == HAS_PROPERTY:
                    continue
                seen.add(node)
                waiting.append((node, (*path, clean(reference.BrowseName.Name or ""))[-MAX_PATH:]))
                if reference.NodeClass == ua.NodeClass.Variable:
                    variables[node] = waiting[-1][1]
            limit -= len(references)
    return variables, limit >= 0


async def _children(
    session: Session, nodes: Sequence[ua.NodeId], limit: int
) -> list[list[ua.ReferenceDescription]]:
    client = session.client.uaclient

    async def first_pages(part: Sequence[ua.NodeId]) -> list[ua.BrowseResult]:
        classes = ua.NodeClass.Object | ua.NodeClass.Variable
        forward, everything = ua.BrowseDirection.Forward, ua.BrowseResultMask.All
        wanted_tags = [
            ua.BrowseDescription(node, forward, HIERARCHY, True, classes, everything) for node in part
        ]
        return await client.browse(
            ua.BrowseParameters(RequestedMaxReferencesPerNode=REFERENCES_PER_PAGE, NodesToBrowse=wanted_tags)
        )

    async def all_pages(page: ua.BrowseResult) -> list[ua.ReferenceDescription]:
        references = list(page.References or ())
        while page.ContinuationPoint:
            enough = len(references) > limit or not page.References
            (page,) = await client.browse_next(ua.BrowseNextParameters(enough, [page.ContinuationPoint]))
            if enough:
                break
            references += page.References or ()
        return references

    pages = await session.in_parts(first_pages, nodes, "MaxNodesPerBrowse")
    if pages[0].StatusCode.value == ua.StatusCodes.BadNodeIdUnknown and len(nodes) == 1:
        raise MillsideError(f"there is no node {nodes[0].to_string()}")
    listed = []
    for page in pages:
        listed.append(await all_pages(page))
        limit -= len(listed[-1])
    for place, page in enumerate(pages):  # a PLC can page through only a few long lists at once
        if page.StatusCode.value == ua.StatusCodes.BadNoContinuationPoints:
            listed[place] = await all_pages((await first_pages([nodes[place]]))[0])
            limit -= len(listed[place])
    return listed


async def describe(session: Session, nodes: dict[ua.NodeId, Names]) -> list[Variable]:
    attributes = (ua.AttributeIds.Value, ua.AttributeIds.DataType, ua.AttributeIds.UserAccessLevel)
    columns = [await session.read(list(nodes), attribute) for attribute in attributes]
    return [
        Variable(
            spelled(session, node),
            "/".join(path),
            _type(data, declared.to_python()),
            len(data.to_python()) if isinstance(data.to_python(), list) else None,
            ("-", "r", "w", "rw")[(level.to_python() or 0) & 3],
            reading(data).why,
            _plain(data.to_python() if (text := buffer_text(reading(data).value)) is None else text),
        )
        for (node, path), data, declared, level in zip(nodes.items(), *columns, strict=True)
    ]


def spelled(session: Session, node: ua.NodeId) -> str:
    """By the namespace's URI, never by its index, which can change when the PLC restarts."""
    if node.NamespaceIndex >= len(session.namespaces):
        return node.to_string()
    uri, identifier = session.namespaces[node.NamespaceIndex], ua.NodeId(node.Identifier).to_string()
    return identifier if uri == session.default_namespace else f"nsu={uri};{identifier}"


def _type(data: ua.DataValue, declared: ua.NodeId | None) -> str:
    if data.Value and data.Value.VariantType != ua.VariantType.Null:
        return data.Value.VariantType.name
    if declared is None or declared.NamespaceIndex or not isinstance(declared.Identifier, int):
        return ""
    return ua.ObjectIdNames.get(declared.Identifier, "")


def _plain(value: Any) -> Any:
    """As JSON can hold it."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if value - value == 0 else str(value)
    return value if value is None or isinstance(value, int) else clean(str(value))
