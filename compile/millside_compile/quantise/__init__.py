"""Compiles a float ONNX model to INT8.

`source` loads and simplifies the model, `graph` finds its dense layers, `centring`, `balancing` and
`rounding` prepare their weights, `emitting` writes the result, and `gate` keeps in float whatever parity
needs. See docs/reference/vitnr.md.
"""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime reads this as it loads
