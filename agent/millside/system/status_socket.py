"""The agent's status socket, from the reader's side. It works even when the disk is full.

The agent sends one line of JSON on connecting, after each coil, and twice a second. It reads nothing.
"""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from millside.core.status import Status
from millside.errors import MillsideError


@contextmanager
def socket_path(state_dir: Path) -> Iterator[str]:
    """A short name for the socket, whose address may hold only 107 bytes."""
    folder = os.open(state_dir, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/status.sock"
    finally:
        os.close(folder)


def read_status(state_dir: Path) -> Status | None:
    """None if no agent is running."""
    try:
        with socket_path(state_dir) as path, socket.socket(socket.AF_UNIX) as peer:
            peer.settimeout(3)
            peer.connect(path)
            with peer.makefile("rb") as stream:
                text = stream.readline()
    except (FileNotFoundError, ConnectionError):
        return None
    except PermissionError:
        raise MillsideError(f"you may not read {state_dir}; run this with sudo") from None
    except TimeoutError:
        raise MillsideError("the agent is running, but does not answer") from None
    return Status.from_json(text) if text else None
