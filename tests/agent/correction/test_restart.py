"""An agent that has just read its journal, beside one that has run all along."""

from random import Random

import pytest

from millside.core.authority import ACCEPTED
from millside.core.records import Outcome
from millside.core.settling import settle
from millside.journal.database import Journal
from millside.journal.queries import latest_state
from millside.service.alarms import Alarms
from millside.service.recorder import Recorder
from tests.agent.correction.test_on_a_line import IRON, Plant
from tests.support.furnace import Furnace


class JournalledPlant(Plant):
    def __init__(self, folder):
        super().__init__(quality=IRON)
        self.line = self.line.model_copy(update={"state_dir": folder})
        self.recorder = Recorder(self.line, Alarms())
        self.recorder.catch_up()
        self.state, self.worked = self.recorder.state, set()

    def note(self, record):
        self.recorder.record(record)
        for switch in self.state.due(self.card):
            self.recorder.record(switch)
            self.worked.add((switch.name, switch.on))

    def view(self):
        """The next answer, and all that the latches rest on."""
        evidence = [(coil.id, coil.right_value, coil.anchor, coil.given) for coil in self.state.recent.coils]
        return self.decide(80.0), evidence, self.latches, self.state.due(self.card)


def test_a_restart_gives_the_same_correction_and_the_same_latches(tmp_path):
    """A lab tests most coils, and sends files in no order. A shift is accepted, and goes again."""
    plant, random, waiting = JournalledPlant(tmp_path), Random(0), []
    for number in range(1, 631):
        decision, right = plant.make(shift=13 if 200 < number < 340 else 2)
        if random.random() < 0.8:
            used = decision.setpoint or right
            result = Outcome(decision.request.coil_id, measured=used, quality=10 + 0.1 * (used - right))
            waiting.insert(random.randint(0, len(waiting)), result)
        while number % 25 == 0 and len(waiting) > 2:
            plant.note(waiting.pop())
        if number == 300:
            for switch in settle(plant.state, ACCEPTED, "engineer", ""):
                plant.note(switch)
        if number % 105 == 0:
            restarted = JournalledPlant(tmp_path)
            restarted.sequence = plant.sequence
            assert restarted.view() == plant.view()
            restarted.recorder.journal.close()
    plant.recorder.close()
    assert {("correction_at_limit", True), ("formula_off", False)} <= plant.worked


def test_a_product_that_has_long_been_away_is_remembered_through_a_restart(tmp_path):
    furnace, journal = Furnace(0), Journal(tmp_path, create=True)
    furnace.note = lambda record, note=furnace.note: (journal.append(record, durable=False), note(record))
    furnace.grades = {"B": 0, "D": 1.5}
    furnace.run(80)
    furnace.grades = {"B": 0}
    furnace.run(480)
    before = furnace.decide(grade="D")
    furnace.state, _ = latest_state(furnace.line, journal)
    furnace.activate("first", bias=0)
    after = furnace.decide(grade="D")
    assert (before.source, after.source) == ("model", "model")
    assert after.setpoint == pytest.approx(before.setpoint, abs=0.05 * furnace.distance)
    journal.close()
