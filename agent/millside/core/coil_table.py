"""The table of coils that the correction learns from.

It comes from the latest coils' records alone, so a restart finds the same one, and so does a new bundle.
"""

import math
import struct
from array import array
from collections.abc import Iterable

from millside.core.authority import correction_limit
from millside.core.coil import Coil
from millside.core.correction import GUESSES, Correction
from millside.core.decide import open_case
from millside.core.faults import Fault, Finding
from millside.core.inputs import Inputs
from millside.core.line import Line
from millside.core.model_card import Card

CHANGING = struct.Struct("3d")  # the columns that later records can change
NO_CORRECTION = Correction(0.0, None)
NOT_ANSWERED = [math.nan] * (3 + len(GUESSES))
NOT_FOR_THE_MODEL = (Fault.NOT_APPLICABLE, Fault.TOO_SLOW, Fault.AGENT_ERROR)
PROBATION_RESULTS, QUALITY_PROBATION_RESULTS = 4, 8


class CorrectorRules:
    """What the correction must know of the line. The model's process gets this, and not the line file."""

    def __init__(self, card: Card, line: Line) -> None:
        quality = line.law.quality
        self.limit = correction_limit(card, line)
        self.result_lag = line.law.result_lag
        self.max_gap = line.max_gap
        self.range_margin = line.model.range_margin
        # With a quality, the plant's own setpoints are the anchor, and a few of them scatter too much.
        self.probation_results = QUALITY_PROBATION_RESULTS if quality else PROBATION_RESULTS
        # A product's baseline differs from the common one by at least this, or not at all.
        self.level_step = quality.spoiling_distance / 8 if quality else 0.0


class CoilTable:
    """Packs the coils that one model can answer, as rows of doubles."""

    def __init__(self, line: Line, card: Card, bundle: str | None) -> None:
        self.line, self.card, self.bundle = line, card, bundle
        self._packed: dict[int, tuple[bytes, float, bool]] = {}  # what `_fixed_part` gave, by serial

    def pack(self, coils: Iterable[Coil]) -> bytes:
        """Empty while no result has ever taught anything."""
        parts, packed, taught = [], {}, False
        for coil in coils:
            packed[coil.serial] = self._packed.get(coil.serial) or self._fixed_part(coil)
            fixed, aim, keeps_level = packed[coil.serial]
            if not fixed:
                continue
            right = coil.right_value if coil.teaches else None
            anchor, given = (coil.anchor, coil.given) if keeps_level else (None, None)
            if self.line.model.max_correction is not None or (coil.on_probation and right is None):
                anchor = None
            taught = taught or coil.outdated or right is not None or given is not None
            values = [math.nan if value is None else value + aim for value in (right, anchor, given)]
            parts += [CHANGING.pack(*values), fixed]
        self._packed = packed
        return b"".join(parts) if taught else b""

    def _fixed_part(self, coil: Coil) -> tuple[bytes, float, bool]:
        """The other columns, the law's aim, and whether the level of its setpoint binds this bundle."""
        decision, nothing = coil.decision, (b"", 0.0, False)
        if decision is None or decision.reason.fault in NOT_FOR_THE_MODEL:
            return nothing
        inputs = Inputs(dict(coil.values))
        unmapped = self.line.inputs.keys() - coil.values.keys() - decision.request.flaws.keys()
        for spec in self.card.inputs:
            if spec.name in unmapped:  # the line file did not have it yet, so it counts as unknown
                inputs.good[spec.name] = spec.categories[0] if spec.categories else math.nan
        case = open_case(self.line, self.card, decision.request, inputs, decision.situation)
        if isinstance(case.row, Finding):
            return nothing
        # An absolute model's answer includes the law's aim. The law's prediction does not.
        aim = (coil.number(self.line.law.aim_input) or 0.0) if self.card.form == "absolute" else 0.0
        answer, is_own = NOT_ANSWERED, decision.bundle == self.bundle and decision.model is not None
        if is_own and decision.model is not None:
            low, high = self.line.law.limits
            if not low <= decision.model <= high:
                return nothing
            correction = decision.correction or NO_CORRECTION
            half_width = correction.half_width or self.card.interval or math.nan
            guesses = correction.hints if len(correction.hints) == len(GUESSES) else [0.0] * len(GUESSES)
            answer = [decision.model - correction.amount + aim, correction.amount, half_width, *guesses]
        formula = math.nan if decision.formula is None else decision.formula + aim
        facts = [coil.serial, coil.informed, formula, case.product.number]
        return array("d", [*facts, *answer, *case.row]).tobytes(), aim, is_own or self.line.keeps_its_level
