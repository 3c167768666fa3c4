"""The agent and its host: one agent a line, systemd's notify socket, and log lines that suit journald."""

import errno
import faulthandler
import logging
import os
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from millside.core.line import Line
from millside.errors import MillsideError
from millside.journal.state_folder import agent_name, take_folder
from millside.system.files import locked, make_folder
from millside.system.presence import announced

PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4}
STOP_S = [10, 1]  # the most that a stop may take after the first signal, and after the second


@contextmanager
def sole_agent(line: Line, line_file: Path) -> Iterator[None]:
    """Claims the line file, the state folder and the line's name at its PLC, until the process ends."""
    make_folder(line.state_dir)
    with ExitStack() as claims:
        try:
            claims.enter_context(locked(line.state_dir, wait=False))  # seen from other containers, too
            for known_by in (line_file, line.state_dir, agent_name(line)):
                claims.enter_context(announced(known_by, line.state_dir))
        except OSError as error:
            if error.errno not in (errno.EAGAIN, errno.EADDRINUSE):
                raise
            raise MillsideError(
                f"another agent is already running for line {line.line}, or in {line.state_dir}"
            ) from None
        with suppress(OSError):  # on a full disk the agent must still start, and say so
            take_folder(line)
        yield


def on_stop(stop: Callable[[], object]) -> None:
    """A stop that hangs is ended from a thread of its own, which first logs where every other one stands."""
    limits_s = iter(STOP_S)

    def handle(*_: object) -> None:
        if limit_s := next(limits_s, None):
            faulthandler.dump_traceback_later(limit_s, exit=True)
        with suppress(RuntimeError):  # the event loop has ended already
            stop()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handle)


def notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as peer:
            peer.setblocking(False)
            peer.sendto(state.encode(), "\0" + address[1:] if address.startswith("@") else address)


class _OneLine(logging.Formatter):
    """Coil ids, names and reasons can neither begin a log line of their own nor steer a terminal."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        record.priority = PRIORITIES.get(record.levelno, 3)
        record.message = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in record.message)
        return super().formatMessage(record)


def start_logging(verbose: bool = False) -> None:
    handler = logging.StreamHandler()
    start = "<%(priority)d>" if "JOURNAL_STREAM" in os.environ else "%(asctime)s %(levelname)-7s "
    handler.setFormatter(_OneLine(start + "%(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("millside").setLevel(logging.DEBUG if verbose else logging.INFO)
    logging.getLogger("asyncua").setLevel(logging.CRITICAL + 1)  # its debug lines hold passwords
