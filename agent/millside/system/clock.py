"""The two clocks, and how times are spelled."""

import time
from datetime import UTC, datetime

BOOTED = time.time() - time.monotonic()  # when the machine started, by the wall clock of the agent's start


def steady() -> float:
    """Never steps while the agent runs, and is near the wall clock, so durations also span a restart."""
    return BOOTED + time.monotonic()


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def seconds(iso_time: str) -> float:
    return datetime.fromisoformat(iso_time).timestamp()


def local(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")
