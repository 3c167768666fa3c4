"""Models, the formula and doing nothing, scored on the same held-out rows."""

from dataclasses import dataclass

import numpy as np

from millside.core.authority import authority, correction_limit
from millside.core.correction import AMOUNT, HALF_WIDTH
from millside.core.model_card import Card, CorrectionSettings
from millside.core.names import APPLIED
from millside.correction.corrector import Corrector
from millside.correction.series import correct_rows, fit_settings
from millside.errors import MillsideError
from millside_compile.features.inputs import Flags, Floats, numbers, optional
from millside_compile.learners.job import Params
from millside_compile.scores import clearly_better, score
from millside_compile.training.fitting import Candidate, ScoredModel, fit_and_score
from millside_compile.training.formula import refit
from millside_compile.training.regression import linear_answers
from millside_compile.training.task import Task

FITTED_ROWS = 1000  # the latest validation rows, from which the correction gets its settings


@dataclass
class Corrected(Candidate):
    settings: CorrectionSettings


@dataclass
class Evaluation:
    task: Task
    models: list[ScoredModel]
    nothing: Candidate
    formula: Candidate  # refitted on the training rows
    has_formula: bool  # false where that is only a yardstick, and no line would fall back on it
    formula_as_is: Candidate | None = None  # with the figures that the line file has now
    plant: Candidate | None = None  # the setpoints that the plant itself chose, where a quality judges them
    corrected: Corrected | None = None  # the best model, as it does when it learns from each result

    @property
    def measured(self) -> Floats:
        return self.task.dataset.measured[self.task.split.test]

    @property
    def candidates(self) -> list[Candidate]:
        return sorted([self.nothing, self.formula, *self.models], key=lambda candidate: candidate.rmse)

    @property
    def best(self) -> ScoredModel:
        return min(self.models, key=lambda candidate: candidate.rmse)

    @property
    def compared(self) -> Flags:
        """The test rows that a line would put to both: no input is faulty or new, and the formula answers."""
        task, answered = self.task, ~np.isnan(self.formula.predicted)
        is_new = np.isnan(task.x[task.split.test][:, list(task.categories)]).any(axis=1)
        faults = [rows for name, rows in task.test_faults.items() if name != task.dataset.target]
        both: Flags = answered & ~np.any([is_new, *faults], axis=0)
        return both if both.mean() >= 0.5 else answered

    def errors(self, candidate: Candidate) -> Floats:
        return (candidate.predicted - self.measured)[self.compared]

    def rmse(self, candidate: Candidate) -> float:
        return float(np.sqrt(np.nanmean(self.errors(candidate) ** 2)))

    @property
    def as_run(self) -> Candidate:
        """The best model, with its correction where results will arrive."""
        line = self.task.dataset.line
        gets_results = line.learns_live if line else self.task.options.result_lag is not None
        return self.corrected if self.corrected and gets_results else self.best

    def beats(self, one: Candidate, other: Candidate) -> bool:
        """With 95 % confidence."""
        return clearly_better(self.errors(one), self.errors(other))

    def outdoes(self, model: Candidate, rival: Candidate) -> bool:
        """Where the plant has set only a few of the coils itself, not losing to it must do."""
        is_rare = rival is self.plant and np.isnan(rival.predicted).mean() > 0.5
        return not self.beats(rival, model) if is_rare else self.beats(model, rival)

    def wins(self, *rivals: Candidate | None) -> bool:
        """With its correction or without it. Either is enough."""
        return any(
            all(self.outdoes(model, each) for each in rivals if each) for model in (self.as_run, self.best)
        )

    @property
    def fallbacks(self) -> list[Candidate]:
        """What a line would run in the model's place."""
        return [self.nothing, self.formula] if self.has_formula else [self.nothing]

    @property
    def proven(self) -> bool:
        return self.wins(*self.fallbacks)


def evaluate(task: Task, names: list[str]) -> Evaluation:
    dataset, line, own = task.dataset, task.dataset.line, refit(task)
    # "Nothing" predicts the law's aim if it has one, and else the mean of the training rows.
    mean = np.full(len(task.y), dataset.measured[task.split.train].mean())
    nothing = _scored("nothing", dataset.aim if line and line.law.aim_input else mean, task)
    answers = own.answers if own else linear_answers(task.x, task.inputs, dataset.measured, task.uncleaned)
    formula = _scored("formula", answers, task)
    if nothing is None or formula is None:
        raise MillsideError("the formula answers none of the latest rows: they lack its inputs or classes")
    evaluation = Evaluation(task, _fit_each(task, names), nothing, formula, own is not None)
    if own and line and line.law.formula and line.law.formula.is_fitted:
        evaluation.formula_as_is = _scored("formula as it is", own.old_answers, task)
    if line and line.law.quality:
        table = dataset.table  # the plant's own coils, as far as a quality shows how good they were
        judged = ~np.isnan(optional(table, line.history.quality)) & (optional(table, APPLIED) != 1)
        evaluation.plant = _scored("plant", np.where(judged, numbers(table, dataset.target), np.nan), task)
    return evaluation


def _fit_each(task: Task, names: list[str]) -> list[ScoredModel]:
    models, failed = [], {}
    for name in names:
        tuned: list[Params] = []
        trials: list[float] = []
        if task.options.trials or task.options.budget_s:
            from millside_compile.training.tuning import tune

            tuned, trials = tune(name, task)
        try:
            models.append(fit_and_score(name, task, tuned, trials))
        except MillsideError as error:  # one network that diverges must not cost the other models' rows
            failed[name] = str(error)
    if not models:
        raise MillsideError(" ".join(failed.values()))
    task.dataset.notes.extend(f"{name} has no row: {why}" for name, why in failed.items())
    return models


def _scored(name: str, answers: Floats, task: Task) -> Candidate | None:
    test = task.split.test
    if np.isnan(answers[test]).all():
        return None
    return Candidate(name, answers[test], score(task.dataset.measured[test], answers[test]))


def with_correction(task: Task, model: ScoredModel) -> Corrected | None:
    """None where the line file switches the correction off. It starts afresh on the first later row."""
    dataset, line, lag = task.dataset, task.dataset.line, task.options.result_lag
    if lag is None:
        lag = line.law.result_lag if line else 0
    scores = {"rmse": model.scores["validation_rmse"]}
    card = Card(model=model.name, inputs=task.inputs, scores=scores, interval=model.interval)
    limit = correction_limit(card, line)
    if not 0 < limit < np.inf:
        return None

    rows = model.validated.rows[-FITTED_ROWS:]
    answers = task.y[rows] + model.validated.errors[-FITTED_ROWS:]
    corrector = Corrector(card, limit, lag)
    settings = fit_settings(corrector, correct_rows(corrector, task.x[rows], answers, task.y[rows]))

    rows = task.split.test
    corrector = Corrector(card.model_copy(update={"correction": settings}), limit, lag)
    answers = model.predicted - dataset.offset[rows]
    table = correct_rows(corrector, task.x[rows], answers, task.y[rows], authority(card, line))
    corrected = model.predicted + table[:, AMOUNT]
    scores = score(dataset.measured[rows], corrected, table[:, HALF_WIDTH]) | {"result_lag": lag}
    return Corrected(f"{model.name} with its correction", corrected, scores, settings)
