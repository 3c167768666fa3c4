"""Timing helpers that the benchmarks share. Rivals take turns, so that a noisy moment hits all alike."""

import os
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import numpy as np

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "millside-benchmarks"
Calls = Mapping[str, Callable]


def seconds(call: Callable, *arguments) -> float:
    """The wall time of one call."""
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def warm(calls: Calls, inputs: Sequence, budget_s: float = 0.3, rounds: int = 3) -> dict[str, float]:
    """Median seconds a call, back to back. Each call gets the next of `inputs`, as each coil is new."""
    samples = {name: [] for name in calls}
    for name, call in list(calls.items()) * rounds:
        call(inputs[-1])
        end = time.perf_counter() + budget_s / rounds
        for argument in cycle(inputs):
            samples[name].append(seconds(call, argument))
            if time.perf_counter() > end:
                break
    return {name: statistics.median(times) for name, times in samples.items()}


@cache
def _ballast() -> np.ndarray:
    return np.ones(128 << 20, np.uint8)


def cold(calls: Calls, inputs: Sequence, repeats: int = 15) -> dict[str, float]:
    """Median seconds a call, each after 128 MB of other data has been written through the CPU's caches."""
    samples = {name: [] for name in calls}
    for argument in islice(cycle(inputs), repeats):
        for name, call in calls.items():
            _ballast()[::64] += 1
            samples[name].append(seconds(call, argument))
    return {name: statistics.median(times) for name, times in samples.items()}


def figure(value: float) -> str:
    """Three significant digits, with no exponent."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def print_table(header: Sequence[str], rows: Iterable[Sequence]) -> None:
    """A Markdown table. Floats go through `figure`."""
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(figure(cell) if isinstance(cell, float) else str(cell) for cell in row), "|")
    print(flush=True)
