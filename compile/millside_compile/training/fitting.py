"""One model on one task: choose its settings on the folds, fit it, and only then score it."""

import math
import time
from dataclasses import dataclass, field, replace

import numpy as np
from tqdm import tqdm

from millside.errors import MillsideError
from millside_compile.features.inputs import Floats, Indexes
from millside_compile.learners.job import Fitted, Job, Params
from millside_compile.scores import Scores, conformal, rmse, score
from millside_compile.training.options import Options
from millside_compile.training.registry import MODELS, presets
from millside_compile.training.task import Task


@dataclass
class Candidate:
    """A row of the comparison."""

    name: str
    predicted: Floats  # for the test rows, in the measured value's terms
    scores: Scores
    fitted: Fitted | None = None
    params: Params = field(default_factory=dict)
    interval: float | None = None
    trials: list[float] = field(default_factory=list)  # each tuning trial's validation RMSE

    @property
    def rmse(self) -> float:
        return self.scores["rmse"] or 0.0


@dataclass
class Validated:
    params: Params
    errors: Floats
    fits: list[Fitted]


def fit_and_score(name: str, task: Task, options: Options, tuned: Params | None = None) -> Candidate:
    """`tuned` competes with the presets, so tuning never makes the validation score worse."""
    started, model = time.perf_counter(), MODELS[name]
    candidates = [*presets(name, options), *([tuned] if tuned else [])]
    with tqdm(
        total=len(candidates) + 1, desc=name, unit="fit", leave=False, disable=not options.progress
    ) as bar:
        tried = []
        for params in candidates:
            tried.append(validate(name, task, params, options))
            bar.update()
        best = min(tried, key=lambda each: rmse(each.errors))
        params = _settled(best, task, folds(name, task, options))
        fitted = (
            best.fits[-1]
            if model.network
            else _fit(name, _job(task, task.split.train, params, options), options)
        )
    trained = time.perf_counter()
    predicted = fitted.predict(task.x[task.split.test]) + task.dataset.offset[task.split.test]
    times = {
        "train_s": trained - started,
        "predict_us": 1e6 * (time.perf_counter() - trained) / len(predicted),
    }
    interval = conformal(best.errors)
    scores = score(task.dataset.measured[task.split.test], predicted, interval)
    return Candidate(
        name, predicted, scores | times | {"validation_rmse": rmse(best.errors)}, fitted, params, interval
    )


def folds(name: str, task: Task, options: Options) -> list[tuple[Indexes, Indexes]]:
    return task.split.folds[-1:] if options.quick or MODELS[name].network else task.split.folds


def validate(
    name: str, task: Task, params: Params, options: Options, deadline: float = math.inf
) -> Validated:
    """Raises TimeoutError if the deadline passes first."""
    errors, fits = [], []
    for rows, check in folds(name, task, options):
        job = replace(
            _job(task, rows, params, options), check=(task.x[check], task.y[check]), deadline=deadline
        )
        job.seconds_left()
        fits.append(_fit(name, job, options))
        errors.append(fits[-1].predict(task.x[check]) - task.y[check])
    return Validated(params, np.concatenate(errors), fits)


def _settled(best: Validated, task: Task, used: list[tuple[Indexes, Indexes]]) -> Params:
    """The last fit has no rows to stop on. It takes the folds' number of trees, scaled to its own rows."""
    per_row = [fit.rounds / len(rows) for fit, (rows, _) in zip(best.fits, used, strict=True) if fit.rounds]
    if not per_row:
        return best.params
    rounds = min(round(float(np.mean(per_row)) * len(task.split.train)), best.params["n_estimators"])
    return {key: value for key, value in best.params.items() if key != "patience"} | {"n_estimators": rounds}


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
