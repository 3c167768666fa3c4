"""A bar's inputs that come from the bars before it."""

from collections.abc import Sequence

from millside.core.coil import Coil
from millside.core.records import Outcome
from millside.laws.bending.names import SPANS, TOTALS
from millside.laws.bending.settings import MillSettings

ERROR_WEIGHT = 0.4
ERROR_MEMORY = 40  # bars; an older error has less than a billionth of its weight left


def campaign_totals(bars: Sequence[Coil], awaited: int, open_gap_s: float | None) -> dict[str, float]:
    """The crown paper's 19 campaign inputs for the bar after `bars`. A total with a hole is left out."""
    rolled = [bar.outcome for bar in _without_awaited(bars, awaited)]
    _, *gaps = [*(bar.gap for bar in bars), open_gap_s]  # the first bar has no gap
    series: dict[str, Sequence[float | None]] = {
        "Lm": [_amount(outcome, outcome.length) if outcome else None for outcome in rolled],
        "Lw": [_amount(outcome, outcome.rolling_time) if outcome else None for outcome in rolled],
        "Lr": gaps,
    }
    totals = {"NO": len(bars) + 1.0}
    for total, values in series.items():
        known = [value for value in values if value is not None]
        if len(known) == len(values):
            latest = [sum(known[-span:], 0.0) for span in SPANS]
            totals.update(zip(TOTALS[total], [sum(known, 0.0), *latest], strict=True))
    return totals


def error_history(bars: Sequence[Coil], awaited: int) -> dict[str, float]:
    last = smoothed = 0.0
    for bar in _without_awaited(bars[-ERROR_MEMORY:], awaited):
        if bar.right_value is not None:
            last = bar.right_value
            smoothed += ERROR_WEIGHT * (last - smoothed)
    return {"last_error": last, "smoothed_error": smoothed}


def changes(law: MillSettings, bars: Sequence[Coil], now: Coil) -> dict[str, float]:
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


def _without_awaited(bars: Sequence[Coil], awaited: int) -> Sequence[Coil]:
    """The last `awaited` bars do not count as rolled yet."""
    return bars[: max(0, len(bars) - awaited)]


def _amount(outcome: Outcome, stated: float | None) -> float | None:
    """A cobble may come without a length or a time."""
    return 0.0 if stated is None and outcome.measured is None else stated
