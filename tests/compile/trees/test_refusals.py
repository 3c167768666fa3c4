"""A model that cannot be reproduced exactly is refused with the cause, and nothing is written."""

import pickle
import re

import numpy as np
import pytest

from millside import MillsideError, load_bundle
from millside_compile import trees
from millside_compile.bundle import compile_model
from tests.compile.trees.models import compiled, rows, train_forest, train_lightgbm, train_xgboost, write_rows

X, Y = rows()
CLASSES = (Y.mean() < Y).astype(float)


def refused(model, cause):
    with pytest.raises(MillsideError, match=cause):
        compile_model(model, model.parent / "bundle", data=[write_rows(model.parent / "rows.csv", X)])
    assert not (model.parent / "bundle").exists()


@pytest.mark.parametrize(
    ("train", "y", "params", "cause"),
    [
        (train_lightgbm, Y, {"linear_tree": True}, "linear trees"),
        (train_lightgbm, CLASSES, {"objective": "binary"}, "classifier"),
        (train_lightgbm, CLASSES, {"objective": "cross_entropy"}, "classifier"),
        (train_lightgbm, CLASSES, {"objective": "multiclass", "num_class": 2}, "classifier"),
        (train_xgboost, CLASSES, {"objective": "binary:logistic"}, "classifier"),
        (train_xgboost, CLASSES, {"objective": "rank:pairwise"}, "ranking"),
        (train_xgboost, Y, {"booster": "gblinear"}, "linear model"),
        (train_xgboost, np.c_[Y, Y], {}, "2 targets"),
        (train_xgboost, np.c_[Y, Y], {"multi_strategy": "multi_output_tree"}, "2 targets"),
        (train_xgboost, Y, {"trees": 0}, "no trees"),
    ],
)
def test_other_kinds_of_model(tmp_path, train, y, params, cause):
    refused(train(tmp_path, X, y, **params)[0], cause)


@pytest.mark.parametrize("train", [train_lightgbm, train_xgboost, train_forest])
def test_a_half_copied_file(tmp_path, train):
    model, _ = train(tmp_path, X, Y)
    model.write_bytes(model.read_bytes()[: model.stat().st_size // 2])
    refused(model, "cut short|damaged")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is not a train folder"),
        (b"speed,width\n1,2\n", "is not a train folder"),
        (b'{"speed": 1}', "not an XGBoost"),
        (b'{"name": "tree", "version": "v4"}', "JSON dump of a LightGBM"),
        (b"{L\0\0\0\0\0\0\0\7learner", "damaged"),
        (pickle.dumps([1]), "pickle"),
        (b"\x08\x09\xff\xff\xff", "damaged"),
    ],
)
def test_files_that_are_no_model(tmp_path, content, cause):
    (tmp_path / "model.bin").write_bytes(content)
    refused(tmp_path / "model.bin", cause)


@pytest.mark.parametrize(
    "change",
    [
        *("left_child=0", "right_child=9999", "left_child=-9999", "split_feature=77", "objective="),
        *("num_tree_per_iteration=0", "num_cat=999", "cat_boundaries=999", "threshold=999"),
    ],
)
def test_a_lightgbm_file_that_points_nowhere(tmp_path, change):
    model, _ = train_lightgbm(tmp_path, *rows(inputs=2, categories=4), categorical=[0, 1])
    key = change.partition("=")[0]
    model.write_text(re.sub(rf"\n{key}=\S+", f"\n{change}", model.read_text(), count=1))
    refused(model, "damaged")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("left_children", 0),
        ("iteration_indptr", -7),
        ("categories_nodes", 999),
        ("categories_segments", 99999),
        ("categories_sizes", 99999),
    ],
)
def test_an_xgboost_file_that_points_nowhere(tmp_path, key, value):
    model, _ = train_xgboost(tmp_path, *rows(inputs=2, categories=4), types=["c", "c"])
    model.write_text(re.sub(rf'"{key}":\[\d+', f'"{key}":[{value}', model.read_text(), count=1))
    refused(model, "damaged")


def test_zero_as_missing_on_only_some_splits(tmp_path):
    model, _ = train_lightgbm(tmp_path, X, Y)
    model.write_text(re.sub(r"\ndecision_type=\d+", "\ndecision_type=6", model.read_text(), count=1))
    refused(model, "zero_as_missing on only some")


def test_the_gate_catches_a_threshold_that_is_off_by_one_bit(tmp_path, monkeypatch):
    lowering = trees.lower.__globals__
    exact = lowering["last_left"]
    monkeypatch.setitem(lowering, "last_left", lambda *args: np.nextafter(exact(*args), -np.inf))
    refused(train_lightgbm(tmp_path, X, Y)[0], "parity gate failed")
    refused(train_xgboost(tmp_path, X, Y)[0], "parity gate failed")


def test_inputs_may_be_named_like_the_files_own_keys(tmp_path):
    model, reference = train_lightgbm(tmp_path, X, Y, names=["threshold", "num_cat", "Tree", "a", "b"])
    np.testing.assert_array_equal(load_bundle(compiled(model, X)).predict(X), reference(X))


def test_a_model_saved_by_a_windows_editor_compiles_the_same(tmp_path):
    model, reference = train_lightgbm(tmp_path, X, Y)
    model.write_bytes(b"\xef\xbb\xbf" + model.read_bytes().replace(b"\n", b"\r\n"))
    np.testing.assert_array_equal(load_bundle(compiled(model, X)).predict(X), reference(X))
