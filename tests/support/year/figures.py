"""The same year without the agent: on the plant's own practice, a running offset, or a perfect predictor."""

import math
import tempfile
from collections import defaultdict
from pathlib import Path

from millside.core.decide import decide
from millside.core.faults import Fault
from millside.core.model_card import Card
from millside.core.recent_coils import coil_of
from millside.core.records import Outcome, Request
from millside.core.scores import capped, rms
from millside.core.state import LineState
from millside_sim.closed_loop.trial import shipped_line, trained
from millside_sim.plants.history import PAPER_ROWS, make_plant, write_history
from millside_sim.plants.plant import Setpoint
from tests.support.year.site import Happenings, Site

OFFSET_WEIGHTS = {"hsm": 0.3, "cgl": 0.1}  # the best of 0.05 to 0.5 on a steady plant of seed 1
NOT_FOR_THE_LAW = {Fault.NOT_APPLICABLE.key, Fault.TOO_SLOW.key}


def commissioned(kind, seed, folder, rows=None, line=None):
    """The history's file, the line with its formula refitted, and the model."""
    history = Path(folder, f"{kind} {seed}.csv")
    plant = make_plant(kind, f"history {seed}")
    write_history(plant, rows or PAPER_ROWS[kind], history)
    text = (
        history.read_text().replace(",2025-", ",2021-").replace(",2026-", ",2022-")
    )  # years before the agent's
    history.write_text(text.replace(",G0", ",g-0").replace(",H0", ",h-0"))
    return history, *trained(history, line or shipped_line(kind))


def with_the_agent(kind, seed, calendar, history, line, model, step_test=False):
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Happenings(kind, seed, calendar), line, model, Path(folder), history)
        return site.live_through(step_test)


def twin(kind, seed, calendar, ours, rival=None):
    """The gauge is mended when ours was. A rival stands aside where the agent was cut off or gave way."""
    happenings, coils = Happenings(kind, seed, calendar), []
    for number, stretch in happenings.coils():
        order = happenings.plant.next_coil()
        setpoint = rival and rival.setpoint(happenings, order, ours[number])
        result = happenings.plant.finish(setpoint)
        if rival:
            rival.learn(happenings, happenings.as_reported(result), setpoint, ours[number])
        coils.append(happenings.made(stretch, result, order.values))
        if "mend" in ours[number].acts:
            happenings.mend()
    return coils


class Perfect:
    """The law and its limits, with a predictor that knows all but the gauge's noise."""

    def __init__(self, line):
        law = line.law.model_copy(update={"formula": None})
        self.line = line.model_copy(update={"setpoint": law})
        self.state, self.sequence = LineState(self.line), 0

    def prediction(self, happenings, order, ours):
        return max(-40, min(40, happenings.plant.hidden_error_um()))

    def setpoint(self, happenings, order, ours):
        self.sequence += 1
        request = Request(order.coil_id, self.sequence, order.time, order.time, dict(order.values))
        case = self.state.open(Card(model="rival", inputs=(), form="error"), request)
        self.decision = decision = decide(case, self.prediction(happenings, order, ours))
        self.state.note(decision)
        stands_aside = ours.reason in ("missed", Fault.SHIFT_UNCONFIRMED.key)
        return Setpoint(decision.setpoint, decision.outputs) if decision.valid and not stands_aside else None

    def learn(self, happenings, result, setpoint, ours):
        self.state.note(Outcome(self.decision.request.coil_id))


class RunningOffset(Perfect):
    """For each grade: on Level 2's preset, or on a heater's formula. It has the agent's caps or authority,
    the same words from the engineer, and leaves out readings that no coil can have."""

    def __init__(self, line, authority):
        super().__init__(line)
        self.formula, self.authority = line.law.formula, authority
        self.offsets, self.baselines, self.waiting = defaultdict(float), defaultdict(float), defaultdict(list)

    def prediction(self, happenings, order, ours):
        self.base = 0.0
        if happenings.kind == "cgl":
            intercepts = self.formula.classes.intercepts
            self.base = self.formula.intercept + intercepts.get(
                ours.grade, sum(intercepts.values()) / len(intercepts)
            )
            self.base += sum(weight * order.values[name] for name, weight in self.formula.terms.items())
        if ours.source == "none" and ours.grade.startswith("new"):  # while the plant sets a new grade itself
            self.baselines[ours.grade] = self.offsets[ours.grade]
        baseline, (low, high) = self.baselines[ours.grade], self.line.law.limits
        return max(
            low, min(high, self.base + baseline + capped(self.offsets[ours.grade] - baseline, self.authority))
        )

    def learn(self, happenings, result, setpoint, ours):
        coil = coil_of(self.decision)
        values = {name: value for name, value in result.values.items() if not math.isnan(value)}
        coil.outcome = Outcome(coil.id, measured=values.get("measured"), quality=values.get("quality"))
        coil.trim_effect = self.decision.trim.effect if setpoint and self.decision.trim else 0.0
        coil.claimed = self.line.law.right_value(coil)
        if coil.claimed is not None and not self.line.law.doubt_alone(coil) and ours.reason != "missed":
            late = max(result.late, -self.sequence % happenings.batch) if happenings.batch else result.late
            self.waiting[self.sequence + late].append((ours.grade, coil.claimed - self.base))
        for grade, error in self.waiting.pop(self.sequence, []):
            self.offsets[grade] += OFFSET_WEIGHTS[happenings.kind] * (error - self.offsets[grade])
        if "accept" in ours.acts:
            self.baselines = self.offsets.copy()
        if "reset" in ours.acts:
            self.offsets = self.baselines.copy()
        super().learn(happenings, result, setpoint, ours)


def error_of(coils):
    return rms(coil.error for coil in coils if not math.isnan(coil.error))


def spoilt(coils):
    """On the agent's setpoint."""
    return sum(coil.bad and coil.source != "none" for coil in coils)


def answered(coils):
    """By the model, of those that the law applies to."""
    wanted = [coil for coil in coils if coil.reason not in (*NOT_FOR_THE_LAW, "missed")]
    return sum(coil.source == "model" for coil in wanted) / len(wanted)
