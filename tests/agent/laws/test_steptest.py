from random import Random

import pytest

from millside.core.records import Switch
from millside.core.steptest import SWITCH, Plan, StepResult, estimate
from tests.support.lines import THIN, Bench, mill_line


def stepping(bars=10, size=3.0, line=None):
    bench = Bench(line or mill_line())
    plan = Plan(seed=1, coils=bars, size=size, until=1000, stated=1)
    bench.note(Switch(SWITCH, True, "engineer", value=plan.model_dump_json()))
    return bench


def test_steps_go_both_ways_whatever_the_model_says_and_end_by_themselves():
    bench, effects = stepping(20), []
    for _ in range(20):
        decision = bench.ask(model=8)
        assert (decision.reason.reason, decision.trim.binding) == ("step_test", "step test")
        effects.append(round(decision.trim.effect, 1))
        bench.restart()
    assert set(effects) == {-3, 3}
    assert (bench.latches, bench.ask(model=8).trim.binding) == (set(), "caps")


def test_a_step_that_a_limit_cuts_short_is_as_large_up_as_down():
    bench = stepping(size=10)
    effects = [bench.ask(thicknesses=THIN).trim.effect for _ in range(10)]
    assert [min(effects), max(effects)] == pytest.approx([-2.7, 2.7], abs=0.02)


def test_bars_that_may_not_be_trimmed_get_no_step_and_use_up_none():
    bench = stepping(line=mill_line(bar_number="bar", blocked="blocked{}"))
    assert not bench.ask(bar=3).step
    assert not bench.ask(bar=4, blocked3=1).step
    bench.note(Switch("fallback.web", True, "maintenance"))
    assert not bench.ask(bar=5).step
    bench.note(Switch("fallback.web", False, "maintenance"))
    assert bench.ask(bar=6).step.number == 1


def test_a_test_runs_although_trimming_has_stopped_and_sets_off_no_latch():
    bench = stepping(150)
    bench.note(Switch("trims_harm", True, "agent"))
    for number in range(150):
        effect = bench.ask().trim.effect
        assert effect
        bench.finish(measured=40 - 3 * effect + number % 3)
    assert bench.latches == {"trims_harm"}


def test_a_forgotten_test_makes_no_step():
    bench = stepping()
    bench.time = 1001
    assert (bench.ask().step, bench.latches) == (None, set())


def trials(rng, gain, count):
    for _ in range(count):
        step, predicted = rng.choice((-3, 3)), rng.gauss(2, 4)
        yield StepResult(step, predicted, 1 + 0.8 * predicted + gain * step + rng.gauss(0, 3))


@pytest.mark.parametrize("count", [12, 100])
def test_the_interval_holds_the_true_gain_nineteen_times_in_twenty(count):
    rng = Random(0)
    gains = [estimate(list(trials(rng, 0.6, count))) for _ in range(800)]
    assert sum(gain.low <= 0.6 <= gain.high for gain in gains) / 800 == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize(
    ("gain", "verdict"), [(-1, "reversed"), (0, "undecided"), (1, "confirmed"), (2, "rescale")]
)
def test_the_verdict_names_what_was_found(gain, verdict):
    assert estimate(list(trials(Random(1), gain, 100))).verdict == verdict


def test_too_few_steps_or_steps_all_one_way_give_no_gain():
    assert estimate(list(trials(Random(1), 1, 9))) is None
    assert estimate([StepResult(3, k, k) for k in range(20)]) is None
