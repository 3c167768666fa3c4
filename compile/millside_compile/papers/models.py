"""The models that the induction heating paper compares ViTNR with. None of them compiles."""

from typing import Any

import numpy as np
import sklearn  # it loads each of its parts when that is first used

from millside_compile.features.inputs import Floats, known_mean
from millside_compile.learners.job import Fitted, Job, ModelKind, Params
from millside_compile.nets.kinds import NETWORK_SPACE, PAPER_TRAINING


def gbdt(job: Job) -> Fitted:
    return _on_plain_numbers(
        sklearn.ensemble.GradientBoostingRegressor(**job.params, random_state=job.seed), job
    )


def adaboost(job: Job) -> Fitted:
    params = dict(job.params)
    of_trees = {key: params.pop(key) for key in ("max_depth", "max_features")}
    tree = sklearn.tree.DecisionTreeRegressor(**of_trees)
    return _on_plain_numbers(sklearn.ensemble.AdaBoostRegressor(tree, **params, random_state=job.seed), job)


def knn(job: Job) -> Fitted:
    params = job.params | {"n_neighbors": min(job.params["n_neighbors"], len(job.y))}
    return _on_plain_numbers(sklearn.neighbors.KNeighborsRegressor(**params), job)


def svm(job: Job) -> Fitted:
    params = dict(job.params)
    latest = slice(-params.pop("max_rows"), None)  # its time grows with the square of the rows
    return _on_plain_numbers(sklearn.svm.SVR(**params), job, latest)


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


def _network(name: str, layers: Params, paper: Params) -> ModelKind:
    def fit(job: Job) -> Fitted:
        from millside_compile.nets.fitting import fit_net
        from millside_compile.papers.networks import BODIES

        return fit_net(BODIES[name], job).fitted()

    return ModelKind(fit, [layers], {"ih": PAPER_TRAINING | layers | paper}, NETWORK_SPACE, network=True)


_CONVOLUTIONS = {"image_size": 8, "width": 16, "blocks": 2}

PAPER_MODELS = {
    # The paper's L2 term of 0.1 is taken per batch of 200, as scikit-learn's network does.
    "dnn": _network(
        "dnn", {"blocks": 5, "width": 50}, {"learning_rate": 1e-4, "batch_size": 200, "l2": 0.1 / 200}
    ),
    "cnn": _network("cnn", _CONVOLUTIONS, {"learning_rate": 5e-4}),
    "multiscale-cnn": _network("multiscale-cnn", _CONVOLUTIONS, {"learning_rate": 5e-4}),
    "cnpmp": _network(
        "cnpmp", _CONVOLUTIONS, {"optimiser": "adamw", "weight_decay": 0.01, "learning_rate": 1e-4}
    ),
    "adaboost": ModelKind(
        adaboost,
        compact=[{"n_estimators": 60, "learning_rate": 0.11, "max_depth": 10, "max_features": 0.4}],
        papers={"ih": {"n_estimators": 800, "learning_rate": 0.11, "max_depth": 13, "max_features": 1.0}},
        space={"n_estimators": (50, 1000), "learning_rate": (0.01, 1.0), "max_depth": (2, 20)},
    ),
    "gbdt": ModelKind(
        gbdt,
        compact=[{"n_estimators": 300, "max_depth": 4, "subsample": 0.5, "max_features": 0.4}],
        papers={"ih": {"n_estimators": 700, "learning_rate": 0.11, "max_depth": 9}},
        space={"n_estimators": (50, 1000), "learning_rate": (0.01, 0.3), "max_depth": (2, 12)},
    ),
    "knn": ModelKind(
        knn,
        compact=[{"n_neighbors": count, "weights": "distance"} for count in (5, 20)],
        papers={"ih": {"n_neighbors": 2, "weights": "distance"}},
        space={"n_neighbors": (1, 60), "weights": ["uniform", "distance"]},
    ),
    "svm": ModelKind(
        svm,
        compact=[{"C": 19.0, "epsilon": 0.11, "max_rows": 6000}],
        papers={"ih": {"C": 19.0, "epsilon": 0.11, "max_rows": 20_000}},
        space={"C": (0.1, 100.0), "epsilon": (0.01, 1.0)},
    ),
}
