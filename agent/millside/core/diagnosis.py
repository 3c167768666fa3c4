"""What `doctor` or `tags check` says about one thing that it has checked."""

from dataclasses import dataclass
from typing import Literal

Level = Literal["ok", "warn", "fail"]
CLOCK_SLACK_S = 60


@dataclass
class Diagnosis:
    level: Level
    text: str
    remedy: str = ""
