"""The three tree models, with their presets and the bounds within which they are tuned."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from millside_compile.features.inputs import Floats
from millside_compile.learners.job import Fitted, Job, ModelKind, Params, cores
from millside_compile.learners.linear_start import linear_start


def lightgbm(job: Job) -> Fitted:
    import lightgbm as lgb

    params = job.params | {"verbose": -1, "seed": job.seed, "num_threads": job.threads}
    params |= {"deterministic": True, "force_col_wise": True, "metric": "l2"}
    rounds, patience = params.pop("n_estimators"), params.pop("patience", None)
    linear = params.pop("linear_start", False)
    start = lgb.Booster(model_str=linear_start(job.x, job.y, job.categories)) if linear else None
    # The linear start has each category's own level, and splits its codes as numbers, so the trees do too.
    rows = lgb.Dataset(job.x, job.y, categorical_feature=[] if start else list(job.categories), params=params)
    checks = [rows.create_valid(*job.check)] if patience and job.check else []
    callbacks: list[Callable[..., Any]] = [lgb.early_stopping(patience, verbose=False)] if checks else []
    callbacks.append(lambda _: job.seconds_left())
    booster = lgb.train(params, rows, rounds, checks, init_model=start, callbacks=callbacks)
    linear_trees = start.num_trees() if start else 0
    best = booster.best_iteration - linear_trees if checks else None
    return Fitted(lambda x: np.asarray(booster.predict(x, num_threads=job.threads)), booster.save_model, best)


def xgboost(job: Job) -> Fitted:
    import xgboost as xgb

    kinds = ["c" if column in job.categories else "q" for column in range(job.x.shape[1])]

    def matrix(x: Floats, y: Floats | None = None) -> xgb.DMatrix:
        return xgb.DMatrix(x, y, feature_types=kinds, enable_categorical=True, nthread=job.threads)

    class InTime(xgb.callback.TrainingCallback):
        def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
            return not job.seconds_left()

    params = job.params | {"seed": job.seed, "nthread": job.threads}
    rounds, patience = params.pop("n_estimators"), params.pop("patience", None)
    stopping: Params = {}
    if patience and job.check:
        stopping = {"evals": [(matrix(*job.check), "check")], "early_stopping_rounds": patience}
    booster = xgb.train(
        params, matrix(job.x, job.y), rounds, verbose_eval=False, callbacks=[InTime()], **stopping
    )
    best = booster.best_iteration + 1 if stopping else None
    kept = booster[:best] if best else booster
    return Fitted(lambda x: kept.predict(matrix(x)).astype(float), kept.save_model, best)


def random_forest(job: Job) -> Fitted:
    from sklearn.ensemble import RandomForestRegressor

    params = job.params | {"max_features": float(job.params["max_features"])}  # a share, also when it is 1
    forest = RandomForestRegressor(**params, random_state=job.seed, n_jobs=cores()).fit(job.x, job.y)
    forest.n_jobs = None

    def save(path: Path) -> None:
        import treelite

        treelite.sklearn.import_model(forest).serialize(path)

    return Fitted(forest.predict, save)


_BOOSTING = {
    "n_estimators": 2000,
    "patience": 80,
    "learning_rate": 0.06,
    "subsample": 0.8,
    "colsample_bytree": 0.7,
}
_LIGHTGBM = _BOOSTING | {"subsample_freq": 1, "min_child_samples": 10, "max_bin": 127, "linear_start": True}

TREES = {
    "lightgbm": ModelKind(
        lightgbm,
        compact=[
            _LIGHTGBM | {"num_leaves": 8, "extra_trees": True, "reg_lambda": 30},
            _LIGHTGBM | {"num_leaves": 20},
            _LIGHTGBM | {"num_leaves": 31, "max_bin": 255, "colsample_bytree": 1.0, "linear_start": False},
        ],
        papers={
            "crown": {"n_estimators": 3053, "learning_rate": 0.034, "max_depth": 15, "num_leaves": 50}
            | {"min_child_samples": 21, "subsample": 0.56, "colsample_bytree": 0.5, "subsample_freq": 4}
        },
        # The paper's bounds, less the ends at which no model exists: a rate or a share of 0, and one leaf.
        space={
            "n_estimators": (100, 4000),
            "learning_rate": (0.002, 0.1),
            "max_depth": (2, 30),
            "num_leaves": (2, 500),
            "min_child_samples": (1, 300),
            "subsample": (0.5, 1.0),
            "colsample_bytree": (0.02, 1.0),
            "subsample_freq": (2, 10),
        },
        tuner="ei",
        file="model.txt",
    ),
    "xgboost": ModelKind(
        xgboost,
        compact=[_BOOSTING | {"max_depth": 4, "min_child_weight": 10}],
        papers={
            "crown": {"n_estimators": 640, "learning_rate": 0.055, "max_depth": 24, "min_child_weight": 28}
            | {"subsample": 0.55, "colsample_bytree": 0.41}
        },
        space={
            "n_estimators": (100, 4000),
            "learning_rate": (0.002, 0.1),
            "max_depth": (2, 30),
            "min_child_weight": (1, 30),
            "subsample": (0.5, 1.0),
            "colsample_bytree": (0.02, 1.0),
        },
        tuner="pi",
        file="model.json",
    ),
    "random-forest": ModelKind(
        random_forest,
        compact=[{"n_estimators": 100, "min_samples_leaf": 3, "max_features": 0.4}],
        papers={
            "crown": {"n_estimators": 183, "max_depth": 98, "min_samples_split": 2, "min_samples_leaf": 2}
            | {"max_features": 0.34},
            "ih": {"n_estimators": 800, "max_depth": 80, "min_samples_split": 2, "max_features": 1.0},
        },
        space={
            "n_estimators": (10, 400),
            "max_depth": (2, 100),
            "min_samples_split": (2, 30),
            "min_samples_leaf": (1, 20),
            "max_features": (0.02, 1.0),
        },
        tuner="ei",
        file="model.treelite",
    ),
}
