"""The page that `train` and `compare` write."""

from datetime import UTC, datetime
from itertools import accumulate
from pathlib import Path

import numpy as np

from millside.frontend.web import drawing
from millside.frontend.web.rendering import environment
from millside_compile.training import summary
from millside_compile.training.evaluation import Evaluation
from millside_compile.training.importance import importance
from millside_compile.training.line_update import as_yaml
from millside_compile.training.result import TrainingResult

SHOWN_INPUTS = 15


def training_page(result: TrainingResult) -> str:
    template = environment(Path(__file__).with_name("templates")).get_template("training.html")
    return template.render(
        result=result,
        summary=summary,
        as_yaml=as_yaml,
        plots=_plots(result.evaluation),
        rises=dict(list(importance(result.evaluation).items())[:SHOWN_INPUTS]),
    )


def _plots(evaluation: Evaluation) -> dict[str, drawing.Plot]:
    dataset, best, test = evaluation.task.dataset, evaluation.best, evaluation.task.split.test
    measured, unit = evaluation.measured, f", {dataset.unit}" if dataset.unit else ""
    errors = {each.name: each.predicted - measured for each in (best, evaluation.formula, evaluation.nothing)}
    table = dataset.table
    when, spell = table.columns[table.time][test] if table.time else table.places[test], None
    if when.dtype.kind == "M":
        when, spell = table.seconds[test], _day
    band = (-best.interval, best.interval) if best.interval else None
    agreement = {best.name: best.predicted, "no error": measured}
    plots = {
        f"Predicted against measured {summary.label_text(dataset)}": drawing.plot(
            measured, agreement, ["no error"]
        ),
        f"Rows by predicted less measured{unit}": drawing.histogram(errors),
        f"Error{unit} by {table.time or 'row'}, with the 90 % interval": drawing.plot(
            when, {best.name: errors[best.name]}, band=band, spell=spell
        ),
    }
    for model in evaluation.models:
        if model.trials:
            trials = {"trial": model.trials, "best so far": list(accumulate(model.trials, min))}
            caption = f"Tuning {model.name}: validation RMSE by trial"
            plots[caption] = drawing.plot(np.arange(len(model.trials)) + 1, trials, ["best so far"])
    return plots


def _day(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d}"
