"""Models, the formula and doing nothing, scored on the same held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from tqdm import tqdm

from millside.core.names import APPLIED
from millside.errors import MillsideError
from millside_compile.features.inputs import Flags, Floats, absurd, numbers, optional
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
        """The test rows that a line would put to both: the formula answers, and no category is new."""
        task, answered = self.task, ~np.isnan(self.formula.predicted)
        known = ~np.isnan(task.x[task.split.test][:, list(task.categories)]).any(axis=1)
        both: Flags = answered & known
        return both if both.mean() >= 0.5 else answered

    def errors(self, candidate: Candidate) -> Floats:
        return (candidate.predicted - self.measured)[self.compared]

    @property
    def as_run(self) -> Candidate:
        """The best model, with its correction where results will arrive."""
        return self.corrected if self.corrected and self.gets_results else self.best

    def beats(self, one: Candidate, other: Candidate) -> bool:
        """With 95 % confidence."""
        errors, others = self.errors(one), self.errors(other)
        # One faulty input throws a formula so far that the whole lead would look like that row's luck.
        fair = absurd(errors) | ~absurd(others)
        return clearly_better(errors[fair], others[fair])

    @property
    def proven(self) -> bool:
        """Whether the model wins with its correction or without it. Either is enough."""
        return self.beats_its_rivals(self.as_run) or self.beats_its_rivals(self.best)

    def beats_its_rivals(self, model: Candidate) -> bool:
        """Whether it beats all that a line would run in its place."""
        rivals = [self.nothing, self.formula] if self.has_formula else [self.nothing]
        return all(self.beats(model, rival) for rival in rivals)

    @property
    def loses_to_the_plant(self) -> bool:
        """It must beat the plant's own setpoints. Where those are the few that were left to it, not lose."""
        if self.plant is None:
            return False
        if np.isnan(self.plant.predicted).mean() > 0.5:
            return self.beats(self.plant, self.as_run) and self.beats(self.plant, self.best)
        return not (self.beats(self.as_run, self.plant) or self.beats(self.best, self.plant))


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
