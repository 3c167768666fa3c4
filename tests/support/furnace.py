"""A made-up line that is steered by quality, in any unit and with either sign, under the agent's core."""

from collections import defaultdict
from dataclasses import dataclass
from random import Random

from millside.core.authority import MEASURED_SLOPE
from millside.core.decide import decide
from millside.core.model_card import Card, CardInput
from millside.core.records import Outcome, Request, Switch
from millside.core.settling import settle
from millside.correction.model import LocalModel
from millside_sim.closed_loop.loop import NO_MODEL
from tests.support.lines import Bench, line_of
from tests.support.year.events import Lie

GRADES = {"A": -0.5, "B": 0.0, "C": 0.6}  # each one's offset, in spoiling distances


@dataclass
class Heat:
    """One coil."""

    decision: object
    miss: float  # of the setpoint that ran, in spoiling distances
    spoilt: bool  # on the agent's setpoint
    grade: str


class Furnace(Bench):
    """The seed draws its units. Every size that a test gives is in spoiling distances."""

    def __init__(self, seed=0, *, stated=1.0, measured_slope=False, reports_setpoint=True, lag=2, **more):
        self.random = random = Random(f"furnace {seed}")
        self.distance = distance = 10 ** random.uniform(-2.5, 2.5)
        self.middle, self.margin = 50 * distance, 10 ** random.uniform(-2, 2)
        self.target = self.margin * random.uniform(5.5, 20)
        self.slope = random.choice((1, -1)) * self.margin / distance
        good = [self.target - self.margin, self.target + self.margin]
        intercepts = {name: offset * distance for name, offset in GRADES.items()}
        formula = {"intercept": self.middle - distance / 2, "terms": {"speed": distance / 160}}
        law = {
            "law": "direct",
            "limits": [self.middle - 6 * distance, self.middle + 6 * distance],
            "quality": {"target": self.target, "good": good, "slope": stated * self.slope},
            "formula": formula | {"classes": {"input": "grade", "intercepts": intercepts}},
        }
        inputs = (
            CardInput(name="speed", low=50, high=120, step=8),
            CardInput(name="grade", categories=("A", "B", "C")),
        )
        rmse = 0.23 * distance
        card = Card(model="test", inputs=inputs, scores={"rmse": rmse}, interval=1.645 * rmse)
        line = line_of(["speed", "grade"], [], law, **more)
        ranged = line.plc.inputs | {"speed": line.plc.inputs["speed"].model_copy(update={"range": (0, 300)})}
        super().__init__(
            line.model_copy(update={"plc": line.plc.model_copy(update={"inputs": ranged})}), card
        )
        self.reports_setpoint, self.lag, self.seed = reports_setpoint, lag, seed
        self.grades, self.shift, self.gauge, self.speed = dict(GRADES), 0.0, float, None
        self.lot, self.awaited, self.bundle, self.bias = [], defaultdict(list), "first", 0.0
        self.speed_is_true = True  # if not, `speed` is what a faulty sensor shows
        self.more = {}  # further inputs
        self.restart()
        if measured_slope:
            self.note(Switch(MEASURED_SLOPE, True, "engineer", value=repr(self.slope)))

    def restart(self):
        super().restart()
        self.model = LocalModel(self.line, self.card, self.predict, self.bundle)

    def predict(self, row):
        speed, code = row
        offset = list(GRADES.values())[int(code)] if code == code else 0.0
        return self.middle + self.distance * ((speed - 80) / 80 + offset + self.bias)

    def activate(self, bundle, bias):
        self.bundle, self.bias = bundle, bias
        self.model = LocalModel(self.line, self.card, self.predict, bundle)
        for switch in self.state.trust.ended_by_a_new_bundle():
            self.note(switch)

    def lie(self, kind):
        self.gauge = Lie(kind, self.target, self.margin, 0.2 * self.margin, self.seed)

    def say(self, word):
        for switch in settle(self.state, word, "engineer", "checked"):
            self.note(switch)

    @property
    def alarms(self):
        return {finding.reason for finding in self.state.restrictions(self.card)} - {"formula_off"}

    def decide(self, speed=80.0, grade="B"):
        request = Request(
            f"c{self.sequence}", self.sequence, 0, 0, {"speed": speed, "grade": grade} | self.more
        )
        case = self.state.open(self.card or NO_MODEL, request)
        if self.card:
            decision = self.model.decide(case, self.state.recent.learned_from())
        else:
            decision = decide(case, NO_MODEL)
        decision.id = self.sequence
        return decision

    def run(self, coils, *, ramp=0.0, results=True, batch=1):
        return [self._make(ramp / coils, results, batch) for _ in range(coils)]

    def _make(self, drift, results, batch):
        random = self.random
        self.sequence += 1
        self.shift += drift
        if not self.lot or self.lot[0][0] not in self.grades:
            self.lot = [(random.choice(list(self.grades)), random.gauss(0, 0.08))] * random.randint(2, 8)
        (grade, lots_own), speed = self.lot.pop(), random.uniform(55, 115)
        decision = self.decide(self.speed(speed) if self.speed else speed, grade)
        self.deliver(decision)
        speed = (
            max(speed, decision.request.values.get("speed", 0))
            if self.speed and self.speed_is_true
            else speed
        )
        right = self.middle + self.distance * ((speed - 80) / 80 + self.grades[grade] + lots_own + self.shift)
        used = decision.setpoint if decision.valid else right + random.gauss(0, 0.35 * self.distance)
        miss = (used - right) / self.distance + random.gauss(0, 0.05)
        reading = self.gauge(
            self.target + self.slope * self.distance * miss + random.gauss(0, 0.2 * self.margin)
        )
        if results:
            measured = used if self.reports_setpoint else None
            outcome = Outcome(decision.request.coil_id, measured=measured, quality=reading)
            self.awaited[self.sequence + max(self.lag, -self.sequence % batch)].append(outcome)
        for outcome in self.awaited.pop(self.sequence, []):
            self.note(outcome)
        return Heat(decision, miss, decision.valid and abs(miss) > 1, grade)


def spoilt(heats):
    return sum(heat.spoilt for heat in heats)


def by_the_model(heats):
    return sum(heat.decision.source == "model" for heat in heats) / len(heats)
