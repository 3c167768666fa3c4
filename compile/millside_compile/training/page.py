"""The page that `train` and `compare` write."""

from itertools import accumulate

from markupsafe import Markup

from millside_compile.report import plots
from millside_compile.report.page import render
from millside_compile.training import summary
from millside_compile.training.evaluation import Evaluation
from millside_compile.training.importance import importance, preset_slopes
from millside_compile.training.line_update import as_yaml
from millside_compile.training.result import TrainingResult

SHOWN_INPUTS = 15


def training_page(result: TrainingResult) -> str:
    line = result.dataset.line
    slopes = preset_slopes(result.evaluation, line) if line else []
    series = {"learned": [each.learned for each in slopes], "physical": [each.physical for each in slopes]}
    return render(
        "training.html",
        result=result,
        summary=summary,
        as_yaml=as_yaml,
        plots=_error_plots(result.evaluation) | _learning_plots(result),
        slopes=slopes,
        slope_plot=slopes and plots.bars([each.name for each in slopes], series, "µm of crown per 100 kN"),
    )


def _error_plots(evaluation: Evaluation) -> dict[str, Markup]:
    dataset, best, test = evaluation.task.dataset, evaluation.best, evaluation.task.split.test
    unit = f", {dataset.unit}" if dataset.unit else ""
    shown = (best, evaluation.formula, evaluation.nothing)
    errors = {each.name: each.predicted - evaluation.measured for each in shown}
    when = dataset.table.columns[dataset.time][test] if dataset.time else dataset.places[test]
    band = (-best.interval, best.interval) if best.interval else None
    label = f"predicted - measured{unit}"
    return {
        "Predicted against measured": plots.agreement(
            evaluation.measured, best.predicted, summary.label_text(dataset)
        ),
        "Errors": plots.histogram(errors, label),
        "Error over time, with the 90 % interval": plots.over_time(
            when, {best.name: errors[best.name]}, label, dataset.time or "row", band
        ),
    }


def _learning_plots(result: TrainingResult) -> dict[str, Markup]:
    names, rises = zip(*list(importance(result.evaluation).items())[:SHOWN_INPUTS], strict=True)
    shown = {
        "The inputs that matter most": plots.bars(names, {"": rises}, "rise in RMSE when it is shuffled")
    }
    if len(result.evaluation.models) > 1:
        names, splits = tuple(each.name for each in result.evaluation.candidates), {}
        for evaluation in (result.evaluation, result.later):
            by_name = {each.name: each.rmse for each in evaluation.candidates}
            splits[f"{evaluation.task.split.name} split"] = [by_name[name] for name in names]
        shown["Every model"] = plots.bars(names, splits, "RMSE")
    for model in result.evaluation.models:
        if model.trials:
            history = {"trial": model.trials, "best so far": list(accumulate(model.trials, min))}
            shown[f"Tuning {model.name}"] = plots.lines(history, "validation RMSE", "trial")
    return shown
