"""The agent and its host: one agent a line, systemd's notify socket, and log lines that suit journald."""

import errno
import hashlib
import logging
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from millside.core.line import Line
from millside.errors import MillsideError
from millside.system.files import locked, make_folder

PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4}


@contextmanager
def sole_agent(line: Line) -> Iterator[None]:
    """Claims both the state folder and the line's name at its PLC. The kernel frees them at any exit."""
    make_folder(line.state_dir)
    name = hashlib.sha256(f"{line.line} {line.plc.url.rstrip('/')}".encode()).hexdigest()
    with ExitStack() as claims:
        try:
            claims.enter_context(locked(line.state_dir, wait=False))
            claims.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0millside-{name}")
        except OSError as error:
            if error.errno not in (errno.EAGAIN, errno.EADDRINUSE):
                raise
            raise MillsideError(
                f"another agent is already running for line {line.line}, or in {line.state_dir}"
            ) from None
        yield


def notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with (
            suppress(OSError),
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as peer,
        ):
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
