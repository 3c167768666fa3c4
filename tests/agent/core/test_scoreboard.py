from random import Random

import pytest

from millside.core.authority import ACCEPTED
from millside.core.model_card import Card
from millside.core.records import Switch
from millside.core.settling import settle
from tests.support.furnace import Furnace
from tests.support.lines import CARD, Bench, heater_line, mill_line

HEATER_CARD = Card(model="test", inputs=(), scores={"rmse": 3.0})


def roll(bench, bars, *, bias=0.0, noise=3.0, gain=1.0, signal=4.0, seed=0):
    """A model that knows `signal` of each bar's error. Returns the bar after which a latch first changed."""
    rng, before = Random(seed), bench.latches
    for bar in range(1, bars + 1):
        known = rng.gauss(0, 4)
        trim = bench.ask(model=known).trim
        bench.finish(
            measured=40
            + known * signal / 4
            + bias
            + rng.gauss(0, noise)
            + gain * (trim.effect if trim else 0)
        )
        if bench.latches != before:
            return bar
    return None


def mill():
    return Bench(mill_line())


def test_it_scores_the_model_the_formula_and_doing_nothing_without_the_trims():
    bench = Bench(mill_line(formula={"intercept": 2}))
    assert bench.state.scores(None) == {}
    for bar in range(40):
        trim = bench.ask(model=4, target=40 + bar % 2 * 5).trim
        bench.finish(measured=45 + bar % 2 * 5 + trim.effect)
    expected = {"model_rmse": 1, "model_bias": -1, "formula_rmse": 3, "formula_bias": -3, "nothing_rmse": 5}
    assert bench.state.scores(None) == pytest.approx(expected | {"coils": 30})


def test_a_good_model_is_left_alone_despite_wild_readings():
    bench = mill()
    for seed in range(8):
        assert roll(bench, 60, seed=seed) is None
        bench.ask()
        bench.finish(measured=78)


@pytest.mark.parametrize("how", [{"bias": 3}, {"noise": 8}])
def test_a_model_that_has_got_worse_keeps_answering_while_nothing_does_better(how):
    assert roll(mill(), 300, **how) is None


def test_it_steps_down_to_a_formula_that_does_better_and_up_again_unaided():
    bench = Bench(mill_line(aim=0))
    assert roll(bench, 200, signal=0, noise=1) == 30
    bench.restart()
    decision = bench.ask()
    assert (decision.source, decision.reason.reason) == ("formula", "model_drift")
    assert "for the formula" in decision.reason.detail
    assert roll(bench, 60) and bench.ask().source == "model"


def test_where_level_2_does_better_than_both_the_preset_stays():
    bench = Bench(mill_line(formula={"intercept": 6}))
    while roll(bench, 60, signal=0, noise=1):
        pass
    assert bench.latches == {"model_drift", "formula_off"} and bench.ask().source == "none"


def test_operators_who_do_better_keep_the_line():
    furnace = Furnace(0)
    furnace.predict = lambda row, sound=furnace.predict: (
        sound(row) + furnace.random.gauss(0, 0.9 * furnace.distance)
    )
    furnace.line = furnace.line.model_copy(update={"mode": "shadow"})
    furnace.restart()
    furnace.run(100)
    assert "model_drift" in furnace.alarms


def test_trims_that_work_backwards_stop_until_someone_resets():
    bench = Bench(mill_line(formula=None), Card(model="test", inputs=(), form="error"))
    assert roll(bench, 150, gain=-1)
    assert roll(bench, 150) is None
    stopped = bench.ask(model=9)
    assert (stopped.setpoint, stopped.reason.reason) == (stopped.trim.preset, "trims_harm")
    bench.note(Switch("trims_harm", False, "engineer"))
    assert bench.ask(model=9).trim.effect < 0


def test_caps_that_keep_binding_one_way_raise_an_alarm_until_it_is_accepted():
    bench, random = mill(), Random(0)
    for bar in range(200):
        bench.finish(measured=random.gauss(52, 3) + bench.ask(model=12).trim.effect)
        assert ("correction_at_limit" in bench.latches) == (39 <= bar <= 60)
        for switch in settle(bench.state, ACCEPTED, "engineer", "") if bar == 60 else ():
            bench.note(switch)


def test_a_veto_is_for_one_coil_only():
    bench = mill()
    sources = [bench.ask(model=answer).source for answer in [30, 99, 30] * 4 + [5]]
    assert (sources, bench.latches) == (["formula"] * 12 + ["model"], set())


def test_there_is_no_veto_at_a_distance_at_which_the_model_has_been_right():
    bench = Bench(mill_line(formula={"intercept": 1}), CARD.model_copy(update={"usual_gap": 20}))
    assert [bench.ask(model=answer).source for answer in (17, 25)] == ["model", "formula"]


def test_a_heaters_own_setpoint_is_no_evidence_against_the_other_source():
    bench = Bench(heater_line(), HEATER_CARD)
    bench.note(Switch("fallback.cli", True, "maintenance"))
    for _ in range(100):
        bench.finish(measured=bench.ask(model=539).setpoint)
    assert (bench.latches, bench.state.scores(None)) == ({"fallback.cli"}, {})


@pytest.mark.parametrize(("bad_coils", "latched"), [(11, False), (14, True)])
def test_a_live_heater_stops_when_more_than_one_lot_comes_out_bad(bad_coils, latched):
    bench = Bench(heater_line(), HEATER_CARD)
    for _ in range(bad_coils):
        bench.finish(measured=bench.ask(model=533).setpoint, good=False)
    assert bool(bench.latches) == latched


def test_on_measured_gas_turbine_data_the_model_keeps_answering_and_no_reading_is_frozen(public_data):
    from tests.support.measured import watch_years

    for label in ("NOX", "TEY"):
        [year] = watch_years(public_data, label, [2015], hours=1500)
        assert year.frozen == 0 and year.fallen_back < 0.05
