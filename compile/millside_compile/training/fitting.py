"""Every model by its name. Its settings are chosen on the folds, then it is fitted, and only then scored."""

import math
import time
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from millside.errors import MillsideError
from millside_compile.features.inputs import Floats, Indexes
from millside_compile.learners.job import Fitted, Job, ModelKind, Params
from millside_compile.learners.trees import TREES
from millside_compile.nets.kinds import VITNR
from millside_compile.papers.models import PAPER_MODELS
from millside_compile.scores import Scores, conformal, rmse, score
from millside_compile.training.options import Options
from millside_compile.training.task import Task

MODELS: dict[str, ModelKind] = TREES | {"vitnr": VITNR} | PAPER_MODELS


@dataclass
class Validated:
    """One choice of settings, tried on the folds."""

    params: Params
    rows: Indexes  # that were checked on; under the time split they are in time order
    errors: Floats  # on those rows: the prediction less the label
    fits: list[tuple[Fitted, int]]  # each fold's, and how many rows it learned from


@dataclass
class Candidate:
    """A row of the comparison."""

    name: str
    predicted: Floats  # for the test rows, in the measured value's terms; NaN where it gives no answer
    scores: Scores

    @property
    def rmse(self) -> float:
        return self.scores["rmse"] or 0.0


@dataclass
class ScoredModel(Candidate):
    fitted: Fitted
    validated: Validated
    params: Params
    interval: float | None
    trials: list[float]  # each tuning trial's validation RMSE


def presets(name: str, options: Options) -> list[Params]:
    """The settings to choose between, with the user's own values on top."""
    if name not in MODELS:
        raise MillsideError(f"there is no model {name!r}; choose from {', '.join(MODELS)}")
    model, fixed = MODELS[name], options.params
    known = set(model.space).union(*model.compact, *model.papers.values())
    if model.network:  # it checks its own settings
        fixed = {"epochs": options.epochs} | fixed if options.epochs else fixed
    elif unknown := sorted(set(fixed) - known):
        raise MillsideError(f"{name} has no setting {unknown[0]!r}; it has {', '.join(sorted(known))}")
    if options.size == "paper":
        first = next(iter(model.papers.values()))
        return [model.papers.get(options.paper or "", first) | fixed]
    choices = model.compact[:1] if options.quick else model.compact
    return [params | fixed for params in choices]


def fit_and_score(name: str, task: Task, tuned: list[Params], trials: list[float]) -> ScoredModel:
    """What was `tuned` competes with the presets, so tuning never makes the validation score worse."""
    started, test = time.perf_counter(), task.split.test
    choices = presets(name, task.options) + tuned
    shown = tqdm(choices, desc=name, unit="fit", leave=False, disable=not task.options.progress)
    best = min((validate(name, task, params) for params in shown), key=lambda each: rmse(each.errors))
    if MODELS[name].network:  # it is slow to fit, so the fold's own network is scored
        fitted, params = best.fits[-1][0], best.params
    else:
        fitted, params = fit_settled(name, task, best)
    trained = time.perf_counter()
    predicted = fitted.predict(task.x[test]) + task.dataset.offset[test]
    predict_us = 1e6 * (time.perf_counter() - trained) / len(predicted)
    interval = conformal(best.errors)
    scores = score(task.dataset.measured[test], predicted, interval)
    scores |= {"train_s": trained - started, "predict_us": predict_us, "validation_rmse": rmse(best.errors)}
    return ScoredModel(name, predicted, scores, fitted, best, params, interval, trials)


def validate(name: str, task: Task, params: Params, deadline: float = math.inf) -> Validated:
    """Raises TimeoutError if the deadline passes first."""
    folds = task.split.folds[-1:] if task.options.quick or MODELS[name].network else task.split.folds
    errors, fits = [], []
    for rows, check in folds:
        fitted = _fit(name, task, params, rows, check, deadline)
        fits.append((fitted, len(rows)))
        errors.append(fitted.predict(task.x[check]) - task.y[check])
    checked = np.concatenate([check for _, check in folds])
    return Validated(params, checked, np.concatenate(errors), fits)


def fit_settled(name: str, task: Task, best: Validated) -> tuple[Fitted, Params]:
    """Fits on every training row. No rows are then left to stop on, so the folds say how long to train."""
    params, rows = dict(best.params), task.split.train
    stops = [(fitted.rounds, count) for fitted, count in best.fits if fitted.rounds]
    if MODELS[name].network:  # it takes as many steps as the fold's network did
        [(epochs, count)] = stops
        params["epochs"] = math.ceil(epochs * count / len(rows))
        params["body_share"] = best.fits[-1][0].body_share
    elif stops:  # it gets as many trees for each row
        trees_per_row = float(np.mean([trees / count for trees, count in stops]))
        params["n_estimators"] = min(round(trees_per_row * len(rows)), params["n_estimators"])
        del params["patience"]
    return _fit(name, task, params, rows, None, math.inf), params


def _fit(name: str, task: Task, params: Params, rows: Indexes, check: Indexes | None, until: float) -> Fitted:
    x, y, options = task.x, task.y, task.options
    stop_on = None if check is None else (x[check], y[check])
    flags = {"minmax": "minmax" in options.clean, "progress": options.progress}
    job = Job(x[rows], y[rows], params, stop_on, task.categories, options.seed, deadline=until, **flags)
    job.seconds_left()
    try:
        return MODELS[name].fit(job)
    except Exception as error:  # each library has its own
        if not options.params or isinstance(error, MillsideError | TimeoutError):
            raise
        raise MillsideError(f"{name} refuses the settings {options.params}: {error}") from error
