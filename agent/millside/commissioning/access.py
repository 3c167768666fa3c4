"""How the commissioning commands reach a line's PLC and state, without disturbing a running agent."""

import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from millside.bundle.manifest import read_manifest
from millside.bundle.store import ACTIVE, Store
from millside.core.faults import Fault
from millside.core.line import Line
from millside.core.model_card import Card
from millside.journal.database import FILE, Journal
from millside.plc.driver import LINK_ERRORS, Driver, LinkError, describe
from millside.plc.link import fault_of
from millside.plc.protocols import connector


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


def wanted_card(line: Line) -> Card | None:
    path = wanted_bundle(line)
    return read_manifest(path).card if path else None


@asynccontextmanager
async def visit(line: Line) -> AsyncIterator[Driver]:
    """A session of its own. Whatever goes wrong comes as a LinkError that names the PLC."""
    try:
        async with connector(line, visiting=True)() as driver:
            yield driver
    except LINK_ERRORS as error:
        raise LinkError(f"{line.plc.url}: {describe(error)}", fault_of(error)) from error


def remedy(error: LinkError, line: Line) -> str:
    return line.plc.first_aid if error.fault == Fault.PLC_DOWN else error.fault.action
