"""Bundles: a compiled model and its manifest. Importing this package does not import numpy."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from millside.bundle.runtime import Bundle


def load_bundle(path: str | Path, trusted_keys: Sequence[Path] = (), *, cpu: str | None = None) -> "Bundle":
    """Check a bundle's signature, hash and platform, load it, and run its golden vectors on this CPU.

    `cpu` forces a tree model's code path: avx512, avx2 or plain. Default: $MILLSIDE_CPU, else the best.
    """
    from millside.bundle.manifest import read_bundle
    from millside.bundle.runtime import Bundle

    return Bundle(*read_bundle(Path(path), trusted_keys), cpu=cpu)
