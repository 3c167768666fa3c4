"""Node ids as a line file spells them, to and from the PLC's own."""

from urllib.parse import quote, unquote

from asyncua import ua

from millside.core.faults import Fault
from millside.plc.checksum import RAW
from millside.plc.driver import LinkError

MEMBER = ";member="  # then the path to a member of the node's structure, such as Strip.Width


def node_id(index: int, identifier: str) -> ua.NodeId:
    """`x=` is `s=` with bytes written as in a URL, for a name that a line file could not hold."""
    if identifier.startswith("x="):
        identifier = "s=" + unquote(identifier[2:], errors=RAW)
    try:
        return ua.NodeId.from_string(f"ns={index};{identifier}")
    except ua.UaError:
        raise LinkError(f"{identifier!r} is not a node id", Fault.PLC_MAPPING) from None


def identifier_text(node: ua.NodeId) -> str:
    name = node.Identifier
    if isinstance(name, str) and (not name.isprintable() or name != name.strip() or MEMBER in name):
        return "x=" + quote(name, errors=RAW)
    return ua.NodeId(name).to_string()
