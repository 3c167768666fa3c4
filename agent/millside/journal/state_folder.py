"""A state folder belongs to one line, whose name stands in a file there."""

from pathlib import Path

from millside.core.line import Line
from millside.errors import MillsideError
from millside.system.files import write_atomically

OWNER_FILE = "line-name"


def agent_name(line: Line) -> str:
    """A rehearsal may run beside the real line under the same name, but not on the same PLC."""
    return f"{line.line} {line.plc.url.rstrip('/')}"


def check_owner(line: Line) -> None:
    file = line.state_dir / OWNER_FILE
    owner = _read(file)
    if owner and owner != line.line:
        raise MillsideError(
            f"{line.state_dir} is the state folder of line {owner}, so give line {line.line} a state_dir of "
            f"its own. If the line was renamed, stop its agent and delete {file}"
        )


def take_folder(line: Line) -> None:
    check_owner(line)
    if not _read(line.state_dir / OWNER_FILE):
        write_atomically(line.state_dir / OWNER_FILE, f"{line.line}\n".encode())


def _read(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig", "replace").strip()
    except (FileNotFoundError, NotADirectoryError, PermissionError):  # then neither is the journal in reach
        return ""
