"""Every model, with its presets and the bounds within which it is tuned."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from millside.errors import MillsideError
from millside_compile.training import learners
from millside_compile.training.learners import Fitted, Job
from millside_compile.training.options import Options, Params

# Two whole numbers bound a count. Any other span is searched on a log scale if it is over 50 times its start.
Space = dict[str, tuple[int, int] | tuple[float, float] | list[str] | list[int]]


@dataclass(frozen=True)
class Model:
    fit: Callable[[Job], Fitted]
    compact: list[Params] = field(default_factory=list)  # the validation rows choose between these
    papers: dict[str, Params] = field(default_factory=dict)
    space: Space = field(default_factory=dict)
    paper_space: Space = field(default_factory=dict)  # what changes in it at the paper's size
    tuner: str = "tpe"
    file: str | None = None  # in a train folder, for those that compile
    network: bool = False  # its presets are in `nets`; it is fitted once, and stops early on one fold


_BOOSTING = {
    "n_estimators": 2000,
    "patience": 80,
    "learning_rate": 0.06,
    "subsample": 0.8,
    "colsample_bytree": 0.7,
}
_LIGHTGBM = _BOOSTING | {"subsample_freq": 1, "min_child_samples": 10, "max_bin": 127, "linear_start": True}
_NETWORK: Space = {"learning_rate": (1e-4, 1e-2), "batch_size": [128, 256, 512, 1024, 2048]}

MODELS: dict[str, Model] = {
    "lightgbm": Model(
        learners.lightgbm,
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
    "xgboost": Model(
        learners.xgboost,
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
    "random-forest": Model(
        learners.random_forest,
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
    "vitnr": Model(
        partial(learners.network, "vitnr"),
        space=_NETWORK | {"optimiser": ["adam", "adamw", "sgd"], "blocks": (1, 3)},
        paper_space={
            "blocks": (6, 12),
            "mlp_size": [128, 256, 384, 512],
            "width": [192, 384],
            "heads": [4, 6, 8, 12],
            "learning_rate": (1e-5, 1e-4),
        },
        file="model.onnx",
        network=True,
    ),
    **{
        name: Model(partial(learners.network, name), space=_NETWORK, network=True)
        for name in ("dnn", "cnn", "multiscale-cnn", "cnpmp")
    },
    "adaboost": Model(
        learners.adaboost,
        compact=[{"n_estimators": 60, "learning_rate": 0.11, "max_depth": 10, "max_features": 0.4}],
        papers={"ih": {"n_estimators": 800, "learning_rate": 0.11, "max_depth": 13, "max_features": 1.0}},
        space={"n_estimators": (50, 1000), "learning_rate": (0.01, 1.0), "max_depth": (2, 20)},
    ),
    "gbdt": Model(
        learners.gbdt,
        compact=[{"n_estimators": 300, "max_depth": 4, "subsample": 0.5, "max_features": 0.4}],
        papers={"ih": {"n_estimators": 700, "learning_rate": 0.11, "max_depth": 9}},
        space={"n_estimators": (50, 1000), "learning_rate": (0.01, 0.3), "max_depth": (2, 12)},
    ),
    "knn": Model(
        learners.knn,
        compact=[{"n_neighbors": count, "weights": "distance"} for count in (5, 20)],
        papers={"ih": {"n_neighbors": 2, "weights": "distance"}},
        space={"n_neighbors": (1, 60), "weights": ["uniform", "distance"]},
    ),
    "svm": Model(
        learners.svm,
        compact=[{"C": 19.0, "epsilon": 0.11, "max_rows": 6000}],
        papers={"ih": {"C": 19.0, "epsilon": 0.11, "max_rows": 20_000}},
        space={"C": (0.1, 100.0), "epsilon": (0.01, 1.0)},
    ),
}


def find_model(name: str) -> Model:
    if name not in MODELS:
        raise MillsideError(f"there is no model {name!r}; choose from {', '.join(MODELS)}")
    return MODELS[name]


def presets(name: str, options: Options) -> list[Params]:
    """The settings to choose between, with the user's own values on top."""
    model = find_model(name)
    if model.network:
        from millside_compile.nets import PRESETS

        epochs = {"epochs": options.epochs} if options.epochs else {}
        return [PRESETS[name][options.size] | epochs | options.params]
    known = {key for params in (*model.compact, *model.papers.values()) for key in params} | set(model.space)
    if unknown := sorted(set(options.params) - known):
        raise MillsideError(f"{name} has no setting {unknown[0]!r}; it has {', '.join(sorted(known))}")
    if options.size == "paper":
        return [model.papers.get(options.paper or "", next(iter(model.papers.values()))) | options.params]
    return [params | options.params for params in model.compact[: 1 if options.quick else None]]
