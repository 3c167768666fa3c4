"""The correction on made-up series whose noise is 1, so that an RMSE of 1 is the best possible."""

import numpy as np
import pytest
from scipy.signal import lfilter

from millside.core.correction import AMOUNT, HALF_WIDTH, PRODUCT, RIGHT
from millside.core.model_card import Card, CardInput
from millside.correction.corrector import Corrector
from millside.correction.series import correct_rows, fit_settings

ROWS, LIMIT = 600, 10.0
INPUTS = CardInput(name="a", low=-3, high=3), CardInput(name="grade", categories=tuple("ABCDEFGH"))
CARD = Card(model="test", inputs=INPUTS, interval=1.645)


class Series:
    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        grades = np.repeat(self.random.integers(8, size=ROWS // 3), 3)
        self.rows = np.column_stack([self.random.normal(size=ROWS), grades])
        self.model = 500 + 5 * self.rows[:, 0]
        self.labels = self.model + self.random.normal(size=ROWS)

    def corrected(self, lag=0, card=CARD):
        return correct_rows(Corrector(card, LIMIT, lag), self.rows, self.model, self.labels)

    def amounts(self, lag=0):
        return self.corrected(lag)[:, AMOUNT]

    def rmse(self, amounts=0.0, start=0):
        return np.sqrt(np.mean((self.labels - self.model - amounts)[start:] ** 2))


def test_a_plant_that_does_not_drift_loses_under_two_percent():
    series = [Series(seed) for seed in range(3)]
    assert np.mean([each.rmse(each.amounts()) / each.rmse() for each in series]) < 1.02


@pytest.mark.parametrize("lag", [0, 8])
def test_a_step_is_absorbed_and_the_interval_still_holds_nine_in_ten(lag):
    series = Series()
    series.labels[200:] += 6
    table = series.corrected(lag)
    assert series.rmse(table[:, AMOUNT], start=230 + lag) < 1.2
    inside = np.abs(series.labels - series.model - table[:, AMOUNT]) <= table[:, HALF_WIDTH]
    assert 0.87 <= inside.mean() <= 0.93


def test_it_learns_each_grades_own_offset_and_an_inputs_new_slope():
    series = Series()
    series.labels += (
        np.array([-3, 2, 0, 3, -2, 1, -1, 4])[series.rows[:, 1].astype(int)] + 2 * series.rows[:, 0]
    )
    assert series.rmse(series.amounts(lag=3), start=200) < 1.3


def test_on_a_smooth_process_fitted_settings_beat_the_last_value_from_the_start():
    earlier, later = Series(1), Series(2)
    for series in (earlier, later):
        series.labels = 500 + lfilter([0.05], np.poly([0.9, 0.9]), series.random.normal(size=ROWS))
        series.model = 500 + series.rows[:, 0]
    settings = fit_settings(Corrector(CARD, LIMIT, 0), earlier.corrected())
    amounts = later.corrected(card=CARD.model_copy(update={"correction": settings}))[:, AMOUNT]
    assert later.rmse(amounts, start=3) < 0.8 * np.diff(later.labels).std()


@pytest.mark.parametrize("lag", [0, 5])
def test_no_answer_depends_on_a_result_that_was_not_known_yet(lag):
    series = Series()
    before = series.amounts(lag)
    series.labels[300:] += 2
    after = series.amounts(lag)
    assert np.array_equal(before[: 301 + lag], after[: 301 + lag])
    assert before[301 + lag] != after[301 + lag]


@pytest.mark.parametrize(("wild", "count"), [(520, 1), (1e300, 1), (-9999, 3)])
def test_a_wild_result_or_a_repeated_error_code_hardly_moves_it(wild, count):
    series = Series()
    series.labels += 0.3 * np.cumsum(series.random.normal(size=ROWS)).clip(-10, 10)
    series.labels[300 : 300 + count] = np.nan
    without = series.amounts()
    series.labels[300 : 300 + count] = wild
    assert np.abs(series.amounts() - without).max() < 0.2


def test_it_never_passes_its_bound():
    series = Series()
    series.labels[100:] += 500
    amounts = series.amounts()
    assert amounts.max() == LIMIT == amounts[-1]


def test_it_is_held_at_its_level_when_results_stop():
    series = Series()
    series.labels += 5
    series.labels[300:480] = np.nan
    assert series.amounts()[365:480] == pytest.approx(5, abs=0.7)


def test_missing_inputs_and_a_card_with_no_scores_still_give_finite_answers():
    series = Series()
    series.labels += 3
    series.rows[::7] = np.nan
    table = series.corrected(card=Card(model="own", inputs=(INPUTS[0], CardInput(name="no range"))))
    assert series.rmse(table[:, AMOUNT], start=50) < 1.2
    assert np.isnan(table[0, HALF_WIDTH]) and np.isfinite(table[10:, HALF_WIDTH]).all()


def test_one_batch_of_results_is_enough_for_a_step_on_a_steady_plant():
    series, corrector = Series(), Corrector(CARD, LIMIT, 0)
    table = series.corrected()[:315]
    table[300:, RIGHT] += 5  # all of these were answered before any of their results came
    corrector.learn(table)
    assert 3 < corrector.correct(series.rows[315], series.model[315], table[0, PRODUCT]).amount < 6
