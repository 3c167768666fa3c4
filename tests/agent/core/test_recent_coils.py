import pytest

from millside.core.faults import Fault, Finding
from millside.core.records import Ack, Decision, Outcome, Request, Situation
from tests.support.lines import WITH_TOTALS, Bench, heater_line, line_of, mill_line


def campaign(bars=0, numbered=False, results=("length", "rolling_time", "gap"), **law):
    """A bench that saw the roll change to campaign 2, and that many of its bars."""
    law |= {"bar_number": "bar"} if numbered else {}
    bench = Bench(mill_line(results=results, campaign="campaign", **law), WITH_TOTALS)
    bench.ask(campaign=1, bar=50)
    bench.finish()
    for number in range(1, bars + 1):
        bench.ask(f"bar {number}", campaign=2, bar=number, gap=60)
        bench.finish(gap=60)
    return bench


def seen(decision, *names):
    return [decision.situation.derived.get(name) for name in names]


@pytest.mark.parametrize("reported", [True, False])
def test_campaign_inputs_have_their_check_values(reported):
    bench = campaign()
    for gap, length, seconds in ((500, 600, 90), (60, 700, 100), (80, 800, 110)):
        bench.time += gap - 25
        bench.ask(campaign=2)
        bench.time += 25 + seconds
        bench.finish(length=length, rolling_time=seconds, gap=gap if reported else None)
    bench.time += 20
    names = [f"{total}{last}" for total in ("Lm", "Lw", "Lr") for last in ("", 1, 2)]
    assert seen(bench.ask(campaign=2), "NO", *names) == [4, 2100, 800, 1500, 300, 110, 210, 185, 45, 125]


def test_nothing_reaches_across_a_roll_change():
    bench = campaign(4)
    bench.ask(campaign=2)
    bench.finish(measured=50)
    first = bench.ask(campaign=3, width=1600)
    assert first.source == "model"
    assert seen(first, "NO", "Lm", "Lw15", "Lr", "last_error", "smoothed_error", "d_width") == [1, *[0] * 6]


def test_errors_are_smoothed_and_changes_are_since_the_last_good_value():
    bench = campaign(changes=["g1"])
    for measured, width in ((45, 1300), (50, None)):
        bench.ask(campaign=2, B=width, g1=1)
        bench.finish(measured=measured)
    decision = bench.ask(campaign=2, B=1200, target=45, g1=4)
    names = "last_error", "smoothed_error", "d_width", "d_target", "d_g1"
    assert seen(decision, *names) == pytest.approx([10, 5.2, -100, 5, 3])


@pytest.mark.parametrize(("accepted", "error"), [(True, 3.8), (False, 1), (None, 3.8)])
def test_a_trim_is_taken_out_of_the_error_only_if_the_plc_applied_it(accepted, error):
    bench = campaign(3)
    bench.ask(campaign=2, model=4, accepted=accepted)
    bench.finish(measured=41)
    assert seen(bench.ask(campaign=2), "last_error") == pytest.approx([error], abs=0.01)


def test_a_refusal_that_comes_after_the_result_still_counts():
    bench = campaign(3)
    bench.ask(campaign=2, model=4, accepted=None)
    bench.finish(measured=41)
    bench.note(Ack(bench.last_id, bench.sequence, False))
    assert seen(bench.ask(campaign=2), "last_error") == [1]


def test_a_result_counts_once_and_a_restart_changes_nothing():
    bench = campaign(3)
    bench.finish("bar 3")
    bench.finish("bar 1", length=650)  # a correction
    bench.restart()
    assert seen(bench.ask(campaign=2), "NO", "Lm") == [4, 1850]


def test_asking_again_for_a_bar_does_not_count_it_twice():
    bench = campaign(3)
    bench.ask("again", campaign=2)
    assert seen(bench.ask("again", campaign=2), "NO", "Lm") == [4, 1800]


def test_a_late_result_is_estimated_until_it_comes():
    bench = campaign(3)
    bench.ask("late", campaign=2)
    waiting = bench.ask("next", campaign=2)
    assert (waiting.source, *seen(waiting, "Lm")) == ("model", 2400)
    bench.finish("next", measured=42, length=700)
    bench.finish("late", measured=47, length=500)
    decision = bench.ask(campaign=2)
    assert decision.source == "model"
    assert seen(decision, "Lm", "Lm1", "last_error") == [3000, 700, 2]


def test_results_that_are_always_a_bar_late_are_left_out_even_when_one_is_early():
    bench = campaign(3, result_lag=1, gap="gap")
    bench.ask("a", campaign=2, gap=70)
    assert bench.ask("b", campaign=2, gap=70).source == "model"
    bench.finish("a", measured=43, length=500)
    bench.finish("b", measured=49)
    assert seen(bench.ask(campaign=2, gap=80), "NO", "Lm1", "Lr2", "last_error") == [6, 500, 150, 3]


@pytest.mark.parametrize("numbered", [False, True])
@pytest.mark.parametrize("loss", ["result", "request", "both", "length"])
def test_a_missed_bar_counts_as_an_ordinary_one(loss, numbered):
    bench = campaign(3, numbered)
    if loss in ("result", "length"):
        bench.ask("lost", campaign=2, bar=4)
    else:
        bench.sequence += 1
    if loss in ("request", "length"):
        bench.finish("lost", length=None if loss == "length" else 600)
    for number in (5, 6):
        decision = bench.ask(campaign=2, bar=number)
        assert (decision.source, *seen(decision, "NO", "Lm")) == ("model", number, 600 * (number - 1))
        bench.finish()
    assert bench.ask(campaign=3, bar=1).source == "model"


@pytest.mark.parametrize("numbered", [False, True])
def test_the_three_bars_after_missed_ones_get_no_trim_from_stale_history(numbered):
    bench, trimmed = campaign(5, numbered), []
    bench.sequence += 2
    for number in range(8, 13):
        trimmed.append(bench.ask(model=9, campaign=2, bar=number).trim.effect != 0)
        bench.finish(measured=40 + number % 3)
    assert trimmed == [False] * 3 + [True] * 2


def test_an_unreadable_bar_number_means_no_trim_where_nothing_else_shows_a_roll_change():
    assert Bench(mill_line(bar_number="bar")).ask(model=5, bar=None).trim.effect == 0


def test_a_trim_that_a_torn_second_request_cleared_is_not_taken_out():
    bench = campaign(3)
    assert bench.ask("x", campaign=2, model=4).trim.effect
    bench.sequence += 1
    torn = Request("x", bench.sequence, 0, 0, {}, refusal=Finding.of(Fault.INPUTS_MOVING))
    bench.note(Decision(torn, Situation(), "live"))
    bench.finish("x", measured=41)
    assert seen(bench.ask(campaign=2), "last_error") == [1]


def test_with_no_request_counter_the_results_counter_shows_missed_bars():
    bench, sources = campaign(), []
    for counter in (1, 2, 4, 5):
        request = Request(f"n{counter}", None, 0, 0, bench.records[0].request.values | {"campaign": 2.0})
        situation = bench.state.open(bench.card, request).situation
        sources.append(situation.derived["NO"])
        bench.note(Decision(request, situation, "shadow"))
        bench.note(Outcome(request.coil_id, counter, 0, 40, True, 600, 90))
    assert sources == [1, 2, 3, 5]


@pytest.mark.parametrize(
    ("numbered", "bar", "source"), [(False, 1, "formula"), (True, 1, "model"), (True, 7, "formula")]
)
def test_a_new_agent_needs_one_bar_to_estimate_those_before_it(numbered, bar, source):
    bench = Bench(mill_line(campaign="campaign", bar_number="bar" if numbered else None), WITH_TOTALS)
    assert bench.ask(campaign=1, bar=bar).source == source
    bench.finish(gap=60)
    bench.time += 60
    assert bench.ask(campaign=1, bar=bar + 1).source == "model"


def test_a_bar_that_was_never_rolled_drops_out_when_the_next_takes_its_number():
    bench = campaign(3, numbered=True)
    bench.ask("rejected", campaign=2, bar=4, width=1600)
    decision = bench.ask(campaign=2, bar=4)
    assert (decision.source, *seen(decision, "NO", "d_width")) == ("model", 4, 0)


def test_a_torn_request_that_is_asked_again_loses_nothing():
    bench = campaign(3)
    bench.sequence += 1
    bench.note(
        Decision(
            Request("x", bench.sequence, 0, 0, {}, refusal=Finding.of(Fault.INPUTS_MOVING)),
            Situation(),
            "live",
        )
    )
    assert bench.ask("x", campaign=2).source == "model"


@pytest.mark.parametrize(
    ("measured", "length", "total"), [(None, 50, 1850), (None, None, 1800), (140, 600, 2400)]
)
def test_a_cobble_or_a_wild_reading_counts_as_a_bar_but_not_as_an_error(measured, length, total):
    bench = campaign(2)
    bench.ask(campaign=2)
    bench.finish(measured=43)
    bench.ask(campaign=2)
    bench.finish(measured=measured, length=length)
    decision = bench.ask(campaign=2)
    assert (decision.source, *seen(decision, "NO", "Lm", "last_error")) == ("model", 5, total, 3)


def test_an_unreadable_campaign_id_means_no_model_and_no_trim_for_that_bar():
    bench = campaign(4, formula={"intercept": 9})
    blind = bench.ask(campaign=None)
    assert (blind.source, blind.trim.effect) == ("formula", 0)
    bench.finish()
    assert bench.ask(campaign=2).source == "model"


@pytest.mark.parametrize("clock", ["tag", "results", "requests"])
def test_three_bars_get_no_trim_after_a_roll_change_or_a_long_stop(clock):
    bench = Bench(mill_line(bar_number="bar", gap="gap" if clock == "tag" else None))
    trimmed = []
    for number in range(1, 11):
        gap = 900 if number == 6 else 60
        bench.time += gap
        trimmed.append(bench.ask(model=5, bar=number, gap=gap).trim.effect != 0)
        if clock == "results":
            bench.finish(measured=40 + number % 3)
    assert trimmed == [False] * 3 + [True] * 2 + [False] * 3 + [True] * 2


def test_an_agent_that_joins_a_campaign_late_trims_only_after_three_bars():
    bench = Bench(mill_line(bar_number="bar"))
    trimmed = [bench.ask(model=5, bar=number).trim.effect != 0 for number in range(20, 25)]
    assert trimmed == [False] * 3 + [True] * 2


def test_a_campaign_input_that_is_a_tag_is_read_and_not_derived():
    totals = [spec.name for spec in WITH_TOTALS.inputs]
    bench = Bench(mill_line(campaign="campaign", tags=totals), WITH_TOTALS)
    case = bench.state.open(WITH_TOTALS, Request("x", 1, 0, 0, dict.fromkeys([*totals, "campaign"], 7.0)))
    assert (case.row, case.situation.restrictions) == ([7] * 19, [])


def test_the_heater_expects_the_next_coils_target_plus_the_gauges_bias_on_earlier_ones():
    bench, last = Bench(heater_line()), 100.0
    for target in [70.0, 110.0] * 20:
        decision = bench.ask(model=530, coating=target, gauge=last + 3)
        last = target
    assert seen(decision, "coating_expected") == pytest.approx([113], abs=0.01)
    assert seen(bench.ask(model=530, gauge=5.0), "coating_expected") == pytest.approx([103], abs=0.01)
    bench.sequence += 1  # the gauge now shows a coil whose target is unknown
    assert seen(bench.ask(model=530, gauge=110.0), "coating_expected") == pytest.approx([103], abs=0.01)


def test_the_heaters_setpoint_comes_with_its_reference_speed_and_slope():
    decision = Bench(heater_line()).ask(model=533, speed=72.0)
    assert (decision.setpoint, decision.outputs) == (533, {"reference_speed": 72, "speed_slope": 0.4})


@pytest.mark.parametrize(
    ("values", "reason"),
    [({"class": "TWIP"}, "unknown_class"), ({"kind": "GI"}, "not_applicable"), ({"speed": 39.0}, "too_slow")],
)
def test_some_heater_coils_get_no_recommendation(values, reason):
    decision = Bench(heater_line()).ask(model=533, **values)
    assert (decision.setpoint, decision.reason.reason) == (None, reason)


def test_an_input_freezes_only_past_its_limit_of_coils():
    line = line_of(["speed"], [], {"law": "direct", "limits": [0, 1]})
    line.plc.inputs["speed"] = line.plc.inputs["speed"].model_copy(update={"max_repeats": 2})
    bench = Bench(line)
    frozen = [
        bench.ask(coil, speed=v).situation.frozen for coil, v in zip("abbcd", [1.0] * 4 + [2.0], strict=True)
    ]
    assert frozen == [[], [], [], ["speed"], []]
