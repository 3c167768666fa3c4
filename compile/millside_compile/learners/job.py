"""What a learner is given, what it gives back, and how a kind of model is described."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from millside_compile.features.inputs import Floats

Params = dict[str, Any]
# Two whole numbers bound a count. Any other span is searched on a log scale if it is over 50 times its start.
Space = dict[str, tuple[int, int] | tuple[float, float] | list[str] | list[int]]

SMALL_CELLS = 2_000_000


@dataclass(frozen=True)
class Job:
    x: Floats
    y: Floats
    params: Params
    check: tuple[Floats, Floats] | None = None  # rows on which to stop early
    categories: dict[int, int] = field(default_factory=dict)
    seed: int = 0
    minmax: bool = False
    progress: bool = False
    deadline: float = math.inf  # on the monotonic clock

    def seconds_left(self) -> float:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return left

    @property
    def threads(self) -> int:
        """Boosting a small table gains little from a second thread, and stalls on a busy machine."""
        return 1 if self.x.size < SMALL_CELLS else cores()


@dataclass(frozen=True)
class Fitted:
    predict: Callable[[Floats], Floats]
    save: Callable[[Path], object] | None = None
    rounds: int | None = None  # the trees or epochs after which the check rows were met best
    body_share: float = 1.0  # how much of a network's answer the check rows bore out


def cores() -> int:
    return int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1)


@dataclass(frozen=True)
class ModelKind:
    fit: Callable[[Job], Fitted]
    compact: list[Params] = field(default_factory=list)  # the validation rows choose between these
    papers: dict[str, Params] = field(default_factory=dict)
    space: Space = field(default_factory=dict)
    paper_space: Space = field(default_factory=dict)  # what changes in it at the paper's size
    tuner: str = "tpe"
    file: str | None = None  # in a train folder, for those that compile
    network: bool = False  # it is fitted once, and stops early on one fold
