"""New classes, and inputs past their training range."""

import pytest

from tests.support.furnace import Furnace, by_the_model, spoilt


def with_a_new_grade(seed, offset):
    furnace = Furnace(seed)
    furnace.run(40)
    furnace.grades["D"] = offset
    return furnace


@pytest.mark.parametrize("offset", [0, 1.1, -2])
def test_a_new_class_that_the_formula_lacks_is_answered_after_a_few_results_of_its_own(offset):
    furnace = with_a_new_grade(offset, offset)
    heats = furnace.run(400)
    new = [heat for heat in heats if heat.grade == "D"]
    assert by_the_model(new[:8]) == 0 and by_the_model(new[20:]) == 1
    assert by_the_model([heat for heat in heats if heat.grade != "D"]) == 1
    assert spoilt(heats) == 0 and not furnace.alarms


def test_a_gauge_that_lies_cannot_take_a_new_class_from_where_the_plant_ran_it():
    furnace = with_a_new_grade(1, 2)
    furnace.lie("frozen with its full noise")
    assert spoilt(furnace.run(300)) == 0


def test_a_new_class_whose_results_scatter_stays_on_probation():
    furnace, heats = with_a_new_grade(2, 0), []
    for _ in range(200):
        furnace.grades["D"] = furnace.random.choice((-1.2, 1.2))
        heats += furnace.run(1)
    assert by_the_model([heat for heat in heats if heat.grade == "D"]) == 0


def test_an_input_that_drifts_past_its_range_keeps_the_model():
    furnace, heats = Furnace(3), []
    for number in range(250):
        furnace.speed = lambda speed, number=number: speed + 0.4 * number
        heats += furnace.run(1)
    assert by_the_model(heats) > 0.93 and spoilt(heats) == 0


@pytest.mark.parametrize("shown", [0, 300, 140, 30])
@pytest.mark.parametrize(("flicker", "share"), [(0, 1), (0.05, 1), (0.05, 0.3)])
def test_a_dead_sensor_never_earns_its_way_in_although_the_results_are_good(shown, flicker, share):
    furnace = Furnace(4)
    furnace.predict = lambda row, sound=furnace.predict: sound([85, row[1]])  # the model hardly uses it
    furnace.card = furnace.card.model_copy(update={"scores": {"rmse": furnace.distance}})
    furnace.restart()
    furnace.run(30)
    random, furnace.speed_is_true = furnace.random, False
    furnace.speed = lambda speed: shown + random.gauss(0, flicker) if random.random() < share else speed
    dead = [heat for heat in furnace.run(120) if not 50 < heat.decision.request.values.get("speed", 0) < 120]
    assert by_the_model(dead) == 0


def test_the_physical_range_stays_absolute():
    furnace = Furnace(5)
    furnace.speed = lambda speed: speed + 250
    assert {heat.decision.reason.reason for heat in furnace.run(40)} == {"input_range"}
