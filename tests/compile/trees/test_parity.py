"""Every CPU path against the model's own framework, on rows that the parity gate did not choose."""

import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from millside import load_bundle
from millside_compile.bundle import compile_model
from tests.compile.trees.models import (
    compiled,
    on_every_path,
    rows,
    train_forest,
    train_lightgbm,
    train_xgboost,
)

SETS = {"categorical": [0, 1], "cat_smooth": 0.1, "cat_l2": 0.1, "max_cat_threshold": 500}
TYPES = {"types": ["c", "c", "q", "q", "q"]}
# name -> how to train it, on what rows, with what settings
SHAPES = {
    "several groups": (train_lightgbm, {}, {"trees": 150}),
    "missing values": (train_lightgbm, {"missing": 0.2}, {"trees": 70}),
    "zero as missing": (train_lightgbm, {"missing": 0.1}, {"zero_as_missing": True}),
    "categories": (train_lightgbm, {"categories": 30, "missing": 0.1}, SETS | {"trees": 70}),
    "600 categories": (train_lightgbm, {"count": 4000, "categories": 600}, SETS | {"max_bin": 1000}),
    "256 leaves, 2,000 bins": (
        train_lightgbm,
        {"count": 4000, "inputs": 3, "missing": 0.05},
        {"num_leaves": 256, "max_bin": 2000, "min_data_in_bin": 1},
    ),
    "257 leaves": (train_lightgbm, {"count": 2000, "categories": 9}, SETS | {"num_leaves": 257, "trees": 3}),
    "over 128 slots": (train_lightgbm, {"inputs": 110, "missing": 0.1}, {"trees": 40}),
    "over 256 slots": (train_lightgbm, {"inputs": 330}, {"trees": 50, "feature_fraction": 0.1}),
    "no split at all": (train_lightgbm, {}, {"min_data_in_leaf": 1000}),
    "xgboost": (train_xgboost, {"missing": 0.1}, {"trees": 80}),
    "xgboost, pruned": (train_xgboost, {}, {"tree_method": "exact", "gamma": 2, "max_depth": 9, "trees": 70}),
    "xgboost categories": (train_xgboost, {"categories": 30, "missing": 0.1}, TYPES),
    "xgboost, swept and walked": (
        train_xgboost,
        {"count": 600},
        {"max_depth": 40, "eta": 0.1, "lambda": 0, "trees": 200},
    ),
    "deep forest": (train_forest, {"count": 3000, "missing": 0.05}, {"trees": 9}),
    "over 65,536 leaves": (train_forest, {"count": 75_000, "inputs": 1}, {"trees": 1, "bootstrap": False}),
}


@pytest.fixture(scope="module", params=SHAPES)
def shape(request, tmp_path_factory):
    train, data, params = SHAPES[request.param]
    x, y = rows(**data)
    model, reference = train(tmp_path_factory.mktemp("shape"), x, y, **params)
    return (
        on_every_path(compiled(model, x[:400])),  # enough rows to show every category
        reference,
        rows(**data | {"count": 300, "seed": 1})[0],
        model,
    )


def test_every_path_gives_the_frameworks_own_bits(shape):
    bundles, reference, x, _ = shape
    for bundle in bundles:
        np.testing.assert_array_equal(bundle.predict(x), reference(x), bundle.cpu)
        np.testing.assert_array_equal([bundle.predict(row)[0] for row in x[:20, None]], reference(x[:20]))


def test_odd_values_go_the_frameworks_way(shape):
    bundles, reference, x, model = shape
    marks = re.findall(r"\nthreshold=(.*)", model.read_text()) if model.suffix == ".txt" else []
    marks = [float(mark) for line in marks for mark in line.split() if abs(float(mark)) < 1e30]
    near = st.tuples(
        st.sampled_from(marks or x.ravel().tolist()), st.sampled_from([0, 1e-16, -1e-16, 6e-8, -6e-8])
    )
    values = st.one_of(
        near.map(lambda pair: pair[0] * (1 + 2 * pair[1])),
        st.floats(-1e38, 1e38),
        st.floats(-2, 40),
        st.sampled_from([np.nan, 0.0, -0.0, 1e-35, -1e-35, -1e-50, 1.001 * 1000, 2.0**31, 2.0**24]),
    )

    @settings(derandomize=True, database=None, deadline=None, max_examples=15)
    @given(st.lists(values, min_size=8, max_size=24), st.integers(0, 1000))
    def check(odd, seed):
        random = np.random.default_rng(seed)
        mixed = np.where(random.random(x.shape) < 0.4, random.choice(odd, x.shape), x)
        expected = reference(mixed)
        for bundle in bundles:
            np.testing.assert_array_equal(bundle.predict(mixed), expected, bundle.cpu)

    check()


def test_infinities_go_lightgbms_way(tmp_path):
    x, y = rows(missing=0.2, categories=5)
    model, reference = train_lightgbm(tmp_path, x, y, **SETS)
    x[::2, 1::2], x[::3, ::2] = np.inf, -np.inf
    for bundle in on_every_path(compiled(model, x)):
        np.testing.assert_array_equal(bundle.predict(x), reference(x))


OBJECTIVES = [
    *(
        (train_lightgbm, {"objective": name})
        for name in ("l1", "huber", "fair", "quantile", "mape", "poisson")
    ),
    (train_lightgbm, {"reg_sqrt": True}),
    (train_lightgbm, {"reg_sqrt": True, "objective": "quantile"}),
    (train_lightgbm, {"objective": lambda score, data: (score - data.get_label(), np.ones(len(score)))}),
    (train_lightgbm, {"boosting": "dart"}),
    (train_lightgbm, {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.7, "objective": "gamma"}),
    *(
        (train_xgboost, {"objective": f"reg:{name}"})
        for name in ("absoluteerror", "gamma", "tweedie", "logistic")
    ),
    *((train_xgboost, {"objective": f"reg:{name}"}) for name in ("pseudohubererror", "squaredlogerror")),
    (train_xgboost, {"objective": "reg:quantileerror", "quantile_alpha": 0.9}),
    (train_xgboost, {"objective": "count:poisson"}),
    (train_xgboost, {"booster": "dart", "rate_drop": 0.3}),
    (train_xgboost, {"num_parallel_tree": 3, "subsample": 0.7}),
]


@pytest.mark.parametrize(
    ("train", "params"),
    OBJECTIVES,
    ids=lambda value: getattr(value, "__name__", str(value).partition(" at 0x")[0][:50]),
)
def test_regression_objectives_match_to_rounding(tmp_path, train, params):
    x, y = rows()
    model, reference = train(tmp_path, x, y / 40, **params)
    rounding = 1e-14 if train is train_lightgbm else 1e-6
    np.testing.assert_allclose(load_bundle(compiled(model, x)).predict(x), reference(x), rtol=rounding)


def test_xgboosts_regressor_stops_at_its_best_round(tmp_path):
    import xgboost

    x, y = rows()
    regressor = xgboost.XGBRegressor(n_jobs=1, early_stopping_rounds=5, learning_rate=0.8)
    regressor.fit(x[:300], y[:300], eval_set=[(x[300:], y[300:])], verbose=False).save_model(
        tmp_path / "m.json"
    )
    assert json.loads((tmp_path / "m.json").read_text())["learner"]["attributes"]["best_iteration"]
    np.testing.assert_array_equal(
        load_bundle(compiled(tmp_path / "m.json", x)).predict(x), regressor.predict(x)
    )


@pytest.mark.parametrize("train", [train_lightgbm, train_xgboost])
def test_tl2cgen_loads_the_library(tmp_path, train):
    import tl2cgen

    x, y = rows(missing=0.1)
    model, reference = train(tmp_path, x, y, objective="gamma" if train is train_lightgbm else "reg:gamma")
    predictor = tl2cgen.Predictor(compiled(model, x) / "model.so", nthread=1)
    np.testing.assert_allclose(predictor.predict(tl2cgen.DMatrix(x)).ravel(), reference(x), rtol=1e-6)
    margins = predictor.predict(tl2cgen.DMatrix(x), pred_margin=True).ravel()
    np.testing.assert_allclose(np.exp(margins), reference(x), rtol=1e-6)


PUBLIC = [
    *(f"leaves/genlin_fmtp_{name}.model" for name in ("gamma_AvgClaimAmount", "tweedie_PurePremium")),
    *(f"lleaves/{name}.txt" for name in ("mixed_categorical", "mtpl2", "pure_categorical")),
    "treelite/toy_categorical_model.txt",
]


@pytest.mark.parametrize("name", PUBLIC)
def test_public_models_match_lightgbm_and_their_published_outputs(public_data, tmp_path, name):
    import lightgbm
    from sklearn.datasets import load_svmlight_file

    model = public_data / "lightgbm-models" / name
    inputs = compile_model(model, tmp_path / "bundle").card.inputs
    random = np.random.default_rng(0)
    x = np.column_stack([random.uniform((each.low or 0) - 2, (each.high or 22) + 2, 500) for each in inputs])
    x[::2] = x[::2].round()
    x[random.random(x.shape) < 0.05] = np.nan
    cases = [(x, lightgbm.Booster(model_file=model).predict(x, num_threads=1))]
    if name.startswith("leaves"):
        stem = model.with_suffix("")
        cases.append((np.loadtxt(f"{stem}_features.tsv"), np.loadtxt(f"{stem}_true_predictions.txt")))
    elif name.startswith("treelite"):
        test = model.with_name("toy_categorical.test")
        cases.append((load_svmlight_file(test, zero_based=True)[0].toarray(), np.loadtxt(f"{test}.pred")))
    for bundle in on_every_path(tmp_path / "bundle"):
        for given_rows, expected in cases:
            np.testing.assert_allclose(bundle.predict(given_rows), expected, rtol=1e-14)
