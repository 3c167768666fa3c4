from random import Random

import pytest

from millside.core.coil import Coil, Doubt
from millside.core.gate import through_the_gate
from millside.core.records import Outcome
from tests.support.furnace import Furnace
from tests.support.lines import Bench, line_of, mill_line

IRON = line_of(
    ["speed"],
    [],
    {"law": "direct", "limits": [470, 580], "quality": {"target": 10, "good": [8.5, 11.5], "slope": 0.15}},
).law
PLAIN = line_of(["speed"], [], {"law": "direct", "limits": [470, 580]}).law


def doubts(law, readings):
    def coil(reading):
        made = Coil("", {}, outcome=Outcome("", measured=520 if law.quality else reading, quality=reading))
        made.claimed = law.right_value(made)
        return made

    return [each.doubt for _, each in through_the_gate(law, enumerate(map(coil, readings)))]


def sound(count, seed=0, noise=0.35):
    random = Random(seed)
    return [random.gauss(10, noise) for _ in range(count)]


@pytest.mark.parametrize("resolution", [0.01, 0.1, 0.5, 1])
@pytest.mark.parametrize("noise", [0.07, 0.35, 0.7])
def test_a_working_gauge_is_believed_however_coarse_or_quiet_it_is(resolution, noise):
    readings = [resolution * round(each / resolution) for each in sound(20_000, resolution, noise)]
    frozen = doubts(IRON, readings).count(Doubt.FROZEN)
    assert frozen == 0 or noise <= resolution  # a gauge that can hardly move may stand still by chance


@pytest.mark.parametrize(("flicker", "before"), [(0, 0), (0.01, 0), (0, 500), (0.03, 30), (0.03, 500)])
def test_the_whole_of_a_frozen_run_is_unlearned_and_nothing_else(flicker, before):
    random = Random(before)
    frozen = [random.gauss(9.2, flicker) for _ in range(600)]
    found = doubts(IRON, sound(before) + frozen + sound(50, 1))
    assert found[before : before + 600].count(Doubt.FROZEN) >= 597
    assert sum(map(bool, found[:before] + found[-50:])) <= 1


@pytest.mark.parametrize("reading", [0, 0.102, 102, -9999, 1e300])
def test_what_no_coil_can_have_is_not_believed_however_often_it_comes(reading):
    readings = sound(20) + [reading * (1 + 0.1 * k) for k in range(6)] + sound(20, 1)
    assert doubts(IRON, readings) == [None] * 20 + [Doubt.IMPOSSIBLE] * 6 + [None] * 20


def test_a_very_precise_gauge_that_is_taken_for_frozen_still_shows_a_slow_drift():
    readings = [each + 0.002 * at for at, each in enumerate(sound(600, noise=0.01))]
    assert not any(doubts(IRON, readings)[400:])


def test_a_far_reading_is_believed_once_the_next_ones_bear_it_out():
    assert doubts(IRON, [10, 4.5, 10.3, 15, 5, 9.6]) == [None, Doubt.FAR, None, Doubt.FAR, Doubt.FAR, None]
    assert doubts(IRON, [10, 4.5, 5, 4.2, 5.3]) == [None] * 5


def test_setpoints_that_operators_keep_for_a_lot_are_no_frozen_gauge():
    random = Random(0)
    lots = [[5 * random.randint(100, 110)] * random.randint(2, 30) for _ in range(500)]
    assert not any(doubts(PLAIN, [setpoint for lot in lots for setpoint in lot]))


def test_a_frozen_reading_is_noticed_on_a_line_with_no_quality_too():
    readings = [52 * each for each in sound(100, noise=0.1)] + [520] * 20 + [5200]
    assert doubts(PLAIN, readings)[100:] == [Doubt.FROZEN] * 20 + [Doubt.IMPOSSIBLE]


def test_the_verdicts_do_not_depend_on_the_order_in_which_results_come():
    verdicts = []
    for shuffled in (False, True):
        furnace = Furnace(0)
        furnace.run(30)
        furnace.lie("frozen")
        furnace.run(29, batch=60)
        if shuffled:
            Random(0).shuffle(furnace.awaited[60])
        furnace.run(3)
        verdicts.append([coil.doubt for coil in furnace.state.recent.coils])
    assert verdicts[0] == verdicts[1] and verdicts[0].count(Doubt.FROZEN) >= 28


def test_a_mill_stops_trimming_on_a_frozen_gauge_and_starts_again_unaided():
    bench, random, trimmed = Bench(mill_line()), Random(0), []
    for crown in (
        [random.gauss(42, 3) for _ in range(20)] + [random.gauss(60, 0.05) for _ in range(30)] + [41, 44]
    ):
        trimmed.append(any(bench.ask(model=4).trim.trim))
        bench.finish(measured=crown)
    assert all(trimmed[:20]) and not any(trimmed[28:51]) and trimmed[51]


def test_results_on_a_line_with_tiny_setpoints_are_not_taken_for_its_own():
    bench, random = Bench(line_of(["speed"], [], {"law": "direct", "limits": [0.02, 0.1]})), Random(0)
    bench.card = bench.card.model_copy(update={"form": "absolute"})
    for _ in range(30):
        bench.ask(model=0.0612345)
        bench.finish(measured=round(random.uniform(0.05, 0.07), 2))
    bench.finish(measured=round(bench.ask(model=0.0612345).setpoint, 4))
    assert [coil.right_value is not None for coil in bench.state.recent.coils] == [True] * 30 + [False]


def test_a_gauge_that_has_been_frozen_for_longer_than_the_agent_remembers_stays_so():
    furnace = Furnace(1)
    furnace.run(60)
    furnace.lie("frozen")
    furnace.run(470)
    for _ in range(30):
        furnace.records = furnace.records[-4 * 420 :]  # as a restart reads only the latest
        furnace.restart()
        furnace.run(1)
        assert furnace.alarms == {"gauge_stuck"}
