"""Whether the crown moves against the trims, as where a sign is wrong in the PLC or the gauge."""

from collections.abc import Sequence

from millside.core.coil import Coil
from millside.core.scores import capped, rms
from millside.laws.bending.features import ERROR_WEIGHT

# Over the latest bars, the evidence that stops trimming. Ordinary simulated rolling stays under 14.
LATEST_BARS, FEWEST_BARS, LIMIT = 120, 12, 17


def works_backwards(bars: Sequence[Coil], least_noise: float) -> bool:
    """Page's CUSUM of the log-likelihood ratio of a gain of -1 to a gain of 1."""
    # What earlier trims failed to do is in the smoothed error, and so in the prediction, already. So only the
    # new part of each trim is compared with what the crown did.
    news, smoothed = [], 0.0
    for bar in bars[-LATEST_BARS:]:
        if (surprise := _surprise(bar)) is not None:
            news.append((bar.trim_effect - smoothed, surprise - smoothed))
            smoothed += ERROR_WEIGHT * (bar.trim_effect - smoothed)
    if len(news) < FEWEST_BARS:
        return False
    gain = sum([trim * seen for trim, seen in news]) / max(sum([trim * trim for trim, _ in news]), 1e-9)
    noise, total = max(rms([seen - gain * trim for trim, seen in news]), least_noise), 0.0
    for trim, seen in news:
        total = max(0.0, total - 2 * trim * capped(seen, 2 * noise) / noise**2)
    return total > LIMIT


def _surprise(bar: Coil) -> float | None:
    """The measured error, less the one that was predicted for the preset."""
    decision, right = bar.decision, bar.right_value
    if decision is None or right is None or (predicted := decision.prediction) is None:
        return None
    if bar.is_new_product:  # its offset would look like a trim that has failed
        return None
    if decision.source == "model":  # its correction learns what wrong trims do, and would hide that
        predicted -= decision.corrected_by or 0.0
    return right + bar.trim_effect - predicted
