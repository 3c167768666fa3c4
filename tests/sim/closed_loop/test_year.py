"""A short year of each plant, with one stretch of most kinds."""

import pytest

from tests.support.year import figures
from tests.support.year.events import Calendar, Stretch
from tests.support.year.figures import answered, error_of, spoilt

STRETCHES = [
    Stretch("steady", coils=220),
    Stretch("lie", "offset", coils=150),
    Stretch("new grade", size=11, coils=250),
    Stretch("step", size=-10, coils=200),
    Stretch("lie", "frozen", coils=80),
    Stretch("lab files", batch=12, coils=100),
]
CALENDAR = Calendar(STRETCHES, restarts={300, 700, 850}, missed={400, 401, 900})


@pytest.mark.parametrize(("kind", "rows", "gain"), [("cgl", 5000, 0.4), ("hsm", 2500, 0.12)])
def test_a_person_is_needed_only_for_a_lie_or_a_shift_and_the_agent_beats_its_rivals(
    tmp_path, kind, rows, gain
):
    history, line, model = figures.commissioned(kind, 1, tmp_path, rows)
    ours = figures.with_the_agent(kind, 1, CALENDAR, history, line, model, step_test=kind == "cgl")
    own = figures.twin(kind, 1, CALENDAR, ours)
    offset = figures.twin(kind, 1, CALENDAR, ours, figures.RunningOffset(line, 5 if kind == "cgl" else 99))
    assert error_of(ours) < min((1 - gain) * error_of(own), error_of(offset))
    assert answered(ours) > 0.9 and spoilt(ours) <= 3
    called = [coil.stretch for coil in ours if coil.acts]
    assert len(set(called)) == len(called) and {1, 4} <= set(called) <= {1, 3, 4}


def test_estimating_missed_bars_costs_under_two_percent_of_the_error(tmp_path):
    site = figures.commissioned("hsm", 2, tmp_path, 2500)
    missed = {bar + each for bar in range(10, 1000, 60) for each in range(5)}
    errors = []
    for lost in (set(), missed):
        coils = figures.with_the_agent(
            "hsm", 2, Calendar([Stretch("steady", coils=1000)], missed=lost), *site
        )
        # The three bars after missed ones get no trim in any case, since they may follow a stop.
        errors.append(
            error_of(coil for at, coil in enumerate(coils) if not missed & set(range(at - 3, at + 1)))
        )
    assert answered(coils) > 0.97 and errors[1] < 1.02 * errors[0]
