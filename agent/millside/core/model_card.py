"""The model card: what the agent must know about a model, whatever engine runs it."""

from typing import Any, Literal

from pydantic import BaseModel

from millside.core.records import UsualSteps
from millside.text import category_text, name_key


class CardInput(BaseModel, frozen=True):
    name: str
    low: float | None = None  # the training range
    high: float | None = None
    gap: tuple[float, float] | None = None  # a wide stretch of that range in which no row lay
    steady: bool = False  # barely varied in training, so its range says nothing about later coils
    step: float | None = None  # its usual change from one coil to the next; 0 if it stands for whole lots
    categories: tuple[str, ...] | None = None  # a text input: the model gets the position in this list

    def allowed(self, margin: float) -> tuple[float, float] | None:
        """The training range, widened by a share of its span. None for an input that gets no such check."""
        if self.steady or self.low is None or self.high is None:
            return None
        slack = margin * (self.high - self.low)
        return self.low - slack, self.high + slack

    def left_out(self, margin: float) -> tuple[float, float]:
        """The gap, narrowed as the range is widened. With no gap, nothing lies between the two."""
        if self.gap is None or self.low is None or self.high is None:
            return 0.0, 0.0
        slack = margin * (self.high - self.low)
        return self.gap[0] + slack, self.gap[1] - slack

    def believable(self) -> tuple[float, float] | None:
        """Far wider than the training range. A value outside it is a dead sensor's, or in another unit."""
        if self.low is None or self.high is None:
            return None
        if self.low > 0:
            return self.low / 2, self.high * 2
        width = self.high - self.low
        return (self.low - width, self.high + width) if width else None

    def code(self, value: float | str) -> int | None:
        """The number that the model takes for a category, or None if it was not trained on it."""
        wanted = name_key(category_text(value))
        return next((i for i, known in enumerate(self.categories or ()) if name_key(known) == wanted), None)


class CorrectionSettings(BaseModel, frozen=True, allow_inf_nan=False):
    """Where the correction starts from, as `train` found it on validation rows."""

    result_lag: int
    weights: dict[str, float]  # of each hint
    interval: float | None = None  # half-width of the corrected answer's 90 % interval
    needed: bool = False  # the model is proven better than the formula only with its correction


class Learned(BaseModel, frozen=True):
    """Where a model's history ends. It has learned these coils, and those before them."""

    last_coils: tuple[str, ...] = ()  # their ids, the latest last
    until: float | None = None  # s since 1970, by the history's own clock, which may be in any time zone


class Card(BaseModel, frozen=True):
    model: str  # lightgbm, xgboost, random-forest, vitnr or onnx
    inputs: tuple[CardInput, ...]
    target: str | None = None
    unit: str | None = None  # the label's
    line: str | None = None  # the line file it was made for; None fits any line
    origin: Literal["measured", "simulated", "unknown"] = "unknown"
    form: Literal["absolute", "error"] = "absolute"  # "error": measured crown minus the target crown
    scores: dict[str, float | None] = {}  # on held-out rows: rmse, mae, coverage and so on
    interval: float | None = None  # half-width of the conformal 90 % interval
    correction: CorrectionSettings | None = None
    quality_slope: float | None = None  # as the history shows it, where its sign is sure
    usual_steps: UsualSteps | None = None  # between the readings of its history
    usual_gap: float = 0.0  # how far from the formula the model is in its history, where it is right
    lost_to_formula: bool = False
    objections: tuple[str, ...] = ()  # whatever else `train` holds against going live
    learned: Learned | None = None
    history: dict[str, Any] | None = None  # the line's settings by which `predict` reads a history file
