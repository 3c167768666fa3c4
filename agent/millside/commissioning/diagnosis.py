"""What `doctor` says about one thing that it has checked."""

from dataclasses import dataclass
from typing import Literal

Level = Literal["ok", "warn", "fail"]


@dataclass
class Diagnosis:
    level: Level
    text: str
    remedy: str = ""
