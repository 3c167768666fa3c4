"""Each library behind one call: a job goes in, and a fitted model comes out."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from millside_compile.training.cleaning import known_mean
from millside_compile.training.inputs import Floats
from millside_compile.training.linear_start import linear_start
from millside_compile.training.options import Params

SMALL_CELLS = 2_000_000


@dataclass(frozen=True)
class Job:
    x: Floats
    y: Floats
    params: Params
    check: tuple[Floats, Floats] | None = None  # rows on which to stop early
    categories: dict[int, int] = field(default_factory=dict)
    seed: int = 0
    minmax: bool = False
    progress: bool = False
    deadline: float = math.inf  # on the monotonic clock

    def seconds_left(self) -> float:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return left

    @property
    def threads(self) -> int:
        """Boosting a small table gains little from a second thread, and stalls on a busy machine."""
        return 1 if self.x.size < SMALL_CELLS else cores()


@dataclass(frozen=True)
class Fitted:
    predict: Callable[[Floats], Floats]
    save: Callable[[Path], object] | None = None
    rounds: int | None = None  # where boosting stopped early


def cores() -> int:
    return int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1)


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
    return Fitted(
        lambda x: np.asarray(booster.predict(x, num_threads=job.threads)),
        booster.save_model,
        booster.best_iteration - (start.num_trees() if start else 0) if checks else None,
    )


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


def gbdt(job: Job) -> Fitted:
    from sklearn.ensemble import GradientBoostingRegressor

    return _on_plain_numbers(GradientBoostingRegressor(**job.params, random_state=job.seed), job)


def adaboost(job: Job) -> Fitted:
    from sklearn.ensemble import AdaBoostRegressor
    from sklearn.tree import DecisionTreeRegressor

    params = dict(job.params)
    tree = DecisionTreeRegressor(max_depth=params.pop("max_depth"), max_features=params.pop("max_features"))
    return _on_plain_numbers(AdaBoostRegressor(tree, **params, random_state=job.seed), job)


def knn(job: Job) -> Fitted:
    from sklearn.neighbors import KNeighborsRegressor

    params = job.params | {"n_neighbors": min(job.params["n_neighbors"], len(job.y))}
    return _on_plain_numbers(KNeighborsRegressor(**params), job)


def svm(job: Job) -> Fitted:
    from sklearn.svm import SVR

    params = dict(job.params)
    latest = slice(-params.pop("max_rows"), None)  # its time grows with the square of the rows
    return _on_plain_numbers(SVR(**params), job, latest)


def _on_plain_numbers(estimator: Any, job: Job, rows: slice = slice(None)) -> Fitted:
    """For estimators that know neither gaps nor categories: means fill the one, flags stand for the other."""
    from sklearn.preprocessing import MinMaxScaler, StandardScaler

    numeric = [column for column in range(job.x.shape[1]) if column not in job.categories]
    means = np.array([known_mean(column) for column in job.x.T])
    scaler = (MinMaxScaler() if job.minmax else StandardScaler()).fit(np.where(np.isnan(job.x), means, job.x))

    def plain(x: Floats) -> Floats:
        flags = [x[:, [column]] == np.arange(count) for column, count in job.categories.items()]
        return np.hstack([scaler.transform(np.where(np.isnan(x), means, x))[:, numeric], *flags])

    estimator.fit(plain(job.x[rows]), job.y[rows])
    return Fitted(lambda x: estimator.predict(plain(x)))


def network(name: str, job: Job) -> Fitted:
    from millside_compile.nets import fit_net

    assert job.check is not None
    net = fit_net(
        name,
        job.x,
        job.y,
        *job.check,
        categories=job.categories,
        params=job.params,
        seed=job.seed,
        progress=job.progress,
        budget_s=job.seconds_left(),
    )
    return Fitted(lambda x: np.asarray(net.predict(x), dtype=float), net.export_onnx)
