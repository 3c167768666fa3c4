"""One interface to every tuner. The study is on disk or in a database, so it resumes and can be shared."""

import hashlib
import math
import time
from collections.abc import Collection
from itertools import chain
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import RandomSampler, TPESampler
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import TrialState
from tqdm import tqdm

from millside.errors import MillsideError
from millside_compile.learners.job import Params, Space
from millside_compile.papers.tuners import POPULATION, Axes, propose
from millside_compile.scores import rmse
from millside_compile.training.fitting import MODELS, presets, validate
from millside_compile.training.task import Task

RANDOM_TRIALS = 15  # the crown paper's M
MAX_FAILURES = 5  # in a row; then the cause is not the trial's settings


def tune(name: str, task: Task) -> tuple[list[Params], list[float]]:
    """The best settings, if a trial has finished, and each finished trial's validation RMSE."""
    model, options = MODELS[name], task.options
    space = axes(model.space | (model.paper_space if options.size == "paper" else {}), options.params)
    if not space:
        return [], []
    base = presets(name, options)[0]
    if "n_estimators" in model.space:  # the number of trees is searched, as in the paper, so none stops early
        base.pop("patience", None)
    study = _open(options.study, f"{name}-{_fingerprint(task, base, space)}")
    deadline = time.monotonic() + (options.budget_s or math.inf)
    history, failures = _history(study), 0
    with tqdm(desc=f"tuning {name}", total=options.trials, leave=False, disable=not options.progress) as bar:
        while len(history) < (options.trials or math.inf) and failures < MAX_FAILURES:
            # Seeded by the study's length, so that a resumed run or another machine repeats no earlier point.
            seed = options.seed + len(study.get_trials(deepcopy=False))
            trial = next_trial(study, options.tuner or model.tuner, space, options.trials, seed)
            try:
                study.tell(trial, rmse(validate(name, task, base | trial.params, deadline).errors) ** 2)
                failures = 0
            except MillsideError:  # it diverged. TPE keeps away from a pruned trial, and not a failed one
                study.tell(trial, state=TrialState.PRUNED)
                failures += 1
            except TimeoutError:
                study.tell(trial, state=TrialState.FAIL)
                break
            if history := _history(study):
                bar.set_postfix_str(f"best validation RMSE {min(history):.4g}", refresh=False)
                bar.update(len(history) - bar.n)
    task.dataset.notes.append(f"Tuning {name} on the {task.split.name} split: {len(history)} trials.")
    return ([base | study.best_params] if history else []), history


def axes(space: Space, fixed: Collection[str] = ()) -> Axes:
    def axis(span: Any) -> BaseDistribution:
        if isinstance(span, list):
            return CategoricalDistribution(span)
        low, high = span
        kind = IntDistribution if isinstance(low, int) else FloatDistribution
        return kind(low, high, log=high > 50 * low)

    return {name: axis(span) for name, span in space.items() if name not in fixed}


def next_trial(study: optuna.Study, tuner: str, space: Axes, trials: int, seed: int) -> optuna.Trial:
    random_trials = min(RANDOM_TRIALS, max(3, trials // 3)) if trials else POPULATION
    done = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
    study.sampler = RandomSampler(seed)
    if tuner == "tpe":
        study.sampler = TPESampler(n_startup_trials=random_trials, seed=seed)
    elif len(done) >= random_trials:
        study.enqueue_trial(propose(tuner, space, done, seed))
    return study.ask(space)


def _history(study: optuna.Study) -> list[float]:
    return [math.sqrt(each.value or 0) for each in study.get_trials(False, [TrialState.COMPLETE])]


def _fingerprint(task: Task, base: Params, space: Axes) -> str:
    """Trials count only for the rows, folds and settings that they were run on."""
    settings = base, space, task.options.clean, task.options.quick, task.options.seed
    digest = hashlib.sha256(repr(settings).encode())
    for rows in chain(*task.split.folds):
        digest.update(task.x[rows].astype("f4").data)
        digest.update(task.y[rows].astype("f4").data)
    return digest.hexdigest()[:12]


def _open(place: str | None, name: str) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    if place is None or "://" in place:
        try:
            return optuna.create_study(storage=place, study_name=name, load_if_exists=True)
        except Exception as error:  # each database driver has its own, and the URL may hold a password
            raise MillsideError(f"cannot open the --study database: {type(error).__name__}") from error
    with Path(place).open("a+b") as file:
        file.seek(0)
        if not b'{"op_code":'.startswith(file.read(11)):
            raise MillsideError(f"{place} is not a study; choose another --study")
    storage = JournalStorage(JournalFileBackend(place, JournalFileOpenLock(place)))  # this lock works on NFS
    return optuna.create_study(storage=storage, study_name=name, load_if_exists=True)
