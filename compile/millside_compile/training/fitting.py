"""One model on one task: choose its settings on the folds, fit it, and only then score it."""

import math
import time
from dataclasses import dataclass, field, replace

import numpy as np
from tqdm import tqdm

from millside.core.model_card import CorrectionSettings
from millside.errors import MillsideError
from millside_compile.features.inputs import Floats, Indexes
from millside_compile.learners.job import Fitted, Job, Params
from millside_compile.scores import Scores, conformal, rmse, score
from millside_compile.training.options import Options
from millside_compile.training.registry import MODELS, presets
from millside_compile.training.task import Task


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
    fitted: Fitted | None = None
    validated: Validated | None = None
    params: Params = field(default_factory=dict)
    interval: float | None = None
    trials: list[float] = field(default_factory=list)  # each tuning trial's validation RMSE
    correction: CorrectionSettings | None = None

    @property
    def rmse(self) -> float:
        return self.scores["rmse"] or 0.0


def fit_and_score(name: str, task: Task, options: Options, tuned: Params | None = None) -> Candidate:
    """`tuned` competes with the presets, so tuning never makes the validation score worse."""
    started, test = time.perf_counter(), task.split.test
    choices = presets(name, options)
    if tuned:
        choices.append(tuned)
    shown = tqdm(choices, desc=name, unit="fit", leave=False, disable=not options.progress)
    best = min(
        (validate(name, task, params, options) for params in shown), key=lambda each: rmse(each.errors)
    )
    if MODELS[name].network:  # it is slow to fit, so the fold's own network is scored
        fitted, params = best.fits[-1][0], best.params
    else:
        fitted, params = fit_settled(name, task, best, options)
    trained = time.perf_counter()
    predicted = fitted.predict(task.x[test]) + task.dataset.offset[test]
    predict_us = 1e6 * (time.perf_counter() - trained) / len(predicted)
    interval = conformal(best.errors)
    scores = score(task.dataset.measured[test], predicted, interval)
    scores |= {"train_s": trained - started, "predict_us": predict_us, "validation_rmse": rmse(best.errors)}
    return Candidate(name, predicted, scores, fitted, best, params, interval)


def validate(
    name: str, task: Task, params: Params, options: Options, deadline: float = math.inf
) -> Validated:
    """Raises TimeoutError if the deadline passes first."""
    folds = task.split.folds[-1:] if options.quick or MODELS[name].network else task.split.folds
    errors, fits = [], []
    for rows, check in folds:
        job = _job(task, rows, params, options)
        job = replace(job, check=(task.x[check], task.y[check]), deadline=deadline)
        job.seconds_left()
        fitted = _fit(name, job, options)
        fits.append((fitted, len(rows)))
        errors.append(fitted.predict(task.x[check]) - task.y[check])
    checked = np.concatenate([check for _, check in folds])
    return Validated(params, checked, np.concatenate(errors), fits)


def fit_settled(name: str, task: Task, best: Validated, options: Options) -> tuple[Fitted, Params]:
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
    return _fit(name, _job(task, rows, params, options), options), params


def _job(task: Task, rows: Indexes, params: Params, options: Options) -> Job:
    flags = {"minmax": "minmax" in options.clean, "progress": options.progress}
    return Job(task.x[rows], task.y[rows], params, None, task.categories, options.seed, **flags)


def _fit(name: str, job: Job, options: Options) -> Fitted:
    try:
        return MODELS[name].fit(job)
    except Exception as error:  # each library has its own
        if not options.params or isinstance(error, MillsideError | TimeoutError):
            raise
        raise MillsideError(f"{name} refuses the settings {options.params}: {error}") from error
