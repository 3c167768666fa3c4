"""Which state folder is a line's. Each belongs to one line, whose name stands in a file there."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from millside.core.status import Status
from millside.errors import MillsideError
from millside.linefile import load_line
from millside.system.files import write_atomically
from millside.system.presence import find_agent
from millside.system.status_socket import read_status

if TYPE_CHECKING:
    from millside.core.line import Line
    from millside.journal.database import Journal

OWNER_FILE = "line-name"
POLL_S = 0.02
STARTING_S = 10  # how long an agent may run before it has a status


@dataclass(frozen=True)
class Whereabouts:
    state_dir: Path
    known_by: tuple[Path | str, ...] = ()  # how else the line's agent can be found
    line: "Line | None" = None  # if the folder is the line file's, and not one that an agent named

    def open_journal(self) -> "Journal":
        from millside.journal.database import FILE, Journal  # `status` is quicker without it

        with suppress(MillsideError):
            read_status(self.state_dir)  # this makes a running agent reopen a journal that was replaced
        if self.line and not (self.state_dir / FILE).exists():
            take_folder(self.line)
        return Journal(self.state_dir, create=True)

    def wait_until(self, taken: Callable[[Status], bool], wait_s: float) -> Status | None:
        """The status of an agent that has taken a change, or None if it is certain that none runs."""
        deadline, names = time.monotonic() + wait_s, (self.state_dir, *self.known_by)
        while (status := read_status(self.state_dir)) or any(map(find_agent, names)):
            if status and taken(status):
                return status
            if time.monotonic() > deadline:
                raise MillsideError(
                    f"the agent is running, but has not answered as it should within {wait_s:g} s"
                )
            time.sleep(POLL_S)
        return None

    def status(self) -> Status | None:
        return self.wait_until(lambda _: True, STARTING_S)


def locate(line_file: Path) -> Whereabouts:
    """The running agent's folder, whatever has been done to the line file since. Else the line file's."""
    with suppress(MillsideError):  # an agent that hangs shows up when it is to confirm something
        if folder := find_agent(line_file):
            return Whereabouts(folder, (line_file,))
    line = load_line(line_file)
    known_by = (line_file, agent_name(line))
    with suppress(MillsideError):
        if folder := find_agent(agent_name(line)):
            return Whereabouts(folder, known_by)
    check_owner(line)
    return Whereabouts(line.state_dir, known_by, line)


def agent_name(line: "Line") -> str:
    """A rehearsal may run beside the real line under the same name, but not on the same PLC."""
    return f"{line.line} {line.plc.url.rstrip('/')}"


def check_owner(line: "Line") -> bool:
    """Whether the folder bears the line's name already. Raises if it bears another."""
    file = line.state_dir / OWNER_FILE
    try:
        owner = file.read_text("utf-8-sig", "replace").strip()
    except (FileNotFoundError, NotADirectoryError, PermissionError):  # then neither is the journal in reach
        return False
    if owner and owner != line.line:
        raise MillsideError(
            f"{line.state_dir} is the state folder of line {owner}, so give line {line.line} a state_dir of "
            f"its own. If the line was renamed, stop its agent and delete {file}"
        )
    return bool(owner)


def take_folder(line: "Line") -> None:
    if not check_owner(line):
        write_atomically(line.state_dir / OWNER_FILE, f"{line.line}\n".encode())
