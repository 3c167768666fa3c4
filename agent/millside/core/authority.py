"""How far results may move a setpoint, and what happens when they ask for more.

No test can tell a gauge that drifts from a plant that drifts. So each setpoint stays within the authority of
its anchor: the model's own answer, plus the baseline that a person has accepted.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, median

from pydantic import BaseModel

from millside.core.coil import Coil
from millside.core.line import Line
from millside.core.model_card import Card
from millside.core.records import Switch
from millside.core.scores import capped, rms

ACCEPTED, REJECTED = "correction.accepted", "correction.reset"  # a person's two words, as switches
MEASURED_SLOPE = "slope.measured"  # a switch, whose value a step test has found

LIMIT_RMSES = 10
SHARE, MEASURED_SHARE = 0.25, 0.5  # of the distance that spoils a coil: before a step test, and after one
TOO_FAR = 0.6  # a setpoint that misses by this share of that distance begins to spoil coils
SURELY_TOO_FAR = 1.9  # the sum of misses beyond that, each counting up to 1: five spoilt coils in a row
LEVEL_RESULTS, SURE = 40, 3  # the level is judged on so many results, by so many standard errors
LATEST_RESULTS, FEWEST_RESULTS = 20, 4
# A slope that is half too flat asks for twice the true shift. So this share of what rests on the slope is not
# taken at once: so many results later, they show whether it is needed.
UNSURE_SHARE, SETTLING_RESULTS = 1 / 3, 12

Asked = tuple[Coil, float]  # a coil, and how far from its anchor the right value was


class Shift(BaseModel, frozen=True):
    """What the results ask for. It is the value of the alarm's switch, and of the person's answer."""

    first: int  # the journal's id of the coil with which it began
    amount: float
    products: dict[str, float] = {}  # those that ask for another amount
    unsure: float = 0.0  # the part that waits for the next results
    earlier: float = 0.0  # the part that was taken at once, if this is the rest
    takes_back: "Shift | None" = None  # an accepted one, with a reset

    @classmethod
    def of_switch(cls, switch: Switch) -> "Shift":
        return cls.model_validate_json(switch.value)

    def of(self, product: str) -> float:
        """What is taken now."""
        return self.products.get(product, self.amount - self.unsure)


def correction_limit(card: Card, line: Line | None) -> float:
    """The largest correction that is worth working out. Infinite only with neither a line nor a score."""
    if line and line.model.max_correction is not None:
        return line.model.max_correction
    limit = LIMIT_RMSES * (card.scores.get("rmse") or math.inf)
    if line is None:
        return limit
    low, high = line.law.limits
    return min(limit, line.law.defaults.max_correction or (high - low) / 4)


def authority(card: Card, line: Line | None, measured_slope: float | None = None) -> float:
    """How far results may move a setpoint from its anchor."""
    if line is None or line.law.quality is None or not line.keeps_its_level:
        return correction_limit(card, line)
    quality = line.law.quality
    if measured_slope and measured_slope * quality.slope > 0:
        return MEASURED_SHARE * quality.margin / max(abs(quality.slope), abs(measured_slope))
    return SHARE * quality.spoiling_distance / quality.overshoot(card.quality_slope)


def asked_for(line: Line, coils: Sequence[Coil]) -> list[Asked]:
    """Of the believed results. A trim's anchor is the preset."""
    asked = []
    for coil in coils:
        right, anchor = coil.right_value, 0.0 if line.law.gives_trims else coil.anchor
        if right is not None and anchor is not None and not (coil.outdated or coil.on_probation):
            asked.append((coil, right - anchor))
    return asked


def asked_since(first: int, asked: Sequence[Asked]) -> list[Asked]:
    return [(coil, amount) for coil, amount in asked if coil.request >= first]


def level_past(asked: Sequence[Asked], low: float, high: float, *, surely: bool) -> bool:
    """Whether the latest results ask for a level outside these bounds."""
    amounts = [amount for _, amount in asked[-LEVEL_RESULTS:]]
    level = fmean(amounts)
    chance = SURE * rms(amount - level for amount in amounts) / math.sqrt(len(amounts)) if surely else 0.0
    return not low - chance <= level <= high + chance


def would_spoil(amounts: Sequence[float], bound: float, distance: float) -> bool:
    """Whether even a setpoint at the bound spoils coils, by the gauge's word: Page's CUSUM, each way."""
    for sign in (1, -1):
        total = 0.0
        for amount in amounts:
            miss = (sign * amount - bound) / distance
            total = max(0.0, total + max(0.0, min(miss, 1.0)) - TOO_FAR)
            if total > SURELY_TOO_FAR:
                return True
    return False


def within_reach(asked: Sequence[Asked], bound: float, distance: float) -> bool:
    """Whether setpoints inside the bound would have made good coils of late."""
    latest = [amount for _, amount in asked[-LATEST_RESULTS:]]
    if len(latest) < LATEST_RESULTS or would_spoil(latest, bound, distance):
        return False
    return fmean(max(0.0, abs(amount) - bound) / distance for amount in latest) < TOO_FAR / 2


def onset(asked: Sequence[Asked]) -> int:
    """The id of the coil from which on the results most surely ask for a shift."""
    total, best, first = 0.0, -1.0, 0
    for count, (coil, amount) in enumerate(reversed(asked), 1):
        total += amount
        if total * total / count > best:
            best, first = total * total / count, coil.request
    return first


def shift_since(line: Line, first: int, asked: Sequence[Asked]) -> Shift:
    """A product gets an amount of its own where the common one would come near to spoiling its coils."""
    since = asked_since(first, asked)
    if (quality := line.law.quality) is None:
        return Shift(first=first, amount=median(amount for _, amount in since[-LEVEL_RESULTS:]))
    apart = quality.spoiling_distance / 2
    # If one product was off earlier, the other products' results since then show whether they are off too.
    for own in _by_product(asked).values():
        if own[-1][0].request >= first and abs(_latest_level(own[-FEWEST_RESULTS:])) > apart:
            since = max(since, asked_since(onset(own), asked), key=len)
    by_product = _by_product(since)
    levels = {name: _latest_level(own) for name, own in by_product.items()}
    weights = {name: min(len(own), FEWEST_RESULTS) for name, own in by_product.items()}
    common = median(level for name, level in levels.items() for _ in range(weights[name]))
    well_known = [name for name, weight in weights.items() if weight == FEWEST_RESULTS]
    products = {name: levels[name] for name in well_known if abs(levels[name] - common) > apart}
    moves = [(coil.claimed or 0) - (coil.setpoint_used or 0) for coil, _ in since[-LATEST_RESULTS:]]
    unsure = 0.0 if products else median(moves) * UNSURE_SHARE  # the moves rest on the slope
    return Shift(first=since[0][0].request, amount=common, products=products, unsure=unsure)


def _latest_level(asked: Sequence[Asked]) -> float:
    return median(amount for _, amount in asked[-SETTLING_RESULTS:])


def rest_of(shift: Shift, line: Line, coils: Sequence[Coil]) -> Shift | None:
    """What the next results show to be left of an accepted shift, within the part that was unsure."""
    if not shift.unsure or len(asked := asked_for(line, coils)) < SETTLING_RESULTS:
        return None
    rest = capped(fmean(amount for _, amount in asked), abs(shift.unsure))
    return Shift(first=shift.first, amount=rest, earlier=shift.amount - shift.unsure)


def _by_product(asked: Sequence[Asked]) -> dict[str, list[Asked]]:
    grouped = defaultdict(list)
    for coil, amount in asked:
        grouped[coil.product].append((coil, amount))
    return grouped
