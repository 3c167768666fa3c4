"""A coil as the pages show it: its answer as everyone else gets it, and how it came out."""

import math
from dataclasses import dataclass

from millside.core.coil import Doubt
from millside.core.line import Line
from millside.core.records import Trim
from millside.core.status import Answer
from millside.journal.database import Entry
from millside.journal.queries import as_coil


@dataclass(frozen=True)
class CoilRow:
    answer: Answer
    trim: Trim | None = None
    target: float | None = None  # where the law's predictions count from one
    predicted: float | None = None  # with the trim, if the PLC applied it
    measured: float | None = None
    quality: float | None = None
    spoilt: bool = False
    impossible: bool = False  # its result is not believed, whatever the others are

    @property
    def abnormal(self) -> bool:
        """Whether a fault kept the model's setpoint from this coil."""
        return self.answer.source != "model" and bool(self.answer.fault.health)

    @property
    def largest_trim(self) -> float | None:
        return max(self.trim.trim, key=abs) if self.trim else None


def coil_row(line: Line, entry: Entry) -> CoilRow:
    decision, outcome, aim = entry.decision, entry.outcome, line.law.aim_input
    answer = entry.answer(line)
    trim = decision.trim if answer.setpoint is not None else None
    target = _finite(decision.request.values.get(aim)) if aim else None
    predicted = decision.prediction if answer.setpoint is not None else None
    if predicted is not None and target is not None:
        predicted += target
    if predicted is not None and trim and entry.applied:
        predicted += trim.effect
    impossible = outcome is not None and as_coil(line, entry).doubt is Doubt.IMPOSSIBLE
    return CoilRow(
        answer,
        trim,
        target=target,
        predicted=_finite(predicted),
        measured=_finite(outcome.measured) if outcome else None,
        quality=_finite(outcome.quality) if outcome else None,
        spoilt=outcome is not None and not impossible and line.law.spoilt(outcome),
        impossible=impossible,
    )


def plotted(line: Line, row: CoilRow, value: float | None) -> float | None:
    """Where each coil has a target of its own, the chart shows the distance from it."""
    if value is None or line.law.aim_input is None:
        return value
    return None if row.target is None else value - row.target


def _finite(value: object) -> float | None:
    return value if isinstance(value, int | float) and math.isfinite(value) else None
