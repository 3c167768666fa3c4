from random import Random

import pytest

from millside.core.coil import Coil
from millside.core.model_card import Card, Learned
from millside.core.records import Decision, Request, Situation
from millside.journal.old_and_new import OldAndNew

HOUR = 3600


def scored(old_sd, new_sd, coils=400, learned=None, seed=0, lot=1):
    """One coil an hour. Those of a lot have the same errors."""
    random, contest = Random(seed), OldAndNew(Card(model="new", inputs=(), learned=learned))
    for number in range(coils):
        if number % lot == 0:
            errors = random.gauss(0, old_sd), random.gauss(0, new_sd)
        request = Request(f"c{number}", number, number * HOUR, 0, {})
        old, new = (Decision(request, Situation(), "shadow", model=500 + error) for error in errors)
        contest.note(Coil(request.coil_id, {}, decision=old, right_value=500), new)
    return contest.scores()


@pytest.mark.parametrize(("old_sd", "new_sd", "better"), [(3, 2, "new"), (2, 3, "old")])
def test_it_says_which_is_better(old_sd, new_sd, better):
    scores = scored(old_sd, new_sd)
    assert (scores.better, scores.coils, scores.learned) == (better, 400, None)
    assert (scores.old_rmse, scores.new_rmse) == pytest.approx((old_sd, new_sd), rel=0.1)
    assert scores.confidence > 0.99


def test_luck_seldom_makes_a_winner_even_where_whole_lots_err_alike():
    assert sum(scored(2, 2, seed=seed, lot=5).better == "new" for seed in range(100)) <= 10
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
