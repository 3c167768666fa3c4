"""The scoreboard: the corrected model, the formula and the plant's own practice on the same believed results.

Each rule says why a source should stand down, or gives None. It is told whether the source is down already,
and then asks less to keep it there, so that a close race does not change the source with every coil.
"""

import math
from collections.abc import Sequence
from statistics import fmean

from millside.core.authority import FEWEST_RESULTS, TOO_FAR, would_spoil
from millside.core.coil import Coil
from millside.core.formatting import rough_text
from millside.core.line import Line
from millside.core.model_card import Card
from millside.core.scores import Score, rms, score

CLEARLY_WORSE, SURE = 1.1, 3  # as a ratio of RMS errors, and in standard errors
WINDOWS_COMPARED, WINDOWS_SPOILT = 2, 3  # one odd lot can spoil one window of a good source
RETRAIN_RESULTS, WORN = 100, 1.5  # results, and how many times the error in training they must show


class Scoreboard:
    def __init__(self, line: Line, coils: Sequence[Coil]) -> None:
        self.line, self.coils, self.window = line, coils, line.watch.window
        self.results: list[Score] = []  # the latest first
        for coil in reversed(coils):
            formula = coil.decision.formula if coil.decision else None
            if coil.teaches:
                self.results.append(score(line, coil))
            elif coil.outdated and coil.anchor is not None and formula is not None:
                self.results.append(Score(formula=formula - coil.anchor))  # the accepted level
            if len(self.results) == WINDOWS_COMPARED * self.window:
                break

    def figures(self) -> dict[str, float]:
        """Over the last window, for status and metrics. Doing nothing is Level 2's preset, or a constant."""
        latest = self.results[: self.window]
        if not (truths := _column(latest, "truth")):
            return {}
        usual = 0.0 if self.line.law.aim_input else fmean(_column(self.results, "truth"))
        figures = {"coils": float(len(truths)), "nothing_rmse": rms(truth - usual for truth in truths)}
        for source in ("model", "formula"):
            if errors := _column(latest, source):
                figures |= {f"{source}_rmse": rms(errors), f"{source}_bias": fmean(errors)}
        return figures

    def against_the_model(self, bound: float, *, down: bool) -> str | None:
        rivals = ["formula", "plant"]
        # A gauge that reads wrong can favour a formula at another level, which would get round the authority.
        if self.line.law.quality and abs(self._formula_from_anchor()) > bound:
            rivals.remove("formula")
        return next(filter(None, (self._beaten("model", rival, down) for rival in rivals)), None)

    def against_the_formula(self, *, down: bool) -> str | None:
        quality = self.line.law.quality
        if quality is None:
            return self._beaten("formula", "plant", down)
        errors = _column(self.results, "formula")[: self.window]
        allowed = TOO_FAR * quality.spoiling_distance * (0.7 if down else 1)
        if self.has_scored("formula") and abs(fmean(errors)) > allowed:
            level = fmean(errors)
        elif would_spoil(errors, 0.0, quality.spoiling_distance):
            level = fmean(errors[:FEWEST_RESULTS])
        else:
            return None
        return f"it would give a quality of about {quality.target + quality.slope * level:.3g}"

    def has_scored(self, source: str) -> bool:
        """Whether there are enough results for a verdict on it."""
        return len(_column(self.results, source)) >= self.window

    def _formula_from_anchor(self) -> float:
        gaps = [
            coil.decision.formula - coil.anchor
            for coil in self.coils[-WINDOWS_COMPARED * self.window :]
            if coil.decision and coil.decision.formula is not None and coil.anchor is not None
        ]
        return fmean(gaps) if gaps else 0.0

    def _beaten(self, source: str, rival: str, down: bool) -> str | None:
        pairs = [(getattr(result, source), getattr(result, rival)) for result in self.results]
        pairs = [pair for pair in pairs if None not in pair]
        if len(pairs) < self.window:
            return None
        own, other = (rms(errors) for errors in zip(*pairs, strict=True))
        losses = [mine * mine - theirs * theirs for mine, theirs in pairs]
        sure = sum(losses) > SURE * math.sqrt(sum(loss * loss for loss in losses))
        if own <= other or not (down or (sure and own > CLEARLY_WORSE * other)):
            return None
        name = "the formula" if rival == "formula" else self.line.law.words.practice
        own_text, other_text = (rough_text(error, self.line.predicted_unit) for error in (own, other))
        return f"its error was {own_text} over {len(pairs)} coils, against {other_text} for {name}"


def _column(results: list[Score], name: str) -> list[float]:
    return [value for result in results if (value := getattr(result, name)) is not None]


def spoilt_coils(line: Line, coils: Sequence[Coil]) -> str | None:
    """Too many coils that came out bad on the agent's setpoints."""
    span = WINDOWS_SPOILT * line.watch.window
    steered = [coil.outcome for coil in coils if coil.outcome and not coil.doubt and coil.applied][-span:]
    spoilt = sum(map(line.law.spoilt, steered))
    if spoilt <= line.watch.max_spoilt * span:
        return None
    return f"{spoilt} of the last {len(steered)} coils came out bad on its setpoint"


def why_retrain(line: Line, card: Card, coils: Sequence[Coil]) -> str | None:
    """What in this bundle's latest coils a new model would gain from."""
    taught = [coil for coil in coils if coil.teaches and coil.decision and coil.decision.model is not None]
    new = sum(coil.is_new_product for coil in taught)
    if new >= RETRAIN_RESULTS / 2:
        return f"{new} of the latest results are of products that the model was not trained on"
    usual, own_errors = card.scores.get("rmse"), []
    for coil in taught:
        if coil.anchor is not None and coil.right_value is not None and not coil.on_probation:
            own_errors.append(coil.anchor - coil.right_value)
    if not usual or len(own_errors) < RETRAIN_RESULTS or rms(own_errors) <= WORN * usual:
        return None
    now, then = (rough_text(error, line.predicted_unit) for error in (rms(own_errors), usual))
    return f"without its correction the model is {now} off, against {then} in training"
