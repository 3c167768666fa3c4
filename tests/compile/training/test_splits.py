import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from millside.errors import MillsideError
from millside_compile.training.splits import by_time, make_split


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.integers(1, 90), min_size=2, max_size=60).filter(
        lambda sizes: sum(sizes) >= 30 and sizes[0] > 4
    )
)
def test_a_time_split_holds_out_whole_later_groups_and_checks_only_on_the_future(sizes):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    split = by_time(groups)
    assert np.array_equal(np.concatenate([split.train, split.test]), np.arange(len(groups)))
    assert groups[split.train].max() < groups[split.test].min()
    for fit, check in split.folds:
        assert fit.max() < check.min() and check.max() < split.test.min()


def test_coils_that_overlap_in_time_stay_together():
    groups = np.repeat(np.arange(0, 50, 2), 4) + np.tile([0, 1, 0, 1], 25)
    split = by_time(groups[1:])
    assert not set(groups[1:][split.train]) & set(groups[1:][split.test])


def test_campaign_numbers_that_come_round_again_still_allow_a_split():
    split = by_time(np.repeat(np.arange(20) % 4, 10))
    assert split.test.tolist() == list(range(160, 200))


def test_a_single_campaign_is_refused():
    with pytest.raises(MillsideError, match="one coil or campaign"):
        by_time(np.zeros(100, dtype=int))


def test_the_random_split_is_nine_to_one_with_ten_folds():
    split = make_split("random", np.zeros(4789), np.arange(4789), seed=0)
    assert (len(split.train), len(split.test), len(split.folds)) == (4310, 479, 10)
    assert sorted(np.concatenate([check for _, check in split.folds])) == split.train.tolist()
    for fit, check in split.folds:
        assert sorted([*fit, *check, *split.test]) == list(range(4789))


def test_the_stratified_split_takes_60_20_20_of_each_of_ten_layers():
    y = np.random.default_rng(0).permutation(1000).astype(float)
    split = make_split("stratified", y, np.arange(1000), seed=0)
    [(fit, check)] = split.folds
    for rows, count in (fit, 60), (check, 20), (split.test, 20):
        assert np.bincount((y[rows] // 100).astype(int)).tolist() == [count] * 10
