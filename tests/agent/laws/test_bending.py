import math
from itertools import accumulate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from millside.core.inputs import Inputs
from millside.core.records import Switch
from millside.laws.bending import physics
from tests.support.lines import CARD, PRESETS, THICK, THIN, Bench, bar_values, mill_line


def mill(thicknesses):
    return physics.set_up(mill_line().law, Inputs(bar_values(thicknesses)))


def gains_of(mill):
    """µm of exit crown per kN, for each stand."""
    return [mill.crown_change([float(i == k) for i in range(7)]) for k in range(7)]


def trim_for(error, law=None, **values):
    return Bench(mill_line(formula={"intercept": error}, **law or {})).ask(model=error, **values).trim


@pytest.mark.parametrize(
    ("thicknesses", "gains", "window"),
    [
        (THICK, [-1.1, -2.2, -1.9, -1.9, -5.3, -6.8, -8.3], (-1.61, 3.22)),
        (THIN, [-1.1, -1.4, -1.1, -1.5, -4.7, -6.5, -8.1], (-0.50, 1.01)),
    ],
)
def test_gains_and_the_last_stands_window_have_their_check_values(thicknesses, gains, window):
    assert [1000 * gain for gain in gains_of(mill(thicknesses))] == pytest.approx(gains, abs=0.051)
    edges = [edge * thicknesses[-1] for edge in physics.flatness_window(1250, thicknesses[-1])]
    assert edges == pytest.approx(window, abs=0.006)


@pytest.mark.parametrize(
    ("thicknesses", "error", "change", "binding"),
    [
        (THICK, 4, -2.8, "none"),
        (THICK, -4, 2.8, "none"),
        (THICK, 1.5, 0, "dead band"),
        (THICK, 25, -4.69, "caps"),
        (THIN, 25, -2.70, "flatness"),
    ],
)
def test_trims_have_their_check_values(thicknesses, error, change, binding):
    trim = trim_for(error, thicknesses=thicknesses)
    assert (trim.effect, trim.binding) == (pytest.approx(change, abs=0.02), binding)  # rounded to whole kN
    assert (trim.crown_before, trim.crown_after) == pytest.approx((40 + error, 40 + error + trim.effect))


def test_the_flatness_limit_has_its_check_value_before_rounding():
    assert mill(THIN).crown_change(mill(THIN)._most(1)) == pytest.approx(-2.70, abs=0.005)


def test_the_setpoint_is_the_preset_plus_one_pattern_scaled_down():
    decision = Bench(mill_line()).ask(model=4)
    assert decision.trim.trim == [0, 179, 179, 179, 119, 90, 60]
    assert decision.setpoint == [1000, 1179, 1179, 1179, 919, 890, 860]


def test_the_formula_aims_at_half_and_can_be_told_not_to_trim():
    for law, effect in (({}, -2), ({"formula_aim": 0}, 0)):
        bench = Bench(mill_line(formula={"intercept": 4}, **law))
        bench.note(Switch("fallback.cli", True, "maintenance"))
        assert bench.ask(model=-9).trim.effect == pytest.approx(effect, abs=0.01)


def test_the_papers_form_predicts_the_crown_itself():
    bench = Bench(mill_line(), CARD.model_copy(update={"form": "absolute"}))
    assert bench.ask(model=44).trim.effect == pytest.approx(-2.8, abs=0.01)


def test_a_stand_inside_its_reserve_is_never_pushed_further_but_may_come_out():
    presets = [*PRESETS[:6], 1500]
    assert trim_for(25, presets=presets).trim[6] == 0
    assert trim_for(25, presets=presets).binding == "reserve"
    assert trim_for(-25, presets=presets).trim[6] == -100


def test_level_2s_gains_take_the_place_of_the_computed_ones():
    doubled = {f"g{i}": 2 * gain for i, gain in enumerate(gains_of(mill(THICK)), 1)}
    trim = trim_for(3, {"gain": "g{}"}, **doubled)
    assert sum(g * kn for g, kn in zip(doubled.values(), trim.trim, strict=True)) == pytest.approx(
        -2.1, abs=0.02
    )
    assert trim.trim == trim_for(3, {"gain_scale": 2}).trim


@pytest.mark.parametrize("slip", [-1, 0, 1000, 0.001])
def test_level_2s_gains_with_a_wrong_sign_or_unit_get_no_answer(slip):
    gains = {f"g{i}": slip * gain for i, gain in enumerate(gains_of(mill(THICK)), 1)}
    decision = Bench(mill_line(gain="g{}")).ask(model=4, **gains)
    assert (decision.valid, decision.reason.reason) == (False, "preset_bad")


@pytest.mark.parametrize(
    "values", [{"presets": [50, *PRESETS[1:]]}, {"thicknesses": THICK[::-1]}, {"width": 1.25}, {"h7": 0}]
)
def test_a_set_up_that_no_mill_could_have_gets_no_answer(values):
    decision = Bench(mill_line()).ask(model=4, **values)
    assert (decision.setpoint, decision.reason.reason) == (None, "preset_bad")


def test_a_target_that_was_never_filled_in_gets_no_answer_and_teaches_nothing():
    bench = Bench(mill_line())
    assert bench.ask(model=9, target=0).reason.reason == "preset_bad"
    bench.finish(measured=39)
    assert bench.state.recent.coils[-1].right_value is None


def test_a_dummied_stand_means_the_preset_even_with_no_force_or_thickness():
    decision = Bench(mill_line(blocked="blocked{}")).ask(model=9, blocked5=1, Fb5=0, h5=0)
    assert decision.setpoint == [1000, 1000, 1000, 1000, 0, 800, 800]
    assert decision.trim.binding == "a stand is dummied or in manual"


def test_an_unreadable_manual_flag_gets_no_answer():
    assert not Bench(mill_line(blocked="blocked{}")).ask(model=9, blocked2=None).valid


@st.composite
def mills(draw):
    count = draw(st.integers(1, 9))
    ratios = draw(st.lists(st.floats(1, 1.9), min_size=count - 1, max_size=count - 1))
    thicknesses = list(accumulate(ratios, lambda h, ratio: h * ratio, initial=draw(st.floats(0.8, 20))))[::-1]
    presets = draw(st.lists(st.floats(100, 2000), min_size=count, max_size=count))
    caps = draw(st.none() | st.lists(st.floats(0, 900), min_size=count, max_size=count))
    return thicknesses, presets, draw(st.floats(600, 2200)), caps


@settings(derandomize=True, max_examples=300, deadline=None)
@given(mills(), st.floats(-40, 40))
def test_no_trim_breaks_a_limit_on_any_mill(set_up, error):
    thicknesses, presets, width, caps = set_up
    count = len(presets)
    law = {"ranges": [[100, 2000]] * count, "caps": caps}
    trim = trim_for(error, law, thicknesses=thicknesses, presets=presets, width=width)
    unit_crown = 0  # worked out here from the textbook, and not with the agent's code
    for i, (h, preset, kn) in enumerate(zip(thicknesses, presets, trim.trim, strict=True)):
        from_last = count - 1 - i
        assert kn == round(kn) and kn * error >= 0
        assert abs(kn) <= (caps[i] if caps else 0 if i == 0 else [100, 150, 200, 300][min(from_last, 3)])
        reserve = 1900 * (0.1 if from_last else 0.2)
        assert min(preset, 100 + reserve) - 1e-9 <= preset + kn <= max(preset, 2000 - reserve) + 1e-9
        gap_crown = -kn * (0.080 if from_last < 3 else 0.035) * (width / 1250) ** 2.2
        step = (0.10 + 0.85 / (1 + (width / h / 105) ** 4)) * (gap_crown / h - unit_crown)
        assert -20.0001 <= step / 1000 / (h / width) ** 1.86 <= 40.0001
        unit_crown += step
    assert trim.effect == pytest.approx(unit_crown * thicknesses[-1], abs=1e-9)
    assert 0 <= -trim.effect * math.copysign(1, error) <= 0.7 * abs(error) + 0.25
