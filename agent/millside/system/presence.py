"""Finds the agent of a line on this machine, wherever it keeps its state.

An agent holds one of Linux's abstract sockets for each thing that it is known by, and each tells a caller its
state folder. Nobody can delete them, every user reaches them, and the kernel frees them at any exit.
"""

import hashlib
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread

from millside.errors import MillsideError

REPLY_S = 3


def _address(known_by: Path | str) -> str:
    text = known_by.resolve() if isinstance(known_by, Path) else known_by
    return f"\0millside-{hashlib.sha256(os.fsencode(text)).hexdigest()}"


@contextmanager
def announced(known_by: Path | str, state_dir: Path) -> Iterator[None]:
    """Raises OSError if another agent is known by the same."""

    def answer() -> None:
        with suppress(OSError):  # the listener was shut down
            while True:
                caller, _ = listener.accept()
                with caller, suppress(OSError):
                    caller.sendall(folder)

    folder = os.fsencode(state_dir.resolve())
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(_address(known_by))
        listener.listen()
        thread = Thread(target=answer, daemon=True)
        thread.start()
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()


def find_agent(known_by: Path | str) -> Path | None:
    """The state folder of the agent that is known by this line file, state folder or name, if one runs."""
    with socket.socket(socket.AF_UNIX) as peer:
        peer.settimeout(REPLY_S)
        try:
            peer.connect(_address(known_by))
            folder = Path(os.fsdecode(peer.recv(4096)))
        except ConnectionError:
            return None
        except (TimeoutError, BlockingIOError):
            raise MillsideError("the agent is running, but does not answer") from None
        _, user, _ = struct.unpack("3I", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    # Any user can take such a name, and must not lead root into a folder that is not that user's.
    with suppress(OSError):
        if folder.is_absolute() and user in (0, folder.stat().st_uid):
            return folder
    raise MillsideError(f"an agent is running, but its state folder {folder} is out of reach or not its own")
