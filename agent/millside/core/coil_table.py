"""The table of coils that the correction learns from, and the bound on what it may do.

The table comes from the latest coils' records alone, so a restart finds the same one.
"""

import math
import struct
from array import array
from collections.abc import Iterable

from millside.core.coil import Coil
from millside.core.correction import HINTS, Correction
from millside.core.faults import Refusal
from millside.core.inputs import Inputs, model_row
from millside.core.line import Line
from millside.core.model_card import Card
from millside.core.records import Decision

RESULT = struct.Struct("2d")
NO_RESULT = RESULT.pack(math.nan, math.nan)

LIMIT_RMSES = 10
ANY_MARGIN = 1e9  # the training range was checked when the coil was decided
NO_CORRECTION = Correction(0.0, None)


def correction_limit(card: Card, line: Line | None) -> float:
    """How far the correction may move the model's answer. Infinite only with neither a line nor a score."""
    if line and line.model.max_correction is not None:
        return line.model.max_correction
    limit = LIMIT_RMSES * (card.scores.get("rmse") or math.inf)
    if line is None:
        return limit
    low, high = line.law.limits
    return min(limit, line.law.defaults.max_correction or (high - low) / 4)


class CoilTable:
    """Packs the coils that one model has answered, as rows of doubles."""

    def __init__(self, line: Line, card: Card, bundle: str | None) -> None:
        self.law, self.card, self.bundle = line.law, card, bundle
        self._packed: dict[int, tuple[Decision, bytes]] = {}  # by the decision's id(), so it is kept too

    def pack(self, coils: Iterable[tuple[Coil, Decision | None]]) -> bytes:
        """Each coil comes with a decision: its own, or a candidate model's during a replay.

        Without any result there is nothing to learn, and the table is empty.
        """
        parts, packed = [], {}
        for coil, decision in coils:
            if decision is None or decision.model is None or decision.bundle != self.bundle:
                continue
            key = id(decision)
            _, answer = packed[key] = self._packed.get(key) or (decision, self._answer(coil, decision))
            if answer:
                parts += [self._result(coil), answer]
        self._packed = packed
        results = parts[::2]
        return b"".join(parts) if any(result is not NO_RESULT for result in results) else b""

    def _result(self, coil: Coil) -> bytes:
        outcome, right = coil.outcome, coil.right_value
        # A step test's bar teaches nothing, since the gain of its trim is still in question.
        if outcome is None or right is None or (coil.decision and coil.decision.step):
            return NO_RESULT
        reading = outcome.quality if self.law.quality else outcome.measured
        return RESULT.pack(right + self._aim(coil), math.nan if reading is None else reading)

    def _answer(self, coil: Coil, decision: Decision) -> bytes:
        """Empty for a coil that cannot be learned from."""
        low, high = self.law.limits
        if decision.model is None or not low <= decision.model <= high:
            return b""
        try:
            row = model_row(self.card, Inputs(decision.situation.derived | coil.values), ANY_MARGIN)
        except Refusal:
            return b""
        correction = decision.correction or NO_CORRECTION
        own = decision.model - correction.amount + self._aim(coil)
        half_width = correction.half_width or self.card.interval or math.nan
        hints = correction.hints if len(correction.hints) == len(HINTS) else [0.0] * len(HINTS)
        return array("d", [own, correction.amount, half_width, *hints, *row]).tobytes()

    def _aim(self, coil: Coil) -> float:
        """An absolute model's answer includes the law's aim. The law's prediction does not."""
        return (coil.number(self.law.aim_input) or 0.0) if self.card.form == "absolute" else 0.0
