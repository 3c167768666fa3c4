"""What a run of `train` or `compare` found."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from millside.core.card import Card
from millside.core.fit import history_settings
from millside.core.line import Line
from millside_compile.training.contest import Contest
from millside_compile.training.inputs import Floats
from millside_compile.training.options import Options
from millside_compile.training.problem import Problem

FORMAT = 1


@dataclass
class Result:
    command: str
    options: Options
    contest: Contest  # on the split that was asked for
    later: Contest  # on the time split. Every verdict rests on it, because a line only ever sees later rows

    @property
    def problem(self) -> Problem:
        return self.contest.task.problem

    @property
    def notes(self) -> list[str]:
        failed = [
            f"{name} has no row: {why}" for name, why in (self.later.failed | self.contest.failed).items()
        ]
        return [*self.problem.notes, *self.contest.task.notes, *self.contest.refit.notes, *failed]

    def predict(self, rows: Floats) -> Floats:
        """For rows that are encoded as the card's inputs."""
        assert self.contest.best.fitted
        return self.contest.best.fitted.predict(rows)

    @cached_property
    def card(self) -> Card:
        problem, entry = self.problem, self.later.best
        return Card(
            model=entry.name,
            inputs=self.contest.task.inputs,
            target=problem.target,
            line=problem.line.line if problem.line else None,
            origin=problem.origin,
            form=problem.form,
            # Times are left out, so that the same history gives the same bundle.
            scores={
                key: value for key, value in entry.scores.items() if key not in ("train_s", "predict_us")
            },
            interval=entry.interval,
            lost_to_formula=self.later.lost(entry),
            history=history_settings(problem.line) if problem.line else None,
        )

    @property
    def refitted(self) -> dict[str, Any]:
        """The keys for the line file's `setpoint` section."""
        if not self.contest.has_formula:
            return {}
        keys: dict[str, Any] = {"formula": self.contest.refit.formula.model_dump(exclude_none=True)}
        if (
            self.problem.line
            and self.problem.line.mill
            and not self.later.beats_nothing(self.later.refit.entry)
        ):
            keys["formula_aim"] = 0
        return keys

    @property
    def line(self) -> Line | None:
        """The line with the refitted keys in it."""
        line = self.problem.line
        if line is None or not self.refitted:
            return line
        setpoint = line.setpoint.model_copy(update=self.refitted | {"formula": self.contest.refit.formula})
        return line.model_copy(update={"setpoint": setpoint})

    def metrics(self) -> dict[str, Any]:
        best, task = self.contest.best, self.contest.task
        return {
            "format": FORMAT,
            "command": self.command,
            "model": best.name,
            "target": self.problem.target,
            "origin": self.problem.origin,
            "split": task.split.name,
            "inputs": [spec.name for spec in task.inputs],
            "train": {"rows": len(task.split.train)},
            "test": best.scores,
            "models": {entry.name: entry.scores for entry in self.contest.entries},
            "later": {entry.name: entry.scores for entry in self.later.entries},
            "interval": self.later.best.interval,
            "outside_range": self.later.outside_range()[0],
            "lost_to_formula": self.later.lost(self.later.best),
            "params": {entry.name: entry.params for entry in self.contest.models},
            "trials": {entry.name: entry.trials for entry in self.contest.models if entry.trials},
            "notes": self.notes,
        }
