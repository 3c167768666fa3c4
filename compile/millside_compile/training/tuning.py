"""One interface to every tuner. The study is on disk or in a database, so it resumes and can be shared."""

import hashlib
import math
import sys
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, TPESampler
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import TrialState
from tqdm import tqdm

from millside.errors import MillsideError
from millside_compile.learners.job import Params, Space
from millside_compile.papers.tuners import POPULATION, CubeSampler, differential_evolution, gaussian_process
from millside_compile.scores import rmse
from millside_compile.training.fitting import Validated, validate
from millside_compile.training.options import Options
from millside_compile.training.registry import MODELS, presets
from millside_compile.training.task import Task

RANDOM_TRIALS = 15  # the crown paper's M
MAX_FAILURES = 5  # in a row; then the cause is not the trial's settings


def tune(name: str, task: Task, options: Options) -> tuple[Params | None, list[float]]:
    """The best settings found, and each finished trial's validation RMSE."""
    model = MODELS[name]
    space = axes(model.space | (model.paper_space if options.size == "paper" else {}), options.params)
    if not space:
        return None, []
    base = presets(name, options)[0]
    if "n_estimators" in model.space:  # the number of trees is searched, as in the paper, so none stops early
        base.pop("patience", None)
    study = _open(options.study, f"{name}-{_fingerprint(task, base, space, options)}")
    deadline = time.monotonic() + (options.budget_s or math.inf)
    title, total, done = f"tuning {name}", options.trials or None, len(_history(study))
    failures = 0
    with tqdm(
        desc=title, total=total, initial=done, unit="trial", leave=False, disable=not options.progress
    ) as bar:
        while len(_history(study)) < (options.trials or math.inf) and time.monotonic() < deadline:
            # Seeded by the study's length, so that a resumed run or another machine repeats no earlier point.
            seed = options.seed + len(study.get_trials(deepcopy=False))
            study.sampler = sampler(options.tuner or model.tuner, space, options.trials, seed)
            finished = _try(study, space, lambda new: validate(name, task, base | new, options, deadline))
            if (failures := 0 if finished else failures + 1) == MAX_FAILURES:
                break
            if history := _history(study):
                bar.set_postfix_str(f"best validation RMSE {min(history):.4g}", refresh=False)
                bar.update(len(history) - bar.n)
    history = _history(study)
    return (base | study.best_params if history else None), history


def axes(space: Space, fixed: Collection[str] = ()) -> dict[str, BaseDistribution]:
    def axis(span: Any) -> BaseDistribution:
        if isinstance(span, list):
            return CategoricalDistribution(span)
        low, high = span
        kind = IntDistribution if isinstance(low, int) else FloatDistribution
        return kind(low, high, log=high > 50 * low)

    return {name: axis(span) for name, span in space.items() if name not in fixed}


def sampler(tuner: str, space: dict[str, BaseDistribution], trials: int, seed: int) -> BaseSampler:
    random_trials = min(RANDOM_TRIALS, max(3, trials // 3)) if trials else POPULATION
    if tuner == "tpe":
        return TPESampler(n_startup_trials=random_trials, seed=seed)
    propose = differential_evolution if tuner == "de" else partial(gaussian_process, tuner)
    return CubeSampler(space, random_trials, seed, propose)


def _try(study: optuna.Study, space: dict[str, BaseDistribution], run: Callable[[Params], Validated]) -> bool:
    """False if the trial ran out of time or diverged."""
    trial, loss, state = study.ask(space), None, TrialState.FAIL
    try:
        with suppress(TimeoutError):
            loss, state = rmse(run(trial.params).errors) ** 2, TrialState.COMPLETE
    except MillsideError:
        state = TrialState.PRUNED  # TPE keeps away from these, and would try a failed one again
    except KeyboardInterrupt:
        tqdm.write(
            f"\n{len(_history(study))} trials are kept. The same command goes on from them.", sys.stderr
        )
        raise
    finally:
        study.tell(trial, loss, state)
    return loss is not None


def _history(study: optuna.Study) -> list[float]:
    return [math.sqrt(each.value or 0) for each in study.get_trials(False, [TrialState.COMPLETE])]


def _fingerprint(task: Task, base: Params, space: dict[str, BaseDistribution], options: Options) -> str:
    """Trials count only for the rows, folds and settings that they were run on."""
    digest = hashlib.sha256(repr((base, space, options.clean, options.quick, options.seed)).encode())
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
