"""The two clocks, and how times are spelled."""

import time
from datetime import UTC, datetime

_EPOCH = time.time() - time.monotonic()


def steady() -> float:
    """Never steps while the agent runs, and is near the wall clock, so durations also span a restart."""
    return _EPOCH + time.monotonic()


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def seconds(iso_time: str) -> float:
    return datetime.fromisoformat(iso_time).timestamp()


def local(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")
