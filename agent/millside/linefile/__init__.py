"""Finds and reads a line file. Its schema is slow to import, so that waits until a file is checked."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from millside.errors import MillsideError
from millside.linefile.reading import Place, WrittenSettings

if TYPE_CHECKING:
    from millside.core.line import Line

__all__ = ["Place", "find_line", "fingerprint", "load_line", "parse_line"]

INSTALLED = Path("/etc/millside")


def find_line(path: Path | None) -> Path:
    if path:
        return path
    installed = sorted(INSTALLED.glob("*.yaml"))
    if len(installed) == 1:
        return installed[0]
    cause = f"{len(installed)} lines are installed in {INSTALLED}" if installed else "no line is installed"
    raise MillsideError(f"{cause}: name a line file with --config or $MILLSIDE_CONFIG")


def fingerprint(path: Path) -> str:
    """Of the line file, and of the formula's tables that it names."""
    digest = hashlib.sha256(path.read_bytes())
    with suppress(MillsideError, OSError, LookupError, TypeError, AttributeError):  # it need not be sound
        for table in WrittenSettings(path).data["setpoint"]["formula"]["tables"].values():
            if table.get("file"):
                digest.update((path.resolve().parent / table["file"]).read_bytes())
    return digest.hexdigest()[:16]


def load_line(path: Path) -> "Line":
    from millside.linefile import checking

    return checking.load_line(path)


def parse_line(data: dict[str, Any], folder: Path) -> "Line":
    from millside.linefile import checking

    return checking.parse_line(data, folder)
