import numpy as np
import pytest

from millside.core.correction import AMOUNT, MODEL, NEWS, PRODUCT, RIGHT
from millside.core.model_card import Card, CardInput
from millside.correction.corrector import Corrector

CARD = Card(model="test", inputs=(CardInput(name="speed", low=0, high=1),), interval=2.5)


def misses_of(errors, batch, seed):
    """The model always says 500, and the results come `batch` at a time."""
    speeds = np.random.default_rng(seed).random(len(errors))
    corrector, rows, misses = Corrector(CARD, 20, 0), [], []
    for at, error in enumerate(errors):
        table = np.array(rows[-400:]).reshape(-1, corrector.columns)
        table[len(table) - at % batch :, RIGHT] = np.nan
        corrector.learn(table)
        correction = corrector.correct(speeds[at : at + 1], 500, 1)
        row = np.full(corrector.columns, np.nan)
        row[[RIGHT, NEWS, PRODUCT, MODEL]] = 500 + error, at and at % batch == 0, 1, 500
        row[AMOUNT:] = correction.amount, correction.half_width, *(correction.hints or [0] * 9), speeds[at]
        rows.append(row)
        misses.append(error - correction.amount)
    return np.array(misses)


@pytest.mark.parametrize("seed", range(5))
def test_one_file_is_enough_to_take_up_most_of_a_step(seed):
    errors = np.random.default_rng(seed).normal(0, 1.5, 120) + np.repeat([0, 7], [48, 72])
    misses = misses_of(errors, 12, seed)
    assert np.abs(misses[60:].reshape(-1, 12).mean(axis=1)).max() < 2.5


def test_files_do_little_harm_to_a_steady_plant():
    errors = np.random.default_rng(0).normal(0, 1.5, 1200)
    assert misses_of(errors, 12, 0).std() < 1.025 * errors.std()


@pytest.mark.parametrize("batch", [40, 130])
def test_it_lasts_from_one_file_to_the_next_with_no_setting(batch):
    errors = np.random.default_rng(0).normal(7, 1.5, 1040)  # so that the oldest coils are forgotten
    misses = misses_of(errors, batch, 0)[batch:].reshape(-1, batch)
    assert np.abs(misses[:, -10:].mean(axis=1)).max() < 2
