"""The page that `train` and `compare` write."""

from datetime import UTC, datetime
from itertools import accumulate
from pathlib import Path

import numpy as np

from millside.frontend.web import drawing
from millside.frontend.web.rendering import environment
from millside_compile.features.inputs import spread
from millside_compile.features.readings import absurd
from millside_compile.scores import rmse
from millside_compile.training import summary
from millside_compile.training.evaluation import Evaluation
from millside_compile.training.line_update import as_yaml
from millside_compile.training.result import TrainingResult

SHOWN_INPUTS = 15
SHUFFLED_ROWS = 400


def training_page(result: TrainingResult) -> str:
    template = environment(Path(__file__).with_name("templates")).get_template("training.html")
    plots, rises = _plots(result.evaluation), _importance(result.evaluation)
    return template.render(result=result, summary=summary, as_yaml=as_yaml, plots=plots, rises=rises)


def _importance(evaluation: Evaluation) -> dict[str, float]:
    """How much the held-out RMSE rises when one input is shuffled, the largest first. It suits any model."""
    task, fitted = evaluation.task, evaluation.best.fitted
    test = task.split.test[~absurd(evaluation.measured)]
    rows = test[spread(len(test), SHUFFLED_ROWS)]
    x, y, random = task.x[rows], task.y[rows], np.random.default_rng(0)
    plain, rises = rmse(fitted.predict(x) - y), {}
    for column, spec in enumerate(task.inputs):
        shuffled = x.copy()
        shuffled[:, column] = random.permutation(x[:, column])
        rises[spec.name] = rmse(fitted.predict(shuffled) - y) - plain
    return dict(sorted(rises.items(), key=lambda pair: -pair[1])[:SHOWN_INPUTS])


def _plots(evaluation: Evaluation) -> dict[str, drawing.Plot]:
    dataset, best, test = evaluation.task.dataset, evaluation.best, evaluation.task.split.test
    measured, unit = evaluation.measured, f", {dataset.unit}" if dataset.unit else ""
    errors = {each.name: each.predicted - measured for each in (best, evaluation.formula, evaluation.nothing)}
    table = dataset.table
    when, spell = table.columns[table.time][test] if table.time else table.places[test], None
    if when.dtype.kind == "M":
        when, spell = table.seconds[test], _day
    band = (-best.interval, best.interval) if best.interval else None
    agreement = drawing.plot(measured, {best.name: best.predicted, "no error": measured}, ["no error"])
    in_order = drawing.plot(when, {best.name: errors[best.name]}, band=band, spell=spell)
    plots = {
        f"Predicted against measured {summary.label_text(dataset)}": agreement,
        f"Rows by predicted less measured{unit}": drawing.histogram(errors),
        f"Error{unit} by {table.time or 'row'}, with the 90 % interval": in_order,
    }
    for model in evaluation.models:
        if model.trials:
            trials = {"trial": model.trials, "best so far": list(accumulate(model.trials, min))}
            caption = f"Tuning {model.name}: validation RMSE by trial"
            plots[caption] = drawing.plot(np.arange(len(model.trials)) + 1, trials, ["best so far"])
    return plots


def _day(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d}"
