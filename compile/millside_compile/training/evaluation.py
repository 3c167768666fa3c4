"""Models, the formula and doing nothing, scored on the same held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from tqdm import tqdm

from millside.core.line import Line, ModelRules
from millside.core.names import APPLIED
from millside.errors import MillsideError
from millside_compile.features.inputs import Flags, Floats, absurd, numbers, optional, trained_on
from millside_compile.learners.job import Params
from millside_compile.scores import clearly_better, score
from millside_compile.training.correcting import Corrected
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
    corrected: Corrected | None = None  # the best model, as it does when it learns from each result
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
        return self.corrected.candidate if self.corrected and self.corrected.counts else self.best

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

    def outside_range(self) -> tuple[float, dict[str, int]]:
        """The percentage of complete test rows that the agent's range check would turn away, and why."""
        task, line = self.task, self.task.dataset.line
        rows = task.x[task.split.test]
        numeric = [at for at in range(len(task.inputs)) if at not in task.categories]
        complete = rows[~np.isnan(rows[:, numeric]).any(axis=1)]
        failed = ~trained_on(complete, task.inputs, (line.model if line else ModelRules()).range_margin)
        counts = failed.sum(axis=0)
        causes = {task.inputs[at].name: int(counts[at]) for at in np.argsort(-counts) if counts[at]}
        return 100 * int(failed.any(axis=1).sum()) / max(len(complete), 1), causes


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
        evaluation.plant = _scored("plant", _plants_own_setpoints(dataset, line), task)
    return evaluation


def _plants_own_setpoints(dataset: Dataset, line: Line) -> Floats:
    """Of the coils whose quality shows how good they were."""
    table = dataset.table
    judged = ~np.isnan(optional(table, line.history.quality)) & (optional(table, APPLIED) != 1)
    return np.where(judged, numbers(table, dataset.target), np.nan)


def _scored(name: str, answers: Floats, task: Task) -> Candidate | None:
    test = task.split.test
    if np.isnan(answers[test]).all():
        return None
    return Candidate(name, answers[test], score(task.dataset.measured[test], answers[test]))
