"""The inputs that come from earlier coils. Training and serving both reach them through `Memory`."""

from collections.abc import Sequence
from dataclasses import dataclass

from millside.config.setpoint import Bending, Heater
from millside.core.names import SPANS, TOTALS
from millside.core.records import Decision, Outcome, Value

ERROR_WEIGHT = 0.4
ERROR_MEMORY = 40  # bars; an older error has less than a billionth of its weight left
GAUGE_WEIGHT = 0.2
GAUGE_OUTLIER = 0.15  # a gauge this far from the target is reading a stop or another coil


@dataclass(slots=True)
class Coil:
    """What is remembered of one coil."""

    id: str
    values: dict[str, Value]  # its good inputs, in engineering units
    steady: float | None = None  # when it was asked for
    gap: float | None = None  # the pause before it, s
    decision: Decision | None = None
    after_break: bool = False  # requests before it may have been missed
    accepted: bool | None = None  # the PLC's own word on the setpoint
    applied: bool = False
    trim_effect: float = 0.0  # of the trim that was applied, µm
    outcome: Outcome | None = None
    error: float | None = None  # mill: the crown error that Level 2's preset alone would have given

    def number(self, name: str | None) -> float | None:
        value = self.values.get(name or "")
        return None if isinstance(value, str) else value


def untrimmed_error(law: Bending, bar: Coil) -> float | None:
    """None for a cobble, and for a reading that no bar could have."""
    target, outcome = bar.number(law.target), bar.outcome
    if target is None or outcome is None or outcome.measured is None or not outcome.good:
        return None
    error = outcome.measured - target - bar.trim_effect
    return error if law.limits[0] <= error <= law.limits[1] else None


def campaign_totals(bars: Sequence[Coil], awaited: int, open_gap_s: float | None) -> dict[str, float]:
    """The crown paper's 19 campaign inputs for the bar after `bars`, the last `awaited` of which do not
    count as rolled yet. A total with a hole in it is left out."""
    done = [bar.outcome for bar in bars[: max(0, len(bars) - awaited)]]
    # A cobble may come without a length or a time.
    series: tuple[Sequence[object], ...] = (
        [o and (o.length if o.measured is not None else o.length or 0.0) for o in done],
        [o and (o.rolling_time if o.measured is not None else o.rolling_time or 0.0) for o in done],
        [*[bar.gap for bar in bars], open_gap_s][1:],  # the first bar has no gap
    )
    totals = {"NO": len(bars) + 1.0}
    for names, values in zip(TOTALS.values(), series, strict=True):
        known = [value for value in values if isinstance(value, float | int)]
        if len(known) == len(values):
            sums = [sum(known[-span:], 0.0) for span in (0, *SPANS)]
            totals.update(zip(names, sums, strict=True))
    return totals


def error_history(bars: Sequence[Coil], awaited: int) -> dict[str, float]:
    last = smoothed = 0.0
    for bar in bars[-ERROR_MEMORY : -awaited or None]:
        if bar.error is not None:
            last, smoothed = bar.error, smoothed + ERROR_WEIGHT * (bar.error - smoothed)
    return {"last_error": last, "smoothed_error": smoothed}


def changes(law: Bending, bars: Sequence[Coil], now: Coil) -> dict[str, float]:
    """Since the last bar of the campaign that had a good value."""
    steps = {}
    for change, name in law.compared().items():
        if (new := now.number(name)) is not None:
            steps[change] = 0.0
            for bar in reversed(bars):
                if (old := bar.number(name)) is not None:
                    steps[change] = new - old
                    break
    return steps


def gauge_bias(heater: Heater, bias: float, before: Coil, now: Coil) -> float:
    """The running bias after one more reading. At a request, the gauge still shows the coil before."""
    reading, target = now.number(heater.coating_gauge), before.number(heater.coating_target)
    if reading is None or target is None or abs(reading - target) > GAUGE_OUTLIER * target:
        return bias
    return bias + GAUGE_WEIGHT * (reading - target - bias)
