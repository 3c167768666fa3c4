"""The tests that say whether trims make the crown worse."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from millside.core.scores import capped, rms
from millside.laws.bending.features import ERROR_WEIGHT

# Over these latest bars, the evidence that stops trimming. Ordinary simulated rolling stays under 14 and 0.
BACKWARDS_BARS, BACKWARDS_FEWEST, BACKWARDS_LIMIT = 120, 12, 17
OVERSHOOT_BARS, OVERSHOOT_FEWEST, OVERSHOOT_LIMIT = 300, 40, 2


@dataclass(frozen=True, slots=True)
class Trimmed:
    """A bar as it was rolled, µm. The effect is 0 where no trim was applied."""

    error: float
    predicted: float
    effect: float
    step: bool = False  # the trim was a step test's, and not meant to help


def harm_done(bars: Sequence[Trimmed], least_noise: float) -> str | None:
    """Why trimming must stop, if it must."""
    latest = list(bars)[-BACKWARDS_BARS:]
    trimmed = [bar for bar in bars if bar.effect]
    if trimmed and len(latest) >= BACKWARDS_FEWEST and backwards(latest, least_noise) > BACKWARDS_LIMIT:
        return "the crown moves against the trims"
    aimed = [bar for bar in trimmed if not bar.step]
    if len(aimed) >= OVERSHOOT_FEWEST and overshoot(aimed) > OVERSHOOT_LIMIT:
        return "the trims add more error than they remove"
    return None


def backwards(bars: Sequence[Trimmed], least_noise: float) -> float:
    """The evidence that the crown moves against the trims: Page's CUSUM of the log-likelihood ratio of a gain
    of -1 to a gain of 1."""
    # What earlier trims failed to do is in the smoothed error, and so in the prediction, already. So only the
    # new part of each trim is compared with what the crown did.
    news, smoothed = [], 0.0
    for bar in bars:
        news.append((bar.effect - smoothed, bar.error - bar.predicted - smoothed))
        smoothed += ERROR_WEIGHT * (bar.effect - smoothed)
    gain = sum([trim * seen for trim, seen in news]) / max(sum([trim * trim for trim, _ in news]), 1e-9)
    noise, total = max(rms([seen - gain * trim for trim, seen in news]), least_noise), 0.0
    for trim, seen in news:
        total = max(0.0, total - 2 * trim * capped(seen, 2 * noise) / noise**2)
    return total


def overshoot(trimmed: Sequence[Trimmed]) -> float:
    """By how many standard errors the trimmed bars are worse than they would have been at the preset."""
    losses = [bar.error**2 - (bar.error - bar.effect) ** 2 for bar in trimmed]
    return sum(losses) / math.sqrt(sum([loss * loss for loss in losses]) or 1)
