"""A bar's inputs that come from the bars before it. One that is mapped to a tag is read instead."""

from collections.abc import Sequence
from statistics import median

from millside.core.coil import Coil

SPANS = (1, 2, 4, 8, 15)
TOTALS = {total: tuple(f"{total}{span}" for span in ("", *SPANS)) for total in ("Lm", "Lw", "Lr")}
CAMPAIGN = ("NO", *TOTALS["Lm"], *TOTALS["Lw"], *TOTALS["Lr"])
ERRORS = ("last_error", "smoothed_error")
CHANGES = ("d_width", "d_thickness", "d_carbon", "d_target")
LEVEL2_ERROR = "level2_error"
DERIVED = (*CAMPAIGN, *ERRORS, *CHANGES, LEVEL2_ERROR)

ERROR_WEIGHT = 0.4
ERROR_MEMORY = 40  # bars; an older error has less than a billionth of its weight left


def campaign_totals(
    bars: Sequence[Coil | None], earlier: Sequence[Coil], awaited: int, open_gap_s: float | None
) -> dict[str, float]:
    """The crown paper's 19 campaign inputs for the bar after `bars`.

    A missed bar, which is None, is an ordinary bar of unknown size. What is unknown is taken as the median of
    this campaign's bars, or else of the `earlier` ones. With neither, that total is left out.
    """
    rolled = bars[: max(0, len(bars) - awaited)]
    _, *gaps = [*(_amount(bar, "gap") for bar in bars), open_gap_s]  # the first bar has no gap
    totals = {"NO": len(bars) + 1.0}
    for total, part in (("Lm", "length"), ("Lw", "rolling_time"), ("Lr", "gap")):
        values = gaps if part == "gap" else [_amount(bar, part) for bar in rolled]
        known = [value for value in values if value is not None]
        if len(known) < len(values):
            sample = known or [value for bar in earlier if (value := _amount(bar, part)) is not None]
            if not sample:
                continue
            usual = median(sample)
            known = [usual if value is None else value for value in values]
        latest = [sum(known[-span:], 0.0) for span in SPANS]
        totals.update(zip(TOTALS[total], [sum(known, 0.0), *latest], strict=True))
    return totals


def error_history(bars: Sequence[Coil], awaited: int) -> dict[str, float]:
    """Level 2 goes on adapting, so an error means less and less while the bars after it have no result."""
    last = smoothed = 0.0
    without_result = 0
    for bar in bars[-ERROR_MEMORY : -awaited or None]:
        if (error := bar.right_value) is not None:
            last, without_result = error, 0
            smoothed += ERROR_WEIGHT * (last - smoothed)
            continue
        without_result += 1
        if without_result > 1:  # one cobble changes nothing
            last, smoothed = (1 - ERROR_WEIGHT) * last, (1 - ERROR_WEIGHT) * smoothed
    return {"last_error": last, "smoothed_error": smoothed}


def change_in(name: str, new: float, bars: Sequence[Coil]) -> float:
    """Since the last bar of the campaign that had a good value."""
    for bar in reversed(bars):
        if (old := bar.number(name)) is not None:
            return new - old
    return 0.0


def _amount(bar: Coil | None, part: str) -> float | None:
    """A bar's length, rolling time or gap. A cobble may come without the first two."""
    if bar and part == "gap":
        return bar.gap
    if bar is None or bar.outcome is None:
        return None
    stated: float | None = getattr(bar.outcome, part)
    return 0.0 if stated is None and bar.outcome.measured is None else stated
