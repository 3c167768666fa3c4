"""The doctor's checks of the IPC itself."""

import ctypes
import os
import shutil
import statistics
import tempfile
import time
import timeit
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from millside.config.fields import Section
from millside.core.diagnosis import CLOCK_SLACK_S, Diagnosis
from millside.core.line import Line
from millside.errors import MillsideError
from millside.frontend.ports import listen
from millside.journal.database import FILE, Journal
from millside.linefile import Place
from millside.system.clock import local

MIN_FREE_MB = 50
SLOW_SYNC_MS = 100
TIME_ERROR = 5  # what adjtimex returns while no time service disciplines the clock


async def disk(line: Line) -> AsyncIterator[Diagnosis]:
    folder = next(path for path in (line.state_dir, *line.state_dir.parents) if path.exists())
    journal = line.state_dir / FILE
    free_mb = shutil.disk_usage(folder).free / 1e6
    growth_mb = line.journal.max_mb - (journal.stat().st_size / 1e6 if journal.exists() else 0)
    space = f"{free_mb:,.0f} MB free for {line.state_dir}"
    if free_mb < max(MIN_FREE_MB, growth_mb):
        yield Diagnosis(
            "fail" if free_mb < MIN_FREE_MB else "warn",
            f"{space}, and the journal may grow by {growth_mb:,.0f} MB",
            "Free some space, or lower journal.max_mb. With a full disk, no coil is answered.",
        )
    else:
        yield Diagnosis("ok", space)
    own = [folder, *line.state_dir.glob("journal.*"), *line.state_dir.glob("pki")]
    locked = [path for path in own if not os.access(path, os.R_OK | os.W_OK)]
    locked += [path for path in named_files(line).values() if not os.access(path, os.R_OK)]
    if locked:
        remedy = "Put them there, and let the agent's user read them, and write in the state folder."
        yield Diagnosis("fail", f"missing or out of reach: {', '.join(map(str, locked))}", remedy)
    if folder not in locked and free_mb >= MIN_FREE_MB:
        sync_ms = _sync_ms(folder)
        text = f"a durable write takes {sync_ms:.1f} ms"
        remedy = "Every answer waits for one. Put state_dir on a local SSD."
        yield Diagnosis("ok", text) if sync_ms < SLOW_SYNC_MS else Diagnosis("warn", text, remedy)


def named_files(value: object, place: Place = ()) -> dict[Place, Path]:
    """The keys, certificates, passwords and tables that a line file names, by their place in it."""
    if isinstance(value, Path):
        return {} if place in (("bundle",), ("state_dir",)) else {place: value}
    if isinstance(value, list):
        value = dict(enumerate(value))
    parts = dict(value) if isinstance(value, dict | Section) else {}
    return {at: path for key, part in parts.items() for at, path in named_files(part, (*place, key)).items()}


def _sync_ms(folder: Path) -> float:
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        times = timeit.repeat(lambda: os.fsync(file), setup=lambda: file.write(bytes(8192)), number=1)
    return 1000 * statistics.median(times)


async def clock(line: Line) -> AsyncIterator[Diagnosis]:
    now, newest = time.time(), 0.0
    if (line.state_dir / FILE).exists():
        with Journal(line.state_dir) as journal:
            newest = max((when for _, when, _ in journal.records(journal.last_id() - 1)), default=0)
    if newest > now + CLOCK_SLACK_S:
        text = f"it is {local(now)}, and the journal's last record is from {local(newest)}"
        yield Diagnosis("fail", text, "Set the clock, and check the IPC's battery.")
    elif ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(512)) in (TIME_ERROR, -1):  # zeros only read
        remedy = "Point systemd-timesyncd or chrony at the plant's time server."
        yield Diagnosis("warn", f"{local(now)}, not synchronised", remedy)
    else:
        yield Diagnosis("ok", f"{local(now)}, synchronised")


def ports(line: Line) -> Iterator[Diagnosis]:
    """Only for an agent that is not running. Two lines on one IPC easily ask for the same port."""
    for name, listener in (("web", line.web), ("opcua", line.opcua)):
        if listener:
            try:
                listen(name, listener).close()
            except MillsideError as error:
                yield Diagnosis("fail", str(error), f"Choose another {name}.port or {name}.host.")
