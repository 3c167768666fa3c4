"""Small file chores."""

import ctypes
import fcntl
import os
import secrets
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO, Literal

from millside.errors import MillsideError

AT_FDCWD, STATX_BTIME, BTIME_OFFSET = -100, 0x800, 80


@contextmanager
def replacing(path: Path, mode: int = 0o644) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` once it is whole and on the disk.

    It takes its folder's owner, so that a command run as root does not lock the agent out.
    """
    make_folder(path.parent)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        inherit_owner(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes, mode: int = 0o644) -> None:
    with replacing(path, mode) as file:
        file.write(data)


def make_folder(path: Path) -> None:
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        inherit_owner(path)


def inherit_owner(path: Path) -> None:
    if os.geteuid() == 0:
        owner = path.parent.stat()
        os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)


def birth_time(path: Path) -> int:
    """When the file was made, in ns, or 0 where the file system does not say. Python's `stat` lacks it."""
    answer = ctypes.create_string_buffer(256)
    ctypes.CDLL(None).statx(AT_FDCWD, os.fsencode(path), 0, STATX_BTIME, answer)
    seconds, nanoseconds = struct.unpack_from("qI", answer, BTIME_OFFSET)
    return int(seconds * 10**9 + nanoseconds)


def inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except OSError:
        return None


def sync_folder(folder: Path) -> None:
    """Makes a new name in it survive a power cut."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


@contextmanager
def locked(folder: Path, *, wait: bool = True) -> Iterator[None]:
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(handle)


def read_secret(path: Path | None, credential: str) -> str:
    """From the file that the line file names, or else from a systemd credential."""
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    originals = os.environ.get("MILLSIDE_PASSWORDS")
    if originals and os.access(Path(originals, credential), os.R_OK):
        folder = originals  # a credential is a copy from the service's start, and misses a correction
    if path is None and folder is None:
        raise MillsideError(f"a username needs a password_file, or the systemd credential {credential}")
    return (path or Path(folder or "", credential)).read_text("utf-8-sig", "replace").rstrip("\r\n")


def shipped_folder(name: Literal["configs", "systemd"]) -> Path:
    """A data folder of the package. A wheel holds it inside the package, and a checkout at its top."""
    package = Path(__file__).resolve().parents[1]
    return package / name if (package / name).is_dir() else package.parents[1] / name
