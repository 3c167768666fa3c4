"""The page that `train` and `compare` write."""

from itertools import accumulate

from millside.core.formatting import number_text
from millside.core.model_card import CardInput
from millside_compile.report import plots
from millside_compile.report.page import Html, banner, bullets, figures, page, section, table, tag
from millside_compile.training import importance, summary
from millside_compile.training.line_update import as_yaml
from millside_compile.training.result import TrainingResult

SHOWN_INPUTS = 15
LEGEND = (
    "A hit rate is the share of rows whose error is within 5 or 10 units. Cover is the share inside "
    "the model's 90 % interval. “nothing” expects a mill's target crown, or else the mean of the past."
)
FLATTERY = (
    " Rows drawn from all through the history have neighbours among the training rows, which flatters a "
    "model. A line only ever sees later rows, so trust the RMSE by time."
)


def training_page(result: TrainingResult) -> str:
    later, best = result.later, result.evaluation.best
    legend = LEGEND + FLATTERY * (later is not result.evaluation)
    settings = {entry.name: entry.params for entry in result.evaluation.models}
    formula = section("The refitted formula", tag("pre", as_yaml(result.refitted)))
    return page(
        f"Millside {result.command}: {result.card.line or result.dataset.target}",
        tag("p", summary.headline(result)),
        banner(summary.verdict(later), alarm=later.lost(later.best)),
        bullets(summary.findings(result)),
        section("Scores", table(*summary.score_table(result)), tag("p", legend)),
        section(f"{best.name} on the held-out rows", figures(_errors(result) | _learning(result))),
        _bending(result),
        formula if result.refitted else "",
        section("Rows and columns", bullets(result.notes), _inputs(result.evaluation.task.inputs)),
        section("Settings", tag("pre", as_yaml(settings))),
    )


def _errors(result: TrainingResult) -> dict[str, Html]:
    dataset, evaluation = result.dataset, result.evaluation
    best, test = evaluation.best, evaluation.task.split.test
    unit = dataset.unit and f", {dataset.unit}"
    errors = {
        each.name: each.predicted - evaluation.measured
        for each in (best, evaluation.refit.entry, evaluation.nothing)
    }
    when = dataset.table.columns[dataset.time][test] if dataset.time else dataset.places[test]
    label = f"predicted - measured{unit}"
    return {
        "Predicted against measured": plots.agreement(
            evaluation.measured, best.predicted, dataset.target + unit
        ),
        "Errors": plots.histogram(errors, label),
        "Error over time, with the 90 % interval": plots.over_time(
            when, {best.name: errors[best.name]}, label, dataset.time or "row", best.interval
        ),
    }


def _learning(result: TrainingResult) -> dict[str, Html]:
    rises = list(importance.importance(result).items())[:SHOWN_INPUTS]
    names, values = zip(*rises, strict=True)
    shown = {
        "The inputs that matter most": plots.bars(names, {"": values}, "rise in RMSE when it is shuffled")
    }
    if len(result.evaluation.models) > 1:
        names = tuple(entry.name for entry in result.evaluation.entries)
        splits = {
            f"{evaluation.task.split.name} split": [
                {e.name: e.rmse for e in evaluation.entries}[name] for name in names
            ]
            for evaluation in (result.evaluation, result.later)
        }
        shown["Every model"] = plots.bars(names, splits, "RMSE")
    for entry in result.evaluation.models:
        if entry.trials:
            history = {"trial": entry.trials, "best so far": list(accumulate(entry.trials, min))}
            shown[f"Tuning {entry.name}"] = plots.lines(history, "validation RMSE", "trial")
    return shown


def _bending(result: TrainingResult) -> str:
    line = result.dataset.line
    slopes = importance.preset_slopes(result, line) if line else []
    if not slopes:
        return ""
    series = {"learned": [each.learned for each in slopes], "physical": [each.physical for each in slopes]}
    rows = [[s.name, f"{s.learned:.3f}", f"{s.physical:.3f}", f"{s.wrong_sign:.0f}"] for s in slopes]
    return section(
        "Bending slopes",
        tag(
            "p",
            "In history, bending rises because crown is high, so a model confuses cause and effect. The "
            "agent takes only the crown error from the model, and its trims from the physical slopes.",
        ),
        figures(
            {
                "Learned beside physical": plots.bars(
                    [s.name for s in slopes], series, "µm of crown per 100 kN"
                ),
                "µm per 100 kN": table(["stand", "learned", "physical", "bars with the wrong sign, %"], rows),
            }
        ),
    )


def _inputs(inputs: tuple[CardInput, ...]) -> Html:
    def trained(spec: CardInput) -> str:
        span = " to ".join(number_text(end) for end in (spec.low, spec.high) if end is not None)
        return ", ".join(spec.categories or [span]) + " (steady: not checked)" * spec.steady

    rows = [[spec.name, trained(spec)] for spec in inputs]
    return tag("details", tag("summary", f"The {len(rows)} inputs"), table(["input", "trained on"], rows))
