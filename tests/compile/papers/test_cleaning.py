from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from millside_compile.papers.cleaning import grubbs
from millside_compile.training.dataset import load_dataset
from millside_compile.training.task import prepare
from tests.compile.training.histories import FEW, changed, curved


def cleaned(table, *steps):
    options = replace(FEW, clean=steps)
    return prepare(load_dataset(table, None, options), "time", options)


def textbook_grubbs(values):
    values = list(values)
    while len(values) > 2 and np.ptp(values):
        n, distances = len(values), np.abs(np.array(values) - np.mean(values))
        t = stats.t.ppf(1 - 0.01 / (2 * n), n - 2)
        if distances.max() / np.std(values, ddof=1) <= (n - 1) / np.sqrt(n) * np.sqrt(t**2 / (n - 2 + t**2)):
            break
        values.pop(distances.argmax())
    return sorted(values)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.integers(0, 999),
    st.integers(3, 200),
    st.lists(st.sampled_from([9.0, -40.0, 9999.0, 3e38]), max_size=3, unique=True),
)
def test_grubbs_agrees_with_the_textbook_procedure(seed, count, outliers):
    values = np.append(np.random.default_rng(seed).standard_t(3, count), outliers)
    assert sorted(values[~grubbs(values)]) == textbook_grubbs(values)


def test_outliers_leave_the_training_rows_and_never_the_test_rows():
    table = curved()
    table.columns["a"][[5, 390]] = 25
    table.columns["b"][[7, 391]] = np.nan
    for step in "pauta", "grubbs", "zscore":
        task = cleaned(table, "missing", step)
        assert sorted(set(range(320)) - set(task.split.train)) == [5, 7]
        assert task.split.test.tolist() == list(range(320, 400))
        assert task.inputs[0].high < 10
        assert "removed 1 of 320 training rows (most for b 1)" in task.notes[0]
        assert "removed 1 of 319 training rows (most for a 1)" in task.notes[1]


def test_the_limits_come_from_the_training_rows_alone():
    table = curved()
    table.columns["a"][5] = 40
    table.columns["a"][320:] = 1000  # over all rows, 40 would be ordinary
    assert 5 not in cleaned(table, "pauta").split.train


def test_pearson_screening_keeps_the_twin_that_says_more_about_the_label():
    table = curved()
    table = changed(table, echo=table.columns["a"] + np.random.default_rng(1).normal(0, 1.5, 400))
    task = cleaned(table, "pearson")
    assert [spec.name for spec in task.inputs] == ["a", "b", "grade"]
    assert task.notes == ["Pearson screening (0.8) removed 1 inputs: echo (like a)."]


def test_an_absurd_value_neither_trains_the_model_nor_widens_its_range():
    table = curved()
    table.columns["a"][[5, 390]], table.columns["y"][7] = 1e6, 3e38
    task = cleaned(table)
    assert sorted(set(range(400)) - {*task.split.train, *task.split.test}) == [5, 7]
    assert task.inputs[0].high < 10
    assert "a is out of bounds in 1 rows, such as 1e+06" in task.notes[0] and "3e+38" in task.notes[1]


def test_a_mere_outlier_or_twin_is_not_removed_unless_asked():
    table = curved()
    table.columns["a"][5] = 25  # three times the next value would be a failed sensor's
    task = cleaned(changed(table, echo=table.columns["b"]))
    assert (len(task.split.train), len(task.inputs)) == (320, 4)
