"""Per-coil setpoints for steel lines. `load_bundle` runs a compiled model from Python."""

import os
from typing import TYPE_CHECKING, Any

from millside.errors import MillsideError

if TYPE_CHECKING:
    from millside.bundle import load_bundle

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime would otherwise report on its use

__all__ = ["MillsideError", "load_bundle"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the control loop and the quick commands never pay for numpy.
    if name == "load_bundle":
        from millside.bundle import load_bundle

        return load_bundle
    raise AttributeError(name)
