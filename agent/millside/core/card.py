"""The model card: what the agent must know about a model, whatever engine runs it."""

import re
import unicodedata
from typing import Any, Literal

from pydantic import BaseModel

_WHOLE = re.compile(r"^(\d+)[.,]0+$")


def fold(text: str) -> str:
    """The form in which names and categories are compared: case, width and stray spaces do not count."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def label(value: float | str) -> str:
    """A category as text, so that class 3 is the same whether it comes as 3.0, "3" or "3.0"."""
    return _WHOLE.sub(r"\1", value.strip()) if isinstance(value, str) else f"{value:.15g}"


class CardInput(BaseModel, frozen=True):
    name: str
    low: float | None = None  # the training range
    high: float | None = None
    steady: bool = False  # barely varied in training, so its range says nothing about later coils
    categories: tuple[str, ...] | None = None  # a text input: the model gets the position in this list

    def allowed(self, margin: float) -> tuple[float, float] | None:
        """The training range, widened by a share of its span. None for an input that gets no such check."""
        if self.steady or self.low is None or self.high is None:
            return None
        slack = margin * (self.high - self.low)
        return self.low - slack, self.high + slack

    def code(self, value: float | str) -> int | None:
        """The number that the model takes for a category, or None if it was not trained on it."""
        wanted = fold(label(value))
        return next((i for i, known in enumerate(self.categories or ()) if fold(known) == wanted), None)


class Card(BaseModel, frozen=True):
    model: str  # lightgbm, xgboost, random-forest, vitnr or onnx
    inputs: tuple[CardInput, ...]
    target: str | None = None
    line: str | None = None  # the line file it was made for; None fits any line
    origin: Literal["measured", "simulated", "unknown"] = "unknown"
    form: Literal["absolute", "error"] = "absolute"  # "error": measured crown minus the target crown
    scores: dict[str, float | None] = {}  # on held-out rows: rmse, mae, coverage and so on
    interval: float | None = None  # half-width of the conformal 90 % interval
    lost_to_formula: bool = False
    history: dict[str, Any] | None = None  # the line's settings by which `predict` reads a history file
