"""No gauge can spoil a coil: on made-up lines in all units, with either sign."""

import pytest

from millside.core.authority import ACCEPTED, REJECTED
from millside.core.model_card import CardInput
from millside.core.records import Switch
from millside.core.settling import settle
from millside.errors import MillsideError
from tests.support.furnace import GRADES, Furnace, by_the_model, spoilt
from tests.support.year.events import LIES

SLOPES = [{}, {"stated": 0.5, "reports_setpoint": False}, {"measured_slope": True}]


def settled_in(seed, **how):
    furnace = Furnace(seed, **how)
    assert by_the_model(furnace.run(60)) == 1 and not furnace.alarms
    return furnace


@pytest.mark.parametrize("lie", LIES)
@pytest.mark.parametrize("how", SLOPES)
def test_no_lie_spoils_a_coil(lie, how):
    furnace = settled_in(f"{lie} {how}", **how)
    furnace.lie(lie)
    assert spoilt(furnace.run(250, batch=furnace.random.choice((1, 1, 12)))) <= 1


def test_a_steady_plant_raises_no_alarm():
    furnace = Furnace(1)
    reasons = {each.reason for heat in furnace.run(1500) for each in heat.decision.findings}
    assert reasons == {"ok"}


@pytest.mark.parametrize("how", [*SLOPES, {"reports_setpoint": False}])
@pytest.mark.parametrize("step", [1.3, -1.8])
def test_a_true_step_spoils_few_coils_and_is_followed_once_it_is_accepted(how, step):
    furnace = settled_in(f"{how} {step}", **how)
    furnace.shift = step
    assert spoilt(furnace.run(60)) <= 10
    assert furnace.alarms & {"shift_unconfirmed", "correction_at_limit"}
    furnace.say(ACCEPTED)
    assert not furnace.alarms - {"results_overdue"}
    after = furnace.run(150)
    assert by_the_model(after) >= 0.95 and spoilt(after) <= 2
    assert not furnace.alarms


def test_a_shift_can_be_accepted_when_its_results_are_long_forgotten():
    furnace = settled_in(2, reports_setpoint=False)
    furnace.shift = 1.3
    assert spoilt(furnace.run(460)) <= 10
    furnace.restart()
    furnace.say(ACCEPTED)
    after = furnace.run(60)
    assert (by_the_model(after), spoilt(after)) == (1, 0)


def after_a_followed_drift(seed):
    furnace = settled_in(seed)
    for _ in range(3):
        furnace.run(60, ramp=0.45)
        furnace.say(ACCEPTED)
    furnace.run(30)
    return furnace


def test_it_is_held_for_good_when_results_stop_whatever_bundle_comes():
    furnace = after_a_followed_drift(3)
    heats = furnace.run(450, results=False)
    furnace.activate("newer", bias=0.4)
    furnace.restart()
    heats += furnace.run(100, results=False)
    assert by_the_model(heats) == 1 and max(abs(heat.miss) for heat in heats) < 0.6
    assert furnace.alarms == {"results_overdue"}


@pytest.mark.parametrize("bias", [0, 0.6, 1.35])
def test_a_new_bundle_starts_with_its_own_correction(bias):
    furnace = after_a_followed_drift(4)
    furnace.activate("newer", bias)
    heats = furnace.run(40, results=False)
    assert by_the_model(heats) == 1 and max(abs(heat.miss) for heat in heats) < 0.4


def test_retraining_on_a_lying_gauge_cannot_move_the_level():
    furnace, heats = settled_in(5), []
    for month in range(1, 7):  # each new bundle has learned the gauge's word
        furnace.gauge = lambda sound, month=month: sound - 0.25 * month * furnace.slope * furnace.distance
        heats += furnace.run(60)
        furnace.activate(f"month {month}", bias=0.25 * month)
    assert max(heat.miss for heat in heats if heat.decision.valid) < 0.6


def test_the_formula_stands_aside_after_a_drift_although_the_fallback_is_on():
    furnace = after_a_followed_drift(6)
    furnace.note(Switch("fallback.cli", True, "maintenance"))
    assert {heat.decision.reason.reason for heat in furnace.run(20)} == {"formula_off"}


@pytest.mark.parametrize("how", SLOPES)
@pytest.mark.parametrize("step", [1.3, -1.8])
def test_a_true_step_spoils_few_coils_on_a_line_that_has_only_its_formula(how, step):
    furnace = Furnace(f"{how} {step}", **how)
    furnace.card = None
    assert {heat.decision.source for heat in furnace.run(60)} == {"formula"}
    furnace.shift = step
    assert spoilt(furnace.run(200)) <= 8


@pytest.mark.parametrize("lie", ["offset", "drifting"])
def test_after_a_reset_the_gauges_results_are_not_believed_and_the_model_is_back(lie):
    furnace = settled_in(7)
    furnace.lie(lie)
    furnace.run(200)
    furnace.gauge = float
    furnace.say(REJECTED)
    furnace.restart()
    assert not furnace.alarms - {"results_overdue"}
    after = furnace.run(60)
    assert by_the_model(after) == 1 and max(abs(heat.miss) for heat in after) < 0.5
    assert settle(furnace.state, REJECTED, "engineer", "") == []


def test_a_lie_that_ends_by_itself_needs_no_one():
    furnace = settled_in(8)
    furnace.gauge = lambda sound: sound + 1.4 * furnace.margin
    furnace.run(40)
    assert "shift_unconfirmed" in furnace.alarms
    furnace.gauge = float
    furnace.run(160)
    assert not furnace.alarms and by_the_model(furnace.run(20)) == 1


def test_one_grade_that_shifts_is_accepted_alone():
    furnace = settled_in(9)
    furnace.grades["C"] += 1.3
    before = furnace.run(90)
    furnace.say(ACCEPTED)
    after = furnace.run(150)
    assert spoilt(before) <= 10 and spoilt(after) == 0 and by_the_model(after) >= 0.95


def test_the_baseline_outlasts_a_long_run_of_coils_that_get_no_recommendation():
    furnace = after_a_followed_drift(10)
    furnace.speed, furnace.speed_is_true = (lambda _: 0.0), False
    furnace.run(420, results=False)
    furnace.speed = None
    assert max(abs(heat.miss) for heat in furnace.run(10)) < 0.5


def test_an_explicit_bound_takes_the_place_of_the_authority():
    distance = Furnace(11).distance
    furnace = settled_in(11, model={"max_correction": 1.5 * distance})
    followed = furnace.run(120, ramp=1.3)
    assert (by_the_model(followed), spoilt(followed), furnace.alarms) == (1, 0, set())
    assert max(heat.decision.correction.amount for heat in furnace.run(60, ramp=0.6)) == pytest.approx(
        1.5 * distance
    )
    with pytest.raises(MillsideError, match="max_correction"):
        furnace.say(ACCEPTED)


@pytest.mark.parametrize(("step", "end_of_scale", "batch"), [(2, 1.4, 24), (5.6, 99, 1), (-5, 99, 1)])
def test_readings_that_are_not_believed_still_stop_setpoints_that_spoil_every_coil(step, end_of_scale, batch):
    furnace = settled_in(12)
    furnace.run(12)
    low, high = (furnace.target + side * end_of_scale * furnace.margin for side in (-1, 1))
    furnace.gauge, furnace.shift = lambda sound: max(low, min(high, sound)), step
    assert spoilt(furnace.run(120, batch=batch)) <= 12 + batch
    assert "shift_unconfirmed" in furnace.alarms


def test_a_dead_gauge_stops_nothing():
    furnace = settled_in(13)
    furnace.gauge = lambda _: 0.0
    assert by_the_model(furnace.run(60)) == 1 and furnace.alarms == {"gauge_stuck"}


def test_a_reset_takes_back_a_shift_that_should_not_have_been_accepted():
    furnace = settled_in(14, reports_setpoint=False)
    furnace.gauge = lambda sound: sound + 1.3 * furnace.margin
    furnace.run(20)
    furnace.say(ACCEPTED)
    assert max(abs(heat.miss) for heat in furnace.run(30)) > 1
    furnace.gauge = float
    furnace.say(REJECTED)
    furnace.restart()
    assert max(abs(heat.miss) for heat in furnace.run(40)) < 0.5


def test_a_shift_that_the_newest_results_contradict_cannot_be_accepted():
    furnace = settled_in(15)
    furnace.gauge = lambda sound: sound + 1.5 * furnace.margin
    furnace.run(30)
    furnace.gauge = float
    furnace.run(5)
    with pytest.raises(MillsideError, match="no longer show"):
        furnace.say(ACCEPTED)


def test_the_formula_does_not_answer_just_after_a_shift_was_accepted():
    furnace = settled_in(16)
    furnace.shift = 1.3
    furnace.run(12)
    furnace.say(ACCEPTED)
    furnace.note(Switch("fallback.cli", True, "maintenance"))
    assert {heat.decision.source for heat in furnace.run(20)} == {"none"}


@pytest.mark.parametrize("alone", ["A", "C", "D"])
def test_each_product_keeps_its_level_while_another_runs_alone_for_long(alone):
    furnace = settled_in(17)
    furnace.grades |= {"C": GRADES["C"] + 1.3, "D": -1.5}
    furnace.run(150)
    furnace.say(ACCEPTED)
    furnace.run(120)
    every, furnace.grades = furnace.grades, {alone: furnace.grades[alone]}
    furnace.run(420)
    furnace.activate("newer", bias=0.5)
    furnace.grades = every
    after = furnace.run(80)
    assert by_the_model(after) == 1 and max(abs(heat.miss) for heat in after) < 0.6


def test_a_bundle_with_one_more_input_keeps_the_accepted_level():
    furnace = after_a_followed_drift(18)
    plc, card, sound = furnace.line.plc, furnace.card, furnace.predict
    wider = plc.model_copy(update={"inputs": plc.inputs | {"width": plc.inputs["speed"]}})
    furnace.line, furnace.more = furnace.line.model_copy(update={"plc": wider}), {"width": 100.0}
    furnace.card = card.model_copy(
        update={"inputs": (*card.inputs, CardInput(name="width", low=90, high=110))}
    )
    furnace.predict, furnace.bundle = lambda row: sound(row[:2]), "wider"
    furnace.restart()
    assert max(abs(heat.miss) for heat in furnace.run(10)) < 0.5
