"""The line file's `setpoint.quality`: what a coil's measured quality says about its setpoint."""

from typing import Self

from pydantic import model_validator

from millside.config.fields import Section, Span

MUCH_STEEPER = 1.5


class Quality(Section):
    target: float
    """The quality to aim for, such as the coating's iron in %."""
    good: Span
    """A coil outside these is spoilt."""
    slope: float
    """The quality's change per unit of the setpoint."""
    trust_slope: bool = False
    """Goes by `slope` even where the history shows a much steeper one, or the opposite sign."""

    @model_validator(mode="after")
    def _can_be_steered(self) -> Self:
        if self.slope == 0:
            raise ValueError("slope must not be 0")
        if not self.is_good(self.target):
            raise ValueError("target must be inside good")
        return self

    def is_good(self, measured: float) -> bool:
        low, high = self.good
        return low <= measured <= high

    @property
    def margin(self) -> float:
        """From the target to the nearer end of `good`. A target at one end takes a quarter of the width."""
        low, high = self.good
        return max(min(self.target - low, high - self.target), (high - low) / 4)

    @property
    def spoiling_distance(self) -> float:
        """How far a setpoint must be off to spoil a coil."""
        return self.margin / abs(self.slope)

    def widths_outside(self, measured: float) -> float:
        """How far a reading is outside `good`, in widths of that window."""
        low, high = self.good
        return max(low - measured, measured - high, 0) / (high - low)

    def overshoot(self, history_slope: float | None) -> float:
        """How many times too large its steps are, where the history shows a much steeper slope. Else 1.

        Operators' reactions make the history's slope too flat rather than too steep, so that is a sure sign.
        """
        ratio = (history_slope or 0.0) / self.slope
        return ratio if ratio > MUCH_STEEPER and not self.trust_slope else 1.0

    def right_setpoint(self, used: float, measured: float) -> float:
        """The setpoint that would have hit the target.

        Far from the target the slope no longer holds, so a miss counts for at most the width of `good`.
        """
        low, high = self.good
        width = high - low
        miss = max(-width, min(width, self.target - measured))
        return used + miss / self.slope
