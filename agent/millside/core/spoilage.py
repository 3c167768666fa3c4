"""Says when a line must get no recommendation at all, because the formula would spoil coils too."""

import math
from dataclasses import dataclass

from millside.core.coil import Coil, Evidence
from millside.core.coil_table import correction_limit
from millside.core.faults import Fault, Finding
from millside.core.line import Line
from millside.core.model_card import Card
from millside.core.records import Source
from millside.core.scores import is_judged, mean, score

LATEST = 20  # results: more than one lot
SPOILT_DESPITE_CORRECTION = 5  # so many of the latest stop the setpoints
LARGE_CORRECTION = 0.6  # as a share of the correction's limit


@dataclass(frozen=True, slots=True)
class Steered:
    """A finished coil."""

    source: Source  # whose setpoint was applied
    spoilt: bool
    formula_error: float | None
    pushed: float  # the correction's size, if the result asks for still more of it


class SpoilageMonitor:
    def __init__(self, line: Line) -> None:
        self.line, self.rules = line, line.watch
        self.coils: Evidence[Steered] = Evidence(self.rules.patience * self.rules.window)

    def note_result(self, coil: Coil) -> None:
        if coil.decision and coil.outcome and is_judged(self.line, coil):
            source = coil.decision.source if coil.applied else "none"
            scored, spoilt = score(self.line, coil), self.line.law.spoilt(coil.outcome)
            too_little = scored.model is not None and scored.model * scored.correction < 0
            pushed = abs(scored.correction) if too_little else 0.0
            self.coils.put(coil, Steered(source, spoilt, scored.formula, pushed))

    def forget(self, fault: Fault) -> None:
        if fault is Fault.SETPOINTS_HARM:
            self.coils.clear()

    def verdicts(self, card: Card | None, *, drifted: bool) -> list[Finding]:
        cause = self._formula_spoils()
        if self.line.law.quality and self.line.mode == "live":
            cause = cause or self._wrong_slope(card) or self._correcting_in_vain(card)
            if drifted:
                cause = cause or self._formula_is_off()
        return [Finding.of(Fault.SETPOINTS_HARM, cause)] if cause else []

    def _formula_spoils(self) -> str | None:
        spoilt = [coil for coil in self.coils if coil.source == "formula" and coil.spoilt]
        if len(spoilt) > self.rules.max_spoilt * self.coils.size:
            return f"{len(spoilt)} of the last {len(self.coils)} coils came out bad on the formula's setpoint"
        return None

    def _formula_is_off(self) -> str | None:
        """The formula has no correction, so a drift that stopped the model may spoil its coils too."""
        quality = self.line.law.quality
        assert quality
        errors = [coil.formula_error for coil in self.coils if coil.formula_error is not None]
        if len(errors) < LATEST:
            return None
        expected = quality.target + quality.slope * mean(errors[-LATEST:])
        if quality.is_good(expected):
            return None
        return f"the model has drifted, and the formula would give a quality of about {expected:.3g}"

    def _correcting_in_vain(self, card: Card | None) -> str | None:
        """With a reversed slope or gauge, each correction calls for a larger one."""
        large = LARGE_CORRECTION * correction_limit(card, self.line) if card else math.inf
        latest = list(self.coils)[-LATEST:]
        count = sum(coil.source == "model" and coil.spoilt and coil.pushed > large for coil in latest)
        if count < SPOILT_DESPITE_CORRECTION:
            return None
        return f"{count} coils came out bad despite a large correction: check the gauge and the slope's sign"

    def _wrong_slope(self, card: Card | None) -> str | None:
        quality = self.line.law.quality
        assert quality
        if card and card.quality_slope and not quality.trust_slope and card.quality_slope * quality.slope < 0:
            return (
                f"the quality's slope is {quality.slope:g}, and the history shows {card.quality_slope:.2g}: "
                "correct its sign, or add `trust_slope: true`"
            )
        return None
