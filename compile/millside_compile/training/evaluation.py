"""Models, the formula and doing nothing, scored on the same held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from tqdm import tqdm

from millside.core.names import APPLIED
from millside.errors import MillsideError
from millside_compile.features.inputs import Flags, Floats, numbers, optional
from millside_compile.learners.job import Params
from millside_compile.scores import clearly_better, score
from millside_compile.training.dataset import Dataset
from millside_compile.training.fitting import Candidate, fit_and_score
from millside_compile.training.formula import formula_rows, line_formula, refit
from millside_compile.training.options import Options
from millside_compile.training.regression import linear_answers
from millside_compile.training.task import Task, prepare


@dataclass
class Evaluation:
    task: Task
    nothing: Candidate
    formula: Candidate  # refitted on the training rows
    has_formula: bool  # false where that is only a yardstick, and no line would fall back on it
    formula_as_is: Candidate | None = None  # with the figures that the line file has now
    plant: Candidate | None = None  # the setpoints that the plant itself chose, where a quality judges them
    corrected: Candidate | None = None  # the best model, as it does when it learns from each result
    gets_results: bool = False  # so the verdict rests on the corrected model
    models: list[Candidate] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)  # the models that could not be fitted, and why

    @property
    def measured(self) -> Floats:
        return self.task.dataset.measured[self.task.split.test]

    @property
    def candidates(self) -> list[Candidate]:
        return sorted([self.nothing, self.formula, *self.models], key=lambda candidate: candidate.rmse)

    @property
    def best(self) -> Candidate:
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
        return self.corrected if self.corrected and self.gets_results else self.best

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


def evaluate(dataset: Dataset, split: str, names: Sequence[str], options: Options) -> Evaluation:
    evaluation = _baselines(prepare(dataset, split, options))
    quiet = not options.progress or len(names) == 1
    for name in tqdm(names, desc=f"{split} split", unit="model", leave=False, disable=quiet):
        tuned: Params | None = None
        trials: list[float] = []
        if options.trials or options.budget_s:
            from millside_compile.training.tuning import tune

            tuned, trials = tune(name, evaluation.task, options)
        try:
            candidate = fit_and_score(name, evaluation.task, options, tuned)
            evaluation.models.append(replace(candidate, trials=trials))
        except MillsideError as error:  # one network that diverges must not cost the other models' rows
            evaluation.failed[name] = str(error)
    if not evaluation.models:
        raise MillsideError(" ".join(evaluation.failed.values()))
    return evaluation


def _baselines(task: Task) -> Evaluation:
    dataset, train, line = task.dataset, task.split.train, task.dataset.line
    # "Nothing" predicts the law's aim if it has one, and else the mean of the training rows.
    expected = np.full(len(task.y), dataset.measured[train].mean())
    if line and line.law.aim_input:
        expected = dataset.aim
    own = line_formula(task)
    if own is None:
        answers = linear_answers(task.x, task.inputs, dataset.measured, task.uncleaned)
    else:
        rows = formula_rows(task, own)
        answers = rows.answers(refit(task, rows)[0])
    nothing, formula = _scored("nothing", expected, task), _scored("formula", answers, task)
    if nothing is None or formula is None:
        raise MillsideError(
            "the formula answers none of the latest rows: they lack its inputs or its classes"
        )
    evaluation = Evaluation(task, nothing, formula, own is not None)
    if line and line.law.formula and line.law.formula.is_fitted:
        evaluation.formula_as_is = _scored("formula as it is", rows.answers(rows.formula), task)
    if line and line.law.quality:
        table = dataset.table  # the plant's own coils, as far as a quality shows how good they were
        judged = ~np.isnan(optional(table, line.history.quality)) & (optional(table, APPLIED) != 1)
        evaluation.plant = _scored("plant", np.where(judged, numbers(table, dataset.target), np.nan), task)
    return evaluation


def _scored(name: str, answers: Floats, task: Task) -> Candidate | None:
    test = task.split.test
    if np.isnan(answers[test]).all():
        return None
    return Candidate(name, answers[test], score(task.dataset.measured[test], answers[test]))
