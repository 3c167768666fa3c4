"""The data folders that ship with the package."""

from pathlib import Path
from typing import Literal


def folder(name: Literal["configs", "systemd"]) -> Path:
    """A wheel holds them inside the package; a checkout holds them at its top."""
    package = Path(__file__).resolve().parent
    return package / name if (package / name).is_dir() else package.parents[1] / name
