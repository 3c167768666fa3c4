"""The line file's fallback formula."""

from millside.config.fields import FeatureName, InputName, Section


class Classes(Section):
    input: InputName
    """The input that holds the steel class."""
    intercepts: dict[str, float]
    """Added for each class. A class that is not listed gets no recommendation."""


class Formula(Section):
    intercept: float = 0.0
    """The constant."""
    terms: dict[FeatureName, float] = {}
    """The coefficient of each input."""
    classes: Classes | None = None
    """A further constant for each steel class."""
