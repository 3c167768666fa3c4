"""Per-coil setpoints for steel lines. `load_bundle` runs a compiled model from Python."""

import os

from millside.bundle import load_bundle
from millside.errors import MillsideError

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime would otherwise report on its use

__all__ = ["MillsideError", "load_bundle"]
