"""While a simulated PLC runs, it stands in for the feeds too, and the plant's own are left alone.

It holds a lock on one file in the state folder, and writes each coil's inputs into it before it asks.
"""

import fcntl
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from millside.core.line import Line
from millside.feeds.source import NoCoilData
from millside.feeds.values import Cells
from millside.system.files import inherit_owner, make_folder


def _file(line: Line) -> Path:
    return line.state_dir / "feeds" / "rehearsal.json"


@contextmanager
def standing_in(line: Line) -> Iterator[Callable[[str, Cells], object]]:
    """Gives the function with which the simulated PLC offers a coil's raw inputs."""
    path = _file(line)
    make_folder(path.parent)
    with path.open("w") as file:
        inherit_owner(path)
        fcntl.flock(file, fcntl.LOCK_EX)
        yield lambda coil_id, cells: path.write_text(json.dumps({coil_id: cells}))


def is_running(line: Line) -> bool:
    try:
        with _file(line).open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def offered(line: Line, coil_id: str) -> Cells:
    if not is_running(line):
        raise NoCoilData("been off since the rehearsal, until the agent restarts, and has nothing")
    with suppress(OSError, ValueError, KeyError):
        return dict(json.loads(_file(line).read_text())[coil_id])
    raise NoCoilData("nothing")
