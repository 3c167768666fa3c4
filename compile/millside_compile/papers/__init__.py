"""What exists only to reproduce the two papers: their other models, cleaning steps and tuners.

A default run of `train` uses none of it.
"""

from typing import Any

CLEANING = ("missing", "pauta", "grubbs", "zscore", "pearson", "minmax")
TUNERS = ("ei", "ucb", "pi", "tpe", "de")

# Each paper's procedure, as the options that it stands for.
PAPERS: dict[str, dict[str, Any]] = {
    "crown": {
        "size": "paper",
        "split": "random",
        "clean": ("missing", "pauta", "grubbs"),
        "form": "absolute",
        "tuner": "ei",
    },
    "ih": {"size": "paper", "split": "stratified", "clean": ("zscore", "pearson", "minmax"), "tuner": "tpe"},
}
