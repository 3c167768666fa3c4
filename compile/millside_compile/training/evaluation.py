"""Models, the formula and doing nothing, scored on the same held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from tqdm import tqdm

from millside.errors import MillsideError
from millside_compile.features.inputs import Floats, absurd, trained_on
from millside_compile.learners.job import Params
from millside_compile.scores import clearly_better, score
from millside_compile.training.dataset import Dataset
from millside_compile.training.fitting import Candidate, fit_and_score
from millside_compile.training.formula import Refit, in_all_inputs, line_formula, refit
from millside_compile.training.options import Options
from millside_compile.training.task import Task, prepare


@dataclass
class Evaluation:
    task: Task
    refit: Refit
    nothing: Candidate
    has_formula: bool  # false where `refit` is only a yardstick, and no line would fall back on it
    models: list[Candidate] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)  # the models that could not be fitted, and why

    @property
    def measured(self) -> Floats:
        return self.task.dataset.measured[self.task.split.test]

    @property
    def entries(self) -> list[Candidate]:
        return sorted([self.nothing, self.refit.entry, *self.models], key=lambda entry: entry.rmse)

    @property
    def best(self) -> Candidate:
        return min(self.models, key=lambda entry: entry.rmse)

    def beats_nothing(self, entry: Candidate) -> bool:
        return clearly_better(entry.predicted - self.measured, self.nothing.predicted - self.measured)

    def beats_formula(self, entry: Candidate) -> bool:
        errors, others = entry.predicted - self.measured, self.refit.entry.predicted - self.measured
        # One faulty input throws a formula so far that the whole lead would look like that row's luck.
        fair = absurd(errors) | ~absurd(others)
        return clearly_better(errors[fair], others[fair])

    def lost(self, entry: Candidate) -> bool:
        return not self.beats_nothing(entry) or (self.has_formula and not self.beats_formula(entry))

    def outside_range(self) -> tuple[float, dict[str, int]]:
        """The percentage of complete test rows that the agent's range check would turn away, and why."""
        task, line = self.task, self.task.dataset.line
        rows = task.x[task.split.test]
        numeric = [at for at in range(len(task.inputs)) if at not in task.categories]
        complete = rows[~np.isnan(rows[:, numeric]).any(axis=1)]
        failed = ~trained_on(complete, task.inputs, line.model.range_margin if line else 0.1)
        counts = {spec.name: int(count) for spec, count in zip(task.inputs, failed.sum(axis=0), strict=True)}
        causes = {
            name: counts[name] for name in sorted(counts, key=lambda name: -counts[name]) if counts[name]
        }
        return 100 * int(failed.any(axis=1).sum()) / max(len(complete), 1), causes


def evaluate(dataset: Dataset, split: str, names: Sequence[str], options: Options) -> Evaluation:
    task = prepare(dataset, split, options)
    formula = line_formula(task)
    evaluation = Evaluation(
        task, refit(task, formula or in_all_inputs(task)), _nothing(task), formula is not None
    )
    quiet = not options.progress or len(names) == 1
    for name in tqdm(names, desc=f"{split} split", unit="model", leave=False, disable=quiet):
        tuned: Params | None = None
        trials: list[float] = []
        if options.trials or options.budget_s:
            from millside_compile.training.tuning import tune

            tuned, trials = tune(name, task, options)
        try:
            evaluation.models.append(replace(fit_and_score(name, task, options, tuned), trials=trials))
        except MillsideError as error:  # one network that diverges must not cost the other models' rows
            evaluation.failed[name] = str(error)
    if not evaluation.models:
        raise MillsideError(" ".join(evaluation.failed.values()))
    return evaluation


def _nothing(task: Task) -> Candidate:
    """A mill then expects its target crown, and any other line the mean of the past."""
    dataset, split = task.dataset, task.split
    predicted = dataset.aim[split.test]
    if not (dataset.line and dataset.line.law.aim_input):
        predicted = predicted + dataset.measured[split.train].mean()
    return Candidate("nothing", predicted, score(dataset.measured[split.test], predicted))
