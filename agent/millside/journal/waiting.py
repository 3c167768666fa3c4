"""Records that wait for a locked journal. A file beside it carries them over a stop or a crash."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from millside.core.records import Record, Switch
from millside.journal.bodies import DAMAGE, KIND_NAMES, decode, encode
from millside.system.files import write_atomically

WAITING_FILE = "waiting.txt"

Waiting = tuple[Record, float]  # with its time


def save_waiting(state_dir: Path, records: list[Waiting]) -> None:
    """The agent works its own switches again at the next start. A saved one could undo a person's."""
    lines = [
        f"{when} {KIND_NAMES[type(record)]} {encode(record)}\n"
        for record, when in records
        if not isinstance(record, Switch)
    ]
    with suppress(OSError):  # on a full disk they wait in memory only
        if lines:
            write_atomically(state_dir / WAITING_FILE, "".join(lines).encode())
        else:
            (state_dir / WAITING_FILE).unlink()


def load_waiting(state_dir: Path) -> Iterator[Waiting]:
    with suppress(OSError):
        for line in (state_dir / WAITING_FILE).read_bytes().splitlines():
            with suppress(*DAMAGE):
                when, kind, body = line.split(b" ", 2)
                if record := decode(kind.decode(), body):
                    yield record, float(when)
