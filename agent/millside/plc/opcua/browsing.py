"""Walks a PLC's address space for its variables, for `tags browse`."""

from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress

from asyncua import ua

from millside.core.faults import Fault
from millside.plc.driver import LinkError
from millside.plc.opcua.driver import OpcUaDriver
from millside.plc.opcua.node_ids import MEMBER
from millside.plc.opcua.session import PlcSession
from millside.plc.opcua.settings import split_node
from millside.plc.values import clean
from millside.plc.variables import Variable, read_variables

NODES_PER_CALL = 50
REFERENCES_PER_PAGE = 1000
MAX_PATH = 12  # names kept of a path, so that a deep chain costs no more than a flat one
OBJECTS = ua.NodeId(ua.Int32(ua.ObjectIds.ObjectsFolder))
HAS_PROPERTY = ua.NodeId(ua.Int32(ua.ObjectIds.HasProperty))
HIERARCHY = ua.NodeId(ua.Int32(ua.ObjectIds.HierarchicalReferences))

Names = tuple[str, ...]


async def find_variables(
    driver: OpcUaDriver, search: Sequence[str], under: str | None, limit: int
) -> tuple[list[Variable], str | None, list[str]]:
    """Those with every searched word in their path or id, the namespace of their short ids, and notes."""
    session, notes = driver.session, []
    nodes, whole = await _walk(session, under, limit)
    if session.default_namespace not in session.namespaces:
        notes.append(f"For plc.namespace, the PLC has: {', '.join(session.namespaces[1:])}")
        uris = dict(enumerate(session.namespaces))
        used = Counter(uris[node.NamespaceIndex] for node in nodes if node.NamespaceIndex in uris)
        if session.default_namespace and used:  # such as the one that `init` writes
            [(session.default_namespace, _)] = used.most_common(1)
            notes.append(f"The ids below assume `namespace: {session.default_namespace}`.")
    if not whole:
        notes.append(f"Stopped after {limit:,} nodes. Narrow the walk with --under, or raise --limit.")
    matching = {
        tag: path
        for tag, path in (await _tag_paths(driver, nodes)).items()
        if all(word.casefold() in f"{path} {split_node(tag)[1]}".casefold() for word in search)
    }
    return await read_variables(driver, matching), session.default_namespace, notes


async def _walk(session: PlcSession, under: str | None, limit: int) -> tuple[dict[ua.NodeId, Names], bool]:
    """The variables below that node or the Objects folder, nearest first, and whether that is all.

    References count against the limit even where they lead to a known node, so that every walk ends.
    """
    start = session.resolve(under) if under else OBJECTS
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
    session: PlcSession, nodes: Sequence[ua.NodeId], limit: int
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
        raise LinkError(f"there is no node {session.spelled(nodes[0])}", Fault.PLC_MAPPING)
    listed = []
    for page in pages:
        listed.append(await all_pages(page))
        limit -= len(listed[-1])
    for place, page in enumerate(pages):  # a PLC can page through only a few long lists at once
        if page.StatusCode.value == ua.StatusCodes.BadNoContinuationPoints:
            listed[place] = await all_pages((await first_pages([nodes[place]]))[0])
            limit -= len(listed[place])
    return listed


async def _tag_paths(driver: OpcUaDriver, nodes: dict[ua.NodeId, Names]) -> dict[str, str]:
    """Each variable's tag and path. A structure whose members are no nodes gets a tag for each member."""
    session = driver.session
    paths = {session.spelled(node): "/".join(path) for node, path in nodes.items()}
    parents = {path[:-1] for path in nodes.values()}
    leaves = [node for node, path in nodes.items() if path not in parents]
    types = [data.to_python() for data in await session.read(leaves, ua.AttributeIds.DataType)]
    own_types = [node for node, kind in zip(leaves, types, strict=True) if kind and kind.NamespaceIndex]
    for node, data in zip(own_types, await session.read(own_types), strict=True):
        if isinstance(data.to_python(), ua.ExtensionObject):
            await driver.structures.read_layout(node)
            tag = session.spelled(node)
            with suppress(ValueError):
                for member in driver.structures.decode(node, data):
                    paths[f"{tag}{MEMBER}{member}"] = f"{paths[tag]}/{clean(member)}"
    return paths
