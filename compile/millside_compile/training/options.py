"""What a user may choose about a training run."""

from dataclasses import dataclass, field
from typing import Any

COMPILABLE = ("lightgbm", "xgboost", "random-forest", "vitnr")
SPLITS = ("time", "random", "stratified")


@dataclass(frozen=True)
class Options:
    target: str | None = None
    ignore: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()  # in place of the automatic choice
    categories: tuple[str, ...] = ()  # numbers that are names
    quantities: tuple[str, ...] = ()  # numbers that only look like names
    time: str | None = None
    group: str | None = None
    form: str = "error"  # for a mill; any other line's model is absolute
    model: str = "lightgbm"
    models: tuple[str, ...] = ()  # for `compare`, in place of all
    size: str = "compact"
    paper: str | None = None  # whose preset, where both papers have one
    params: dict[str, Any] = field(default_factory=dict)
    epochs: int | None = None
    split: str = "time"
    clean: tuple[str, ...] = ()
    trials: int = 0
    budget_s: float | None = None  # for tuning one model
    tuner: str | None = None
    study: str | None = None
    result_lag: int | None = None  # in place of the line file's
    held_out: int = 0  # the newest rows of the journal's export, which are left out with all that follows
    seed: int = 0
    quick: bool = False
    page: bool = True
    progress: bool = False
