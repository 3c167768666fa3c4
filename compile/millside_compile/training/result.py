"""What a run of `train` or `compare` found."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from millside.core.line import Line
from millside.core.live import model_objections
from millside.core.model_card import Card, CorrectionSettings, Learned
from millside.correction.model import usual_gap
from millside_compile.features.card_line import history_settings
from millside_compile.features.inputs import Floats, as_text
from millside_compile.features.labels import usual_steps
from millside_compile.learners.job import Fitted
from millside_compile.tables import Table
from millside_compile.training.dataset import Dataset
from millside_compile.training.evaluation import Evaluation
from millside_compile.training.fitting import Candidate, fit_settled
from millside_compile.training.formula import Refit, refit
from millside_compile.training.slope import QualitySlope, estimate_slope
from millside_compile.training.task import Task
from millside_compile.training.unanswered import Unanswered, unanswered

FORMAT = 1
LAST_COILS = 100
MOST_UNANSWERED = 20  # percent of later rows


@dataclass
class TrainingResult:
    """The scores come from held-out rows. What is delivered has then learned from those rows too."""

    command: str
    evaluation: Evaluation  # on the split that was asked for
    later: Evaluation  # on the time split. Every verdict rests on it, as a line only ever sees later rows
    whole: Task  # every row is a training row
    written_line: Line | None  # as the agent reads it, without what the options have changed

    @property
    def dataset(self) -> Dataset:
        return self.evaluation.task.dataset

    @cached_property
    def model(self) -> Fitted:
        """The best model, fitted again on all rows."""
        return fit_settled(self.later.best.name, self.whole, self.later.best.validated)[0]

    def predict(self, rows: Floats) -> Floats:
        """For rows that are encoded as the card's inputs."""
        return self.model.predict(rows)

    @cached_property
    def _refit(self) -> Refit | None:
        return refit(self.whole)

    @cached_property
    def slope(self) -> QualitySlope | None:
        return estimate_slope(self.later, with_test_rows=True)

    @cached_property
    def unanswered(self) -> Unanswered:
        return unanswered(self.later)

    @property
    def _objections(self) -> Iterator[str]:
        if not self.later.wins(self.later.plant):
            yield "it is not proven better than the plant's own setpoints"
        if (share := self.unanswered.lasting) > MOST_UNANSWERED:
            yield f"it would not answer {share:.0f} % of later rows ({self.unanswered.causes})"

    @property
    def notes(self) -> list[str]:
        task = self.whole if self.command == "train" else self.evaluation.task
        return [*dict.fromkeys(self.dataset.notes), *task.notes, *(self._refit.notes if self._refit else [])]

    @property
    def scored(self) -> Candidate:
        """The model whose scores are the headline: with its correction, if `--result-lag` asks for that."""
        return self.evaluation.best if self.whole.options.result_lag is None else self.evaluation.as_run

    @property
    def _correction(self) -> CorrectionSettings | None:
        later = self.later
        if later.corrected is None:
            return None
        needed = later.proven and not all(later.beats(later.best, rival) for rival in later.fallbacks)
        return later.corrected.settings.model_copy(update={"needed": needed})

    @property
    def _usual_gap(self) -> float:
        line = self.dataset.line
        if not (line and line.law.formula and self._refit and self.command == "train"):
            return 0.0
        model = self.predict(self.whole.x) + self.dataset.offset
        return usual_gap(model, self._refit.answers, self.dataset.measured, line.max_gap)

    @cached_property
    def card(self) -> Card:
        dataset, best, line = self.dataset, self.later.best, self.dataset.line
        return Card(
            model=best.name,
            inputs=self.whole.inputs,
            target=dataset.target,
            unit=dataset.unit or None,
            line=line.line if line else None,
            origin=dataset.origin,
            form=dataset.form,
            # Times are left out, so that the same history gives the same bundle.
            scores={key: value for key, value in best.scores.items() if key not in ("train_s", "predict_us")},
            interval=best.interval,
            correction=self._correction,
            quality_slope=self.slope.value if self.slope and self.slope.sure_of_sign else None,
            usual_steps=usual_steps(dataset.table, line, line.law, slice(None)) if line else None,
            usual_gap=self._usual_gap,
            lost_to_formula=not self.later.proven,
            objections=tuple(self._objections),
            learned=_learned(dataset.table),
            history=history_settings(line) if line else None,
        )

    @property
    def obstacles(self) -> list[str]:
        """Why the agent would not run this model live."""
        if self.written_line is None:
            unproven = [] if self.later.proven else ["it is not proven better than doing nothing"]
            return [*unproven, *self._objections]
        return model_objections(self.written_line, self.card)

    @property
    def refitted(self) -> dict[str, Any]:
        """The keys for the line file's `setpoint` section."""
        line, keys = self.dataset.line, dict[str, Any]()
        if line is None or self._refit is None:
            return keys
        if self._refit.formula.is_fitted:
            fitted = {"intercept", "terms", "classes", "origin"}
            keys["formula"] = self._refit.formula.model_dump(include=fitted, exclude_none=True)
        if self.later.beats(self.later.formula, self.later.nothing):
            return keys
        return keys | line.history_rules.if_formula_fails

    @property
    def line(self) -> Line | None:
        """The line with the refitted keys in it."""
        line = self.dataset.line
        if line is None or self._refit is None:
            return line
        setpoint = line.law.model_copy(update=self.refitted | {"formula": self._refit.formula})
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
            "inputs": [spec.name for spec in self.whole.inputs],
            "rows": {"read": self.dataset.rows_read, "learned": len(self.whole.split.train)},
            "train": {"rows": len(task.split.train)},
            "test": best.scores | self.scored.scores,
            "corrected": self.later.corrected and self.later.corrected.scores,
            "models": {each.name: each.scores for each in self.evaluation.candidates},
            "later": {each.name: each.scores for each in self.later.candidates},
            "interval": self.later.best.interval,
            "outside_range": self.unanswered.share,
            "lost_to_formula": not self.later.proven,
            "quality_slope": self.slope.value if self.slope else None,
            "may_go_live": not self.obstacles,
            "params": {each.name: each.params for each in self.evaluation.models},
            "trials": {each.name: each.trials for each in self.evaluation.models if each.trials},
            "notes": self.notes,
        }


def _learned(table: Table) -> Learned:
    ids = as_text(table.require("coil_id")).tolist() if table.find("coil_id") else []
    latest = float(np.fmax.reduce(table.seconds))
    until = None if np.isnan(latest) or table.ambiguous_time else latest
    return Learned(last_coils=tuple(filter(None, dict.fromkeys(ids)))[-LAST_COILS:], until=until)
