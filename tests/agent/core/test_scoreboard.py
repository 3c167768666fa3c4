from random import Random

import pytest

from millside.core.model_card import Card
from millside.core.records import Switch
from tests.support.lines import Bench, heater_line, line_of, mill_line

HEATER_CARD = Card(model="test", inputs=(), scores={"rmse": 3.0})


def roll(bench, bars, *, bias=0.0, noise=3.0, gain=1.0, signal=4.0, seed=0):
    """A model that knows `signal` of each bar's error. Returns the bar after which a latch first changed."""
    rng, before = Random(seed), bench.latches
    for bar in range(1, bars + 1):
        known = rng.gauss(0, 4)
        trim = bench.ask(model=known).trim
        bench.finish(measured=40 + known * signal / 4 + bias + rng.gauss(0, noise) + gain * trim.effect)
        if bench.latches != before:
            return bar
    return None


def mill(**watch):
    line = mill_line()
    return Bench(line.model_copy(update={"watch": line.watch.model_copy(update=watch)}))


def test_it_scores_the_model_the_formula_and_doing_nothing_without_the_trims():
    bench = Bench(mill_line(formula={"intercept": 2}))
    assert bench.state.drift.scores() == {}
    for _ in range(40):
        trim = bench.ask(model=4).trim
        bench.finish(measured=45 + trim.effect)
    expected = {"model_rmse": 1, "model_bias": -1, "formula_rmse": 3, "formula_bias": -3, "nothing_rmse": 5}
    assert bench.state.drift.scores() == pytest.approx(expected | {"coils": 30})


def test_a_good_model_is_left_alone_despite_wild_readings():
    bench = mill()
    for seed in range(8):
        assert roll(bench, 60, seed=seed) is None
        bench.ask()
        bench.finish(measured=78)


def test_a_bias_falls_back_within_a_window_and_outlasts_a_restart():
    bench = mill()
    assert roll(bench, 30, bias=6) == 30
    bench.restart()
    decision = bench.ask()
    assert (decision.source, decision.reason.reason) == ("formula", "model_drift")
    assert "bias" in decision.reason.detail


@pytest.mark.parametrize(("patience", "bars"), [(1, 30), (3, 90)])
def test_scatter_past_the_bundles_falls_back_once_it_has_lasted(patience, bars):
    bench = mill(patience=patience)
    assert roll(bench, 200, noise=8) == bars
    assert "in training" in bench.ask().reason.detail


def test_a_model_that_loses_to_the_formula_falls_back():
    bench = Bench(mill_line(aim=0))
    assert roll(bench, 200, signal=0, noise=1) == 90
    assert "the formula did better" in bench.ask().reason.detail


def test_the_drift_latch_opens_after_four_good_windows_and_not_while_the_drift_lasts():
    bench = mill()
    roll(bench, 30, bias=6)
    assert roll(bench, 200, bias=3) is None
    assert 20 <= roll(bench, 120) <= 120
    assert bench.ask().source == "model"


def test_a_reset_or_a_new_bundle_starts_with_a_clean_record():
    bench = mill()
    roll(bench, 30, bias=9)
    bench.note(Switch("model_drift", False, "engineer"))
    assert (bench.latches, bench.state.drift.scores()) == (set(), {})


@pytest.mark.parametrize("how", [{"gain": -1}, {"signal": 0}])
def test_trims_that_make_the_crown_worse_stop_until_someone_resets(how):
    bench = Bench(mill_line(formula=None), Card(model="test", inputs=(), form="error"))
    assert roll(bench, 150, **how)
    assert roll(bench, 150) is None
    stopped = bench.ask(model=9)
    assert (stopped.setpoint, stopped.reason.reason) == (stopped.trim.preset, "trims_harm")
    bench.note(Switch("trims_harm", False, "engineer"))
    assert bench.ask(model=9).trim.effect < 0


@pytest.mark.parametrize(
    ("answers", "latched"),
    [
        ([99] * 3, True),
        ([99, 99, 0] * 2, False),
        ([99, 0, 0, 0] * 4 + [99], True),
        ([99, 0, 0, 0, 0] * 9, False),
    ],
)
def test_three_model_faults_in_a_row_or_five_in_twenty_latch(answers, latched):
    bench = mill()
    for answer in answers:
        bench.ask(model=answer)
    assert bench.latches == ({"fallback_latched"} if latched else set())


def test_a_heater_in_shadow_drifts_against_the_operators_good_coils_only():
    bench = Bench(heater_line(mode="shadow"), HEATER_CARD)
    for good in [False] * 40 + [True] * 30:
        assert not bench.latches or good
        bench.ask(model=533)
        bench.finish(measured=540, good=good)
    assert bench.latches == {"model_drift"}


def test_a_heaters_own_setpoint_is_no_evidence_against_the_other_source():
    bench = Bench(heater_line(), HEATER_CARD)
    bench.note(Switch("fallback.cli", True, "maintenance"))
    for _ in range(100):
        bench.finish(measured=bench.ask(model=539).setpoint)
    assert (bench.latches, bench.state.drift.scores()) == ({"fallback.cli"}, {})


@pytest.mark.parametrize(("bad_coils", "latched"), [(11, False), (14, True)])
def test_a_live_heater_falls_back_when_more_than_one_lot_comes_out_bad(bad_coils, latched):
    bench = Bench(heater_line(), HEATER_CARD)
    for _ in range(bad_coils):
        bench.finish(measured=bench.ask(model=533).setpoint, good=False)
    assert bool(bench.latches) == latched


def test_on_measured_gas_turbine_data_a_frozen_model_drifts_and_a_corrected_one_does_not(public_data):
    from tests.support.measured import watch_years

    [frozen] = watch_years(public_data, "NOX", [2015], hours=1500, max_correction=0)
    assert frozen.alarms >= 1
    [corrected] = watch_years(public_data, "NOX", [2015], hours=1500)
    assert corrected.alarms == 0


def test_any_line_with_results_is_watched():
    bench = Bench(line_of(["speed"], [], {"law": "direct", "limits": [0, 900]}), HEATER_CARD)
    for _ in range(30):
        bench.ask(model=500)
        bench.finish(measured=520)
    assert bench.ask(model=500).reason.reason == "model_drift"
