"""The inputs that come from earlier coils. Training and serving both reach them through `Memory`."""

from collections.abc import Sequence
from dataclasses import dataclass

from millside.core.line.setpoint import Bending, Heater
from millside.core.names import CHANGES, SPANS
from millside.core.records import Decision, Outcome, Value

ERROR_WEIGHT = 0.4
GAUGE_WEIGHT = 0.2
GAUGE_OUTLIER = 0.15  # a gauge this far from the target is reading a stop or another coil


@dataclass
class Coil:
    """What is remembered of one coil."""

    id: str
    values: dict[str, Value]  # its good inputs, in engineering units
    gap: float | None = None
    decision: Decision | None = None
    trim_effect: float = 0.0  # of the trim that was applied, µm
    outcome: Outcome | None = None

    def number(self, name: str | None) -> float | None:
        value = self.values.get(name or "")
        return None if isinstance(value, str) else value

    def error(self, law: Bending) -> float | None:
        """The crown error that Level 2's preset alone would have given."""
        target = self.number(law.target)
        if target is None or self.outcome is None or self.outcome.measured is None or not self.outcome.good:
            return None
        return self.outcome.measured - target - self.trim_effect

    def pause(self) -> float:
        reported = self.outcome.gap if self.outcome else None
        return (self.gap if reported is None else reported) or 0.0


def campaign_totals(bars: Sequence[Coil], open_gap_s: float) -> dict[str, float]:
    """The crown paper's 19 campaign inputs, for the bar that follows `bars`."""
    done = [bar.outcome for bar in bars if bar.outcome]
    series = {
        "Lm": [outcome.length or 0.0 for outcome in done],
        "Lw": [outcome.rolling_time or 0.0 for outcome in done],
        "Lr": [*(bar.pause() for bar in bars), open_gap_s][1:],  # the first bar has no gap
    }
    totals = {"NO": len(bars) + 1.0}
    for name, values in series.items():
        totals[name] = float(sum(values))
        totals |= {f"{name}{span}": float(sum(values[-span:])) for span in SPANS}
    return totals


def error_history(law: Bending, bars: Sequence[Coil]) -> dict[str, float]:
    last = smoothed = 0.0
    for bar in bars:
        if (error := bar.error(law)) is not None:
            last, smoothed = error, smoothed + ERROR_WEIGHT * (error - smoothed)
    return {"last_error": last, "smoothed_error": smoothed}


def changes(law: Bending, before: Coil, now: Coil) -> dict[str, float]:
    names = (law.width, law.per_stand(law.thickness)[-1], law.carbon, law.target)
    pairs = {
        change: (before.number(name), now.number(name)) for change, name in zip(CHANGES, names, strict=True)
    }
    return {change: new - old for change, (old, new) in pairs.items() if old is not None and new is not None}


def gauge_bias(heater: Heater, bias: float, before: Coil, now: Coil) -> float:
    """The running bias after one more reading. At a request, the gauge still shows the coil before."""
    reading, target = now.number(heater.coating_gauge), before.number(heater.coating_target)
    if reading is None or target is None or abs(reading - target) > GAUGE_OUTLIER * target:
        return bias
    return bias + GAUGE_WEIGHT * (reading - target - bias)
