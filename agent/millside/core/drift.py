"""The agent watching itself: it scores the sources on results, and says when a latch must close or may open.

Every verdict rests on the last few windows of results alone, so a restart comes to the same one.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from millside.core.coil import Coil, Evidence
from millside.core.faults import Fault, Finding
from millside.core.line import Line
from millside.core.model_card import Card
from millside.core.records import Decision
from millside.core.scores import Score, is_judged, mean, rms, score

MODEL_FAULTS = {Fault.MODEL_SLOW, Fault.MODEL_CRASHED, Fault.MODEL_WILD, Fault.MODEL_FAR}
CORRECTION_FAULTS = {Fault.CORRECTION_AT_LIMIT, Fault.GAUGE_STUCK}
WINDOWS_TO_RECOVER = 4
OUTLIER = 3  # an error counts for no more than this many of the bundle's RMSE
WORSE_THAN_FORMULA = 1.1


class DriftMonitor:
    def __init__(self, line: Line) -> None:
        self.line, self.rules = line, line.watch
        self.faults: deque[bool] = deque(maxlen=20)
        self.results: Evidence[Score] = Evidence(WINDOWS_TO_RECOVER * self.rules.window)
        self.since_drift = 0  # results since the drift latch closed
        self.bundle: str | None = None
        self.latest_coil = ""
        self.correction = 0.0  # of the latest coil that the model answered
        self.absorbing = False  # the correction is active, and has not reached its limit

    def note_decision(self, decision: Decision) -> None:
        self.bundle, self.latest_coil = decision.bundle, decision.request.coil_id
        faults = {finding.fault for finding in decision.findings}
        if self._both_agree(decision):
            faults.discard(Fault.MODEL_WILD)
        if faults & MODEL_FAULTS or decision.model is not None:
            self.faults.append(bool(faults & MODEL_FAULTS))
            self.correction = decision.corrected_by or 0.0
            self.absorbing = decision.corrected_by is not None and not faults & CORRECTION_FAULTS

    def _both_agree(self, decision: Decision) -> bool:
        """Where model and formula agree, an answer outside the limits is not the model's fault."""
        if decision.model is None or decision.formula is None:
            return False
        return abs(decision.model - decision.formula) <= self.line.max_gap

    def note_result(self, coil: Coil) -> None:
        decision = coil.decision
        if decision is None or not is_judged(self.line, coil):
            return
        if decision.bundle == self.bundle and not decision.step:  # a step's gain is still in question
            if coil not in self.results:
                self.since_drift += 1
            self.results.put(coil, replace(score(self.line, coil), came_after=self.latest_coil))

    def forget(self, fault: Fault) -> None:
        """Drops the evidence for a latch that was reset."""
        if fault is Fault.FALLBACK_LATCHED:
            self.faults.clear()
        elif fault is Fault.MODEL_DRIFT:
            self.results.clear()

    def verdicts(self, card: Card | None) -> list[Finding]:
        expected = self._expected(card)
        causes = {
            Fault.FALLBACK_LATCHED: self._model_faults(),
            Fault.MODEL_DRIFT: card and (self._sudden_drift(expected) or self._lasting_drift(expected)),
        }
        return [Finding.of(fault, cause) for fault, cause in causes.items() if cause]

    def recovered(self, card: Card | None) -> bool:
        """Whether a drifted model, still scored in the background, has been well inside every limit since."""
        span = WINDOWS_TO_RECOVER * self.rules.window
        if card is None or self.since_drift < span or not (results := self._scored(span)):
            return False
        expected, errors = self._expected(card), _errors(results)
        return (
            abs(mean(errors)) <= self._bias_limit(expected) / 2
            and (not expected or rms(errors, OUTLIER * expected) <= 0.8 * self.rules.rmse_factor * expected)
            and _against_formula(results, expected) <= 1
        )

    def scores(self) -> dict[str, float]:
        """Over the last window, for status and metrics. Doing nothing is Level 2's preset, or a constant."""
        results = list(self.results)[-self.rules.window :]
        truths = [result.truth for result in results if result.truth is not None]
        if not truths:
            return {}
        usual = 0.0 if self.line.law.aim_input else mean(r.truth for r in self.results if r.truth is not None)
        scores = {"coils": float(len(truths)), "nothing_rmse": rms(truth - usual for truth in truths)}
        for source in ("model", "formula"):
            if errors := _errors(results, source):
                scores |= {f"{source}_rmse": rms(errors), f"{source}_bias": mean(errors)}
        return scores

    def _expected(self, card: Card | None) -> float | None:
        """The bundle's RMSE. A slope that is much too flat makes every error look larger than in training."""
        if card is None or not (rmse := card.scores.get("rmse")):
            return None
        quality = self.line.law.quality
        return rmse * quality.overshoot(card.quality_slope) if quality else rmse

    def _model_faults(self) -> str | None:
        if list(self.faults)[-3:] == [True] * 3:
            return "3 model faults in a row"
        return "5 model faults in 20 coils" if sum(self.faults) >= 5 else None

    def _scored(self, size: int, back: int = 0) -> list[Score]:
        """A window of results, `back` windows ago. Empty unless it is full and most score the model."""
        start = len(self.results) - size * (back + 1)
        results = list(self.results)[start : start + size] if start >= 0 else []
        return results if len(_errors(results)) >= 2 * size / 3 else []

    def _bias_limit(self, expected: float | None) -> float:
        return self.line.max_bias or (2 * self.rules.rmse_factor * expected if expected else math.inf)

    def _sudden_drift(self, expected: float | None) -> str | None:
        window, limit = self.rules.window, self._bias_limit(expected)
        span = self.rules.patience * window  # one lot that is hard for anyone to alloy must not decide
        spoilt = sum([result.spoilt for result in list(self.results)[-span:]])
        if spoilt > self.rules.max_spoilt * span:
            return f"{spoilt} of the last {span} coils came out bad on the model's setpoint"
        results = [result for result in self._scored(window) if result.model is not None]
        if not results or self.absorbing:
            return None
        bias = mean(_errors(results), OUTLIER * limit)
        # Results come late, and the correction has moved since. That part of the bias is gone already.
        left = bias + self.correction - mean(result.correction for result in results)
        if abs(bias) > limit and left / bias > 0 and abs(left) > limit:
            return f"a bias of {self._amount(bias)} over {window} coils"
        return None

    def _lasting_drift(self, expected: float | None) -> str | None:
        """One lot of odd coils can spoil one window of a good model, so it takes several in a row."""
        windows, worn, beaten = [], bool(expected), True
        for back in range(self.rules.patience):
            if not (results := self._scored(self.rules.window, back)):
                return None
            if self.absorbing and len({result.came_after for result in results}) == 1:
                results = _without_bias(results)  # they came in one file, too late to correct each other
            if worn and expected:
                worn = rms(_errors(results), OUTLIER * expected) > self.rules.rmse_factor * expected
            beaten = beaten and _against_formula(results, expected) > WORSE_THAN_FORMULA
            if not (worn or beaten):
                return None
            windows += results
        error = f"an RMSE of {self._amount(rms(_errors(windows)))} over {len(windows)} coils"
        if worn and expected:
            return f"{error}, against {self._amount(expected)} in training"
        return f"{error}, and the formula did better"

    def _amount(self, value: float) -> str:
        return f"{value:.3g} {self.line.predicted_unit}".strip()


def _errors(results: Sequence[Score], source: str = "model") -> list[float]:
    return [error for result in results if (error := getattr(result, source)) is not None]


def _without_bias(results: list[Score]) -> list[Score]:
    bias = mean(_errors(results))
    return [each if each.model is None else replace(each, model=each.model - bias) for each in results]


def _against_formula(results: Sequence[Score], expected: float | None) -> float:
    """The model's RMSE as a multiple of the formula's, on the coils that have both."""
    both = [result for result in results if result.model is not None and result.formula is not None]
    if len(both) < len(results) / 2:
        return 0.0
    cap = OUTLIER * expected if expected else math.inf
    return rms(_errors(both), cap) / max(rms(_errors(both, "formula"), cap), 1e-9)
