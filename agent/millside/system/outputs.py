"""Keeps `--out` from destroying a file that the command did not write.

Beside each output lies a hidden receipt with the command's name and the file's hash.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from millside.errors import MillsideError
from millside.system.files import write_atomically

STDOUT = Path("-")


@contextmanager
def own_output(out: Path, command: str) -> Iterator[None]:
    """Goes round the writing of `out`, which must be new, empty, or just as this command left it."""
    if out == STDOUT:
        yield
        return
    if not out.parent.is_dir():
        raise MillsideError(f"there is no folder {out.parent} for {out.name}")
    if out.is_symlink() or (out.exists() and not out.is_file()):
        raise MillsideError(f"{out} is not a plain file; choose another --out")
    receipt = out.with_name(f".{out.name}.millside")
    holds_data = out.exists() and out.stat().st_size > 0
    if holds_data and not (receipt.is_file() and receipt.read_bytes() == _receipt(out, command)):
        raise MillsideError(
            f"{out} exists already, and `millside {command}` did not write it, or it has changed since. "
            "It is left as it is: choose another --out, or delete it first"
        )
    yield
    write_atomically(receipt, _receipt(out, command))


def _receipt(out: Path, command: str) -> bytes:
    with out.open("rb") as file:
        return f"{command} {hashlib.file_digest(file, 'sha256').hexdigest()}\n".encode()
