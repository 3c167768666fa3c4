from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import pytest

from millside.core.model_card import Learned
from millside.core.records import Decision, Outcome, Request, Situation
from millside.journal.database import Journal
from millside.journal.old_and_new import score_both
from tests.support.lines import line_of

HOUR = 3600
LINE = line_of(["speed"], [], {"law": "direct", "limits": [400, 600]})


def scored(old_sd, new_sd, coils=400, learned=None, seed=0, lot=1):
    """One coil an hour. Those of a lot have the same errors."""
    random, predictions = Random(seed), {}
    with TemporaryDirectory() as folder, Journal(Path(folder), create=True) as journal:
        for number in range(coils):
            if number % lot == 0:
                errors = random.gauss(0, old_sd), random.gauss(0, new_sd)
            request, right = Request(f"c{number}", number + 1, number * HOUR, 0, {}), random.gauss(500, 9)
            old, new = (Decision(request, Situation(), "shadow", model=right + error) for error in errors)
            predictions[journal.append(old, durable=False)] = new.model
            journal.append(Outcome(request.coil_id, measured=right), durable=False)
        return score_both(LINE, journal, predictions, learned)


@pytest.mark.parametrize(("old_sd", "new_sd", "better"), [(3, 2, "new"), (2, 3, "old")])
def test_it_says_which_is_better(old_sd, new_sd, better):
    scores = scored(old_sd, new_sd)
    assert (scores.better, scores.coils, scores.learned) == (better, 400, None)
    assert (scores.old_rmse, scores.new_rmse) == pytest.approx((old_sd, new_sd), rel=0.1)
    assert scores.confidence > 0.99


def test_luck_seldom_makes_a_winner_even_where_whole_lots_err_alike():
    assert sum(scored(2, 2, seed=seed, lot=5).better == "new" for seed in range(40)) <= 5
    assert scored(9, 1, coils=29).better is None


@pytest.mark.parametrize(
    ("learned", "left"),
    [
        (Learned(last_coils=("c298", "c299"), until=0), 100),
        (Learned(last_coils=("another line's",), until=99.5 * HOUR), 300),
        (Learned(until=99.5 * HOUR), 288),  # with no ids, its clock may be in any time zone
        (Learned(last_coils=("c399",)), 0),
    ],
)
def test_coils_that_the_candidate_has_learned_are_not_scored(learned, left):
    scores = scored(3, 2, learned=learned)
    assert (scores.coils, scores.learned) == (left, 400 - left)
