"""The correction inside the agent's decisions, on a line whose model answers 520 + speed / 10."""

from random import Random

import pytest

from millside.core.model_card import Card, CardInput, CorrectionSettings
from millside.core.records import Outcome, Request, Switch
from millside.core.state import fallback_switch
from millside.correction.model import LocalModel
from tests.support.lines import Bench, line_of, mill_line

CARD = Card(
    model="test", inputs=(CardInput(name="speed", low=50, high=120),), scores={"rmse": 2}, interval=3.3
)
FORMULA = {"intercept": 521, "terms": {"speed": 0.1}}
IRON = {"target": 10, "good": [8.5, 11.5], "slope": 0.1}


class Plant(Bench):
    def __init__(self, card=CARD, model=None, **law):
        law = {"law": "direct", "limits": [480, 600], "formula": FORMULA} | law
        super().__init__(line_of(["speed"], [], law, model={"max_gap": 5} | (model or {})), card)
        self.random = Random(1)
        self.restart()

    def restart(self):
        super().restart()
        self.model = LocalModel(self.line, self.card, lambda row: 520 + row[0] / 10)

    def decide(self, speed):
        case = self.state.open(self.card, Request(f"c{self.sequence}", self.sequence, 0, 0, {"speed": speed}))
        return self.model.decide(case, self.state.recent.learned_from())

    def make(self, shift):
        """Returns the decision, and the setpoint that would have been right."""
        self.sequence += 1
        speed = self.random.uniform(50, 120)
        decision = self.decide(speed)
        self.deliver(decision)
        return decision, 520 + speed / 10 + shift + self.random.gauss(0, 2)

    def run(self, coils, shift=0.0, result=lambda used, right: {"measured": right}):
        decisions = []
        for _ in range(coils):
            decision, right = self.make(shift)
            self.note(Outcome(decision.request.coil_id, **result(decision.setpoint or right, right)))
            decisions.append(decision)
        return decisions


def iron(used, right):
    return {"measured": used, "quality": 10 + 0.1 * (used - right)}


def reasons(decision):
    return [finding.reason for finding in decision.findings]


def test_a_step_is_absorbed_with_no_latch_and_the_check_against_the_formula_does_not_undo_it():
    plant = Plant()
    plant.run(100)
    last = plant.run(150, shift=14)[-1]
    assert (last.source, reasons(last), plant.latches) == ("model", ["ok"], set())
    assert last.corrected_by == pytest.approx(14, abs=2)
    assert last.interval[0] < last.setpoint < last.interval[1] < last.setpoint + 6


@pytest.mark.parametrize(("shift", "scatter"), [(8, 0), (0, 6)])
def test_a_model_that_is_off_keeps_answering_while_the_formula_is_no_better(shift, scatter):
    plant = Plant()
    for change in (0, 1, 1):
        coils = [plant.make(shift=change * plant.random.gauss(shift, scatter)) for _ in range(100)]
        for decision, right in coils:
            plant.note(Outcome(decision.request.coil_id, measured=right))
    assert not plant.latches


def test_the_formula_is_never_corrected():
    plant = Plant()
    plant.run(60, shift=8)
    plant.note(Switch(fallback_switch("cli"), True, "maintenance"))
    [decision] = plant.run(1, shift=8)
    assert decision.setpoint == pytest.approx(521 + decision.request.values["speed"] / 10)
    assert decision.corrected_by > 5  # the model goes on learning, for when it is back


def test_at_its_bound_it_raises_an_alarm():
    plant = Plant(model={"max_correction": 6})
    decisions = plant.run(60, shift=18)
    assert max(decision.correction.amount for decision in decisions) == 6
    assert reasons(decisions[40]) == ["ok", "correction_at_limit"]


def test_it_never_takes_a_setpoint_past_the_limits_and_can_be_switched_off():
    assert max(each.setpoint for each in Plant(limits=[400, 535]).run(40, shift=9)) == 535
    assert {each.corrected_by for each in Plant(model={"max_correction": 0}).run(20, shift=4)} == {None}


@pytest.mark.parametrize("held_as", [float, round, int, lambda value: round(value, 1)])
def test_its_own_setpoint_teaches_nothing_however_the_plc_holds_it(held_as):
    decisions = Plant().run(30, result=lambda used, right: {"measured": float(held_as(used))})
    assert {decision.corrected_by for decision in decisions} == {None}


def test_a_stuck_gauge_is_noticed_and_what_it_taught_is_taken_back():
    plant = Plant(quality=IRON)
    plant.run(60, result=iron)
    decisions = plant.run(12, result=lambda used, right: {"measured": used, "quality": 9.3})
    assert "gauge_stuck" in reasons(decisions[-1]) and abs(decisions[-1].corrected_by) < 2
    assert reasons(plant.run(2, result=iron)[-1]) == ["ok"]


def test_late_missing_and_corrected_results_in_any_order_give_the_same_answer_after_a_restart():
    plant, random, waiting = Plant(result_lag=3), Random(2), []
    for _ in range(430):
        decision, right = plant.make(shift=7)
        coil_id = decision.request.coil_id
        if random.random() < 0.1:
            plant.note(Outcome(coil_id, measured=right + 100))  # mistyped, and put right later
        if random.random() < 0.9:
            waiting.insert(random.randint(0, len(waiting)), Outcome(coil_id, measured=right))
        while len(waiting) > 3:
            plant.note(waiting.pop())
    before = plant.decide(80.0)
    assert before.corrected_by == pytest.approx(7, abs=1.5) and not plant.latches
    plant.restart()
    assert plant.decide(80.0) == before


def test_it_is_held_with_an_alarm_when_results_stop():
    plant = Plant(quality=IRON)
    plant.run(40, shift=4, result=iron)
    decisions = [plant.make(shift=4)[0] for _ in range(65)]
    assert [reasons(decisions[at]) for at in (11, 12)] == [["ok"], ["ok", "results_overdue"]]
    assert decisions[-1].corrected_by > 3 and "results_overdue" in reasons(decisions[-1])
    assert reasons(plant.run(2, shift=4, result=iron)[-1]) == ["ok"]


def test_another_bundle_works_out_its_own_correction_at_once():
    plant = Plant()
    plant.run(30, shift=7)
    plant.model = LocalModel(plant.line, CARD, lambda row: 523 + row[0] / 10, bundle="newer")
    decision = plant.decide(80.0)
    assert (decision.setpoint, decision.corrected_by) == pytest.approx((535, 4), abs=1)


def test_a_model_that_wins_only_with_its_correction_waits_for_results():
    settings = CorrectionSettings(result_lag=0, weights={}, needed=True)
    plant = Plant(CARD.model_copy(update={"correction": settings}))
    first, second = plant.run(2)
    assert (first.source, reasons(first), second.source) == ("formula", ["model_needs_results"], "model")
    assert plant.run(70, result=lambda used, right: {})[-1].source == "formula"


def test_with_a_quality_bad_coils_teach_too_and_learning_goes_on_live():
    plant = Plant(quality=IRON, model={"max_correction": 20})
    plant.run(30, result=iron)
    decisions = plant.run(60, shift=17, result=iron)
    assert decisions[-1].corrected_by == pytest.approx(17, abs=2.5)
    assert plant.latches == {"formula_off"}


def test_coils_that_come_out_bad_both_ways_stop_the_setpoints_until_a_reset():
    plant = Plant(quality=IRON)
    sources = [plant.run(1, shift=25 * (-1) ** number, result=iron)[0].source for number in range(30)]
    assert sources == ["model"] * 14 + ["none"] * 16
    plant.restart()
    assert plant.decide(80.0).reason.reason == "setpoints_harm"
    plant.note(Switch("setpoints_harm", False, "engineer"))
    assert plant.decide(80.0).source != "none"


@pytest.mark.parametrize(("trusted", "source"), [(False, "none"), (True, "model")])
def test_a_slope_against_the_historys_sign_steers_no_coil(trusted, source):
    plant = Plant(CARD.model_copy(update={"quality_slope": -0.1}), quality=IRON | {"trust_slope": trusted})
    plant.note(Switch("mode", True, "line file"))
    assert plant.decide(80.0).source == source


def test_a_coil_that_needs_far_more_than_the_limits_allow_gets_no_setpoint():
    plant = Plant(quality=IRON, limits=[480, 533], model={"max_correction": 20})
    decisions = plant.run(80, shift=16, result=iron)[-20:]
    assert {each.source for each in decisions if each.request.values["speed"] > 110} == {"none"}


def test_a_quality_that_cannot_be_steered_by_is_refused():
    for quality, cause in (({"slope": 0}, "must not be 0"), ({"target": 12}, "inside good")):
        with pytest.raises(ValueError, match=cause):
            Plant(quality=IRON | quality)
    with pytest.raises(ValueError, match="measured crown"):
        mill_line(quality=IRON)
