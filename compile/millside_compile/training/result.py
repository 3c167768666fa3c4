"""What a run of `train` or `compare` found."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from millside.core.fit import history_settings
from millside.core.line import Line
from millside.core.model_card import Card
from millside_compile.features.inputs import Floats
from millside_compile.training.dataset import Dataset
from millside_compile.training.evaluation import Evaluation
from millside_compile.training.options import Options

FORMAT = 1


@dataclass
class TrainingResult:
    command: str
    options: Options
    evaluation: Evaluation  # on the split that was asked for
    later: (
        Evaluation  # on the time split. Every verdict rests on it, because a line only ever sees later rows
    )

    @property
    def dataset(self) -> Dataset:
        return self.evaluation.task.dataset

    @property
    def notes(self) -> list[str]:
        failed = [
            f"{name} has no row: {why}" for name, why in (self.later.failed | self.evaluation.failed).items()
        ]
        return [*self.dataset.notes, *self.evaluation.task.notes, *self.evaluation.refit.notes, *failed]

    def predict(self, rows: Floats) -> Floats:
        """For rows that are encoded as the card's inputs."""
        assert self.evaluation.best.fitted
        return self.evaluation.best.fitted.predict(rows)

    @cached_property
    def card(self) -> Card:
        dataset, entry = self.dataset, self.later.best
        return Card(
            model=entry.name,
            inputs=self.evaluation.task.inputs,
            target=dataset.target,
            line=dataset.line.line if dataset.line else None,
            origin=dataset.origin,
            form=dataset.form,
            # Times are left out, so that the same history gives the same bundle.
            scores={
                key: value for key, value in entry.scores.items() if key not in ("train_s", "predict_us")
            },
            interval=entry.interval,
            lost_to_formula=self.later.lost(entry),
            history=history_settings(dataset.line) if dataset.line else None,
        )

    @property
    def refitted(self) -> dict[str, Any]:
        """The keys for the line file's `setpoint` section."""
        if not self.evaluation.has_formula:
            return {}
        keys: dict[str, Any] = {"formula": self.evaluation.refit.formula.model_dump(exclude_none=True)}
        line = self.dataset.line
        if line and not self.later.beats_nothing(self.later.refit.entry):
            keys |= line.history_rules.if_formula_fails
        return keys

    @property
    def line(self) -> Line | None:
        """The line with the refitted keys in it."""
        line = self.dataset.line
        if line is None or not self.refitted:
            return line
        setpoint = line.setpoint.model_copy(update=self.refitted | {"formula": self.evaluation.refit.formula})
        return line.model_copy(update={"setpoint": setpoint})

    def metrics(self) -> dict[str, Any]:
        best, task = self.evaluation.best, self.evaluation.task
        return {
            "format": FORMAT,
            "command": self.command,
            "model": best.name,
            "target": self.dataset.target,
            "origin": self.dataset.origin,
            "split": task.split.name,
            "inputs": [spec.name for spec in task.inputs],
            "train": {"rows": len(task.split.train)},
            "test": best.scores,
            "models": {entry.name: entry.scores for entry in self.evaluation.entries},
            "later": {entry.name: entry.scores for entry in self.later.entries},
            "interval": self.later.best.interval,
            "outside_range": self.later.outside_range()[0],
            "lost_to_formula": self.later.lost(self.later.best),
            "params": {entry.name: entry.params for entry in self.evaluation.models},
            "trials": {entry.name: entry.trials for entry in self.evaluation.models if entry.trials},
            "notes": self.notes,
        }
