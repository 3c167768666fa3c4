"""How the commissioning commands reach a line's PLC and state, without disturbing a running agent."""

import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from millside.bundle.store import ACTIVE, Store
from millside.core.faults import Fault
from millside.core.line import Line
from millside.journal.database import FILE, Journal
from millside.plc.driver import LinkError
from millside.plc.opcua.session import LINK_ERRORS, Connector, Session, describe


def prepare(line_file: Path) -> None:
    logging.getLogger("asyncua").setLevel(logging.CRITICAL + 1)  # each failure is reported once, by us
    # The unit takes its passwords from the folder that has the line file's name. So do these commands.
    if line_file.with_suffix("").is_dir():
        os.environ.setdefault("CREDENTIALS_DIRECTORY", str(line_file.with_suffix("")))


def wanted_bundle(line: Line) -> Path | None:
    """The bundle that the agent runs: an activated one, or else the line file's."""
    if not (line.state_dir / FILE).exists():
        return line.bundle
    with Journal(line.state_dir) as journal:
        return Store(line).wanted(journal.switches().get(ACTIVE))


@asynccontextmanager
async def visit(line: Line) -> AsyncIterator[Session]:
    """A session of its own. Whatever goes wrong comes as a LinkError that names the PLC."""
    try:
        async with Connector(line).session() as session:
            yield session
    except LINK_ERRORS as error:
        if isinstance(error, LinkError) and error.fault == Fault.PLC_UNTRUSTED:
            raise LinkError(f"{line.plc.url} is not trusted yet; it has the {error}", error.fault) from error
        raise LinkError(f"{line.plc.url}: {describe(error)}") from error


def remedy(error: LinkError) -> str:
    if error.fault == Fault.PLC_UNTRUSTED:
        return "Compare the fingerprint with the PLC's own, then run `millside cert trust FINGERPRINT`."
    return next((text for sign, text in _REMEDIES.items() if sign in str(error)), _NO_LINK)


_LOGIN = "Check plc.username and its password against the PLC's users."
_NODE = "Give a node id as `millside tags browse` prints them."
_NO_LINK = "Check plc.url, the cable and the firewall, and that the PLC's OPC UA server is switched on."
_REMEDIES = {
    "trust the agent's": "Import the certificate that `millside cert` names into the PLC's trusted clients.",
    "no sign-and-encrypt": "Switch on Basic256Sha256 or newer in the PLC, or accept `security: none`.",
    "No matching endpoints": "The PLC offers no unencrypted endpoint: take `security: none` out.",
    "no namespace": "Put one of these into plc.namespace.",
    "no node": _NODE,
    "Error parsing": _NODE,
    "BadTooManySessions": "Close another client of the PLC, or raise its limit of sessions.",
    "BadUserAccessDenied": _LOGIN,
    "BadIdentityToken": _LOGIN,
    "password": _LOGIN,
}
