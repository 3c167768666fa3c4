"""One plant under the agent, with an engineer who does what an alarm says, and nothing else."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from millside.core.authority import ACCEPTED, MEASURED_SLOPE, REJECTED
from millside.core.faults import Fault
from millside.core.live import objections
from millside.core.records import Switch
from millside.core.settling import settle
from millside.core.state import LATCHES, RESETTABLE
from millside.core.steptest import SWITCH, Plan
from millside.core.trust import SHIFT_ALARMS
from millside.correction.model import LocalModel
from millside.errors import MillsideError
from millside.journal.database import Journal
from millside.journal.queries import latest_state
from millside.journal.step_tests import last_step_test
from millside_compile import retraining
from millside_compile.training.options import Options
from millside_compile.training.train import train
from millside_sim.closed_loop.loop import Loop, Model
from millside_sim.plants.history import make_plant
from tests.support.year.events import Lie

ENGINEER_COMES_AFTER = 30  # coils
ABOUT_THE_GAUGE = {Fault.GAUGE_STUCK, Fault.RESULTS_OVERDUE}
CALLS = {*ABOUT_THE_GAUGE, *SHIFT_ALARMS, *LATCHES, Fault.MODEL_DRIFT, Fault.CORRECTION_TOO_LARGE}
GAUGES = {"cgl": (10.0, 1.5, 0.3), "hsm": (43.0, 15.0, 1.5)}  # as `Lie` takes them


@dataclass
class Made:
    """One coil, as it truly came out."""

    stretch: int
    error: float  # NaN for a coil that has none
    bad: bool
    grade: str
    source: str = "none"
    reason: str = ""
    lied_about: bool = False
    alarms: frozenset = frozenset()
    acts: list[str] = field(default_factory=list)  # of the engineer, just after it


class Happenings:
    """Works a calendar on one plant. Its twins get the same, with the gauge mended at the same coil."""

    def __init__(self, kind, seed, calendar):
        self.kind, self.seed, self.calendar = kind, seed, calendar
        self.plant = make_plant(kind, seed)
        self.lie, self.silent, self.batch = None, False, 0

    def coils(self):
        """Each coil's number and that of its stretch, once the plant is set for it."""
        number = 0
        for index, stretch in enumerate(self.calendar.stretches):
            self.mend()
            self.batch, self.silent = stretch.batch, stretch.kind == "outage"
            if stretch.lie:
                self.lie = Lie(stretch.lie, *GAUGES[self.kind], f"{self.seed} {index}")
            if stretch.kind == "new grade":
                self.plant.add_grade(f"new {index}", stretch.size)
            for coil in range(stretch.coils):
                if stretch.kind == "step" and coil == 0:
                    self.plant.shift += stretch.size
                elif stretch.kind == "ramp" and coil < 250:
                    self.plant.shift += stretch.size / 250
                self.plant.gauge = (lambda _: math.nan) if self.silent else self.lie or float
                yield number, index
                number += 1

    def mend(self):
        self.lie, self.silent = None, False

    def as_reported(self, result):
        """A mill's Level 2 keeps the true crown. A heater's `good` goes by the gauge."""
        values = dict(result.values)
        if self.kind == "hsm":
            values["measured"] = self.plant.gauge(values["measured"])
        else:
            del values["good"]
        return replace(result, values=values)

    def made(self, stretch, result, values):
        grade = values["steel_class"] if self.kind == "cgl" else str(self.plant.grade)
        return Made(
            stretch, result.truth["error"], bool(result.truth["violation"]), grade, lied_about=bool(self.lie)
        )


class Site(Loop):
    def __init__(self, happenings, line, model, folder, history=None):
        self.happenings, self.history = happenings, history
        self.journal = Journal(folder, create=True)
        line = line.model_copy(update={"state_dir": folder})
        super().__init__(
            happenings.plant, line, model, lambda record: self.journal.append(record, durable=False)
        )
        self.called_at, self.coils, self.activations = None, [], 0

    def report(self, coil_id, result):
        batch = self.happenings.batch
        late = max(result.late, -self.sequence % batch) if batch else result.late
        super().report(coil_id, replace(self.happenings.as_reported(result), late=late))

    def live_through(self, step_test=False):
        calendar = self.happenings.calendar
        if step_test:
            design = self.line.law.step_design()
            plan = Plan(seed=1, coils=100, size=design.usual_size, until=1e12, stated=design.stated)
            self.note(Switch(SWITCH, True, "engineer", value=plan.model_dump_json()))
        for number, stretch in self.happenings.coils():
            if number in calendar.restarts:
                self.state, _ = latest_state(self.line, self.journal)
                self.run_model(self.model)
            if number in calendar.retrainings | calendar.new_bundles:
                self.retrain(only_if_better=number in calendar.retrainings)
            if step_test and number == 200 and (slope := last_step_test(self.line, self.journal).measured):
                self.note(Switch(MEASURED_SLOPE, True, "engineer", value=repr(slope)))
            made = self._miss(stretch) if number in calendar.missed else self._make(stretch)
            self.coils.append(made)
            if self.called_at is None and made.alarms & CALLS and stretch < calendar.left_alone:
                self.called_at = number
            if self.called_at is not None and number == self.called_at + ENGINEER_COMES_AFTER:
                made.acts, self.called_at = self.answer_the_alarms(made.alarms), None
        self.journal.close()
        return self.coils

    def _make(self, stretch):
        [turn] = self.run(1)
        made = self.happenings.made(stretch, turn.result, turn.decision.request.values)
        made.source, made.reason = turn.decision.source, turn.decision.reason.reason
        standing = [*self.state.restrictions(self.model.card), turn.decision.reason]
        made.alarms = frozenset(each.fault for each in standing if each.fault.health)
        return made

    def _miss(self, stretch):
        """The agent is cut off for one coil. The results that fall due meanwhile come with the next."""
        order = self.plant.next_coil()
        self.sequence += 1
        self.awaited.setdefault(self.sequence + 1, []).extend(self.awaited.pop(self.sequence, []))
        made = self.happenings.made(stretch, self.plant.finish(), order.values)
        made.reason, made.alarms = "missed", self.coils[-1].alarms
        return made

    def answer_the_alarms(self, alarms):
        """Only those that still stand. Each asks for the gauge to be checked, which shows whether it lies."""
        acts, was_wrong = [], self.happenings.lie or self.happenings.silent
        if alarms & (CALLS - {Fault.MODEL_DRIFT}) and was_wrong:
            self.happenings.mend()
            acts.append("mend")
        if alarms & set(SHIFT_ALARMS) or (Fault.CORRECTION_TOO_LARGE in alarms and not was_wrong):
            word = REJECTED if was_wrong else ACCEPTED
            with suppress(MillsideError):  # the shift has passed
                for switch in settle(self.state, word, "engineer", ""):
                    self.note(switch)
            acts.append("reset" if was_wrong else "accept")
        if alarms & set(LATCHES):
            for latch in alarms & {*RESETTABLE, Fault.FORMULA_OFF}:
                self.note(Switch(latch.key, False, "engineer"))
            acts.append("open the latch")
        if Fault.MODEL_DRIFT in alarms and not acts:
            self.retrain()
            acts.append("retrain")
        return acts

    def run_model(self, model):
        self.model, self.corrected = model, LocalModel(self.line, model.card, model.predict, model.id)

    def retrain(self, only_if_better=True):
        """As `millside retrain --activate` does, but for the compiler."""
        export, options = self.line.state_dir / "journal.csv", Options(page=False)
        retraining.export_journal(self.line, self.journal, export)
        data = [self.history, export]
        if only_if_better:
            scores = retraining.challenge(self.line, self.journal, data, options)
            if not scores or scores.better != "new":
                return
        result = train(data, None, line=self.line, options=options)
        if not objections(self.line, result.card):
            self.activations += 1
            name = f"retrained {self.activations}"
            self.run_model(Model(result.card, lambda row: float(result.predict(np.array([row]))[0]), name))
            for switch in self.state.trust.ended_by_a_new_bundle():
                self.note(switch)
