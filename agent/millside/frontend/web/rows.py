"""A coil as the pages show it: its answer as everyone else gets it, and how it came out."""

import math
from dataclasses import dataclass

from millside.core.formatting import number_text
from millside.core.line import Line
from millside.core.records import Decision, Outcome, Trim
from millside.core.status import Answer
from millside.journal.database import Entry
from millside.review.facts import grade_of
from millside.text import find_name


@dataclass(frozen=True)
class CoilRow:
    answer: Answer
    about: str = ""  # its grade and size
    verdict: str = ""
    trim: Trim | None = None
    target: float | None = None  # where the law's predictions count from one
    predicted: float | None = None  # with the trim, if the PLC applied it
    measured: float | None = None
    quality: float | None = None

    @property
    def abnormal(self) -> bool:
        """Whether a fault kept the model's setpoint from this coil."""
        return self.answer.source != "model" and bool(self.answer.fault.health)

    @property
    def largest_trim(self) -> float | None:
        return max(self.trim.trim, key=abs) if self.trim else None

    @property
    def predicted_miss(self) -> float | None:
        """Where each coil has a target of its own, the chart shows the distance from it."""
        return None if self.predicted is None else self.predicted - (self.target or 0)

    @property
    def measured_miss(self) -> float | None:
        return None if self.measured is None else self.measured - (self.target or 0)


def coil_row(line: Line, entry: Entry, verdict: str = "") -> CoilRow:
    decision, aim = entry.decision, line.law.aim_input
    answer = entry.answer(line)
    trim = decision.trim if answer.setpoint is not None else None
    target = _finite(decision.request.values.get(aim)) if aim else None
    predicted = decision.prediction if answer.setpoint is not None else None
    if predicted is not None and target is not None:
        predicted += target
    if predicted is not None and trim and entry.applied:
        predicted += trim.effect
    outcome = entry.outcome or Outcome(answer.coil_id)
    measured = None if aim and target is None else outcome.measured
    figures = map(_finite, (target, predicted, measured, outcome.quality))
    return CoilRow(answer, _about(line, decision), verdict, trim, *figures)


def _about(line: Line, decision: Decision) -> str:
    roles, values = line.law.roles(), decision.request.values
    sizes = {size: roles.get(size, [find_name(size, values) or ""])[-1] for size in ("thickness", "width")}
    names = {name: name for name in line.web.show} if line.web and line.web.show else sizes
    known = [(label, value) for label, name in names.items() if (value := values.get(name)) is not None]
    shown = [f"{label} {value if isinstance(value, str) else number_text(value)}" for label, value in known]
    return " · ".join(filter(None, [grade_of(line, decision), *shown]))


def _finite(value: object) -> float | None:
    return value if isinstance(value, int | float) and math.isfinite(value) else None
