"""What a user may choose about a training run."""

from dataclasses import dataclass, field
from typing import Any

Params = dict[str, Any]

COMPILABLE = ("lightgbm", "xgboost", "random-forest", "vitnr")
SPLITS = ("time", "random", "stratified")
CLEANING = ("missing", "pauta", "grubbs", "zscore", "pearson", "minmax")
TUNERS = ("ei", "ucb", "pi", "tpe", "de")

# Each paper's procedure, as the options that it stands for.
PAPERS: dict[str, Params] = {
    "crown": {
        "size": "paper",
        "split": "random",
        "clean": ("missing", "pauta", "grubbs"),
        "form": "absolute",
        "tuner": "ei",
    },
    "ih": {"size": "paper", "split": "stratified", "clean": ("zscore", "pearson", "minmax"), "tuner": "tpe"},
}


@dataclass(frozen=True)
class Options:
    target: str | None = None
    ignore: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()  # in place of the automatic choice
    time: str | None = None
    group: str | None = None
    form: str = "error"  # for a mill; any other line's model is absolute
    model: str = "lightgbm"
    size: str = "compact"
    paper: str | None = None  # whose preset, where both papers have one
    params: Params = field(default_factory=dict)
    epochs: int | None = None
    split: str = "time"
    clean: tuple[str, ...] = ()
    trials: int = 0
    budget_s: float | None = None  # for tuning one model
    tuner: str | None = None
    study: str | None = None
    seed: int = 0
    quick: bool = False
    page: bool = True
    progress: bool = False
