"""The agent watching itself: it scores the sources on results, and says when a latch must close."""

from collections import deque

from millside.core.card import Card
from millside.core.faults import Fault, Finding, found
from millside.core.features import Coil
from millside.core.line import Line
from millside.core.records import Decision

MODEL_FAULTS = {Fault.MODEL_SLOW, Fault.MODEL_CRASHED, Fault.MODEL_WILD, Fault.MODEL_FAR}


class Watch:
    def __init__(self, line: Line) -> None:
        self.line = line
        self.faults: deque[bool] = deque(maxlen=20)

    def note_decision(self, decision: Decision) -> None:
        faulty = any(finding.fault in MODEL_FAULTS for finding in decision.findings)
        if faulty or decision.model is not None:
            self.faults.append(faulty)

    def note_result(self, coil: Coil) -> None:
        """Scores a coil that has its decision and its outcome."""

    def forget(self, fault: Fault) -> None:
        """Drops the evidence for a latch that was reset."""
        if fault is Fault.FALLBACK_LATCHED:
            self.faults.clear()

    def verdicts(self, card: Card | None) -> list[Finding]:
        if list(self.faults)[-3:] == [True] * 3:
            return [found(Fault.FALLBACK_LATCHED, "3 model faults in a row")]
        if sum(self.faults) >= 5:
            return [found(Fault.FALLBACK_LATCHED, "5 model faults in 20 coils")]
        return []

    def scores(self) -> dict[str, float]:
        """Rolling scores for status and metrics."""
        return {}
