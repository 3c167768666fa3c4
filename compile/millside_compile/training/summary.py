"""A result in words and as a table, for the terminal and the page alike."""

from collections.abc import Callable, Iterator

import numpy as np

from millside.core.formatting import number_text
from millside.core.live import line_objections
from millside_compile.features.inputs import numbers
from millside_compile.scores import Scores, score
from millside_compile.training.dataset import Dataset
from millside_compile.training.evaluation import Evaluation
from millside_compile.training.fitting import Candidate
from millside_compile.training.line_update import as_yaml
from millside_compile.training.result import TrainingResult
from millside_compile.training.task import Task

COLUMNS: dict[str, tuple[str, Callable[[float], str]]] = {  # a score's key, its heading and its format
    "hit5": ("hit ±5", "{:.1f}%".format),
    "hit10": ("hit ±10", "{:.1f}%".format),
    "rmse": ("RMSE", number_text),
    "mae": ("MAE", number_text),
    "mape": ("MAPE", "{:.2f}%".format),
    "r2": ("R²", "{:.3f}".format),
    "coverage": ("cover", "{:.1f}%".format),
    "train_s": ("train s", "{:.1f}".format),
    "predict_us": ("µs/row", "{:.1f}".format),
}
BIAS_SHARE = 0.4  # of the RMSE
MANY_TURNED_AWAY = 5  # percent
SAME_AS_LABEL = 0.9999  # correlation
SPLIT_NAMES = {"time": "the latest by {}", "random": "drawn at random", "stratified": "drawn from ten layers"}


def label_text(dataset: Dataset) -> str:
    has_unit = dataset.target.endswith(("]", ")"))
    return f"{dataset.target} ({dataset.unit})" if dataset.unit and not has_unit else dataset.target


def headline(result: TrainingResult) -> str:
    dataset, split = result.dataset, result.evaluation.task.split
    which = SPLIT_NAMES[split.name].format(dataset.table.time or "their place in the file")
    origin = ", on SIMULATED history" if dataset.origin == "simulated" else ""
    return (
        f"{label_text(dataset)} from {len(result.whole.inputs)} inputs{origin}: "
        f"learned from {len(split.train)} rows, scored on {len(split.test)} others, {which}."
    )


def rows_used(result: TrainingResult) -> str:
    read, learned = result.dataset.rows_read, len(result.whole.split.train)
    said = f"Of the {read} rows that were read, {read - learned} are left out, and the notes say why."
    if learned == read:
        said = f"All {read} rows that were read are used."
    if result.command == "train":
        said += f" After the scoring, the delivered model was fitted again on all {learned}."
    return said


def with_and_without(evaluation: Evaluation) -> dict[str, Scores]:
    """The scores of each choice that a line has, under plain titles, on the rows of the verdict."""
    line, rows = evaluation.task.dataset.line, evaluation.compared
    without = line.law.words.nothing if line else "a constant"
    if evaluation.plant:
        without = "the plant's own setpoints"
    formula = "The formula" if evaluation.has_formula else "A linear formula"
    shown = {
        f"Without Millside: {without}": evaluation.plant or evaluation.nothing,
        "The formula in the line file": evaluation.formula_as_is,
        "The formula, refitted" if evaluation.formula_as_is else formula: evaluation.formula,
        f"With Millside's model ({evaluation.best.name})": evaluation.best,
    }
    if evaluation.as_run is not evaluation.best:
        shown["The same, corrected after each result"] = evaluation.as_run
    return {
        title: score(evaluation.measured[rows], each.predicted[rows])
        for title, each in shown.items()
        if each and not np.isnan(each.predicted[rows]).all()
    }


def score_table(result: TrainingResult) -> tuple[list[str], list[list[str]]]:
    """The header and the rows, the best first. Any other split has the time split's RMSE beside it."""
    header = ["model", *(heading for heading, _ in COLUMNS.values())]
    rows = [
        [candidate.name, *(_cell(candidate, key, form) for key, (_, form) in COLUMNS.items())]
        for candidate in result.evaluation.candidates
    ]
    if result.later is not result.evaluation:
        later = {candidate.name: candidate for candidate in result.later.candidates}
        header += ["validation RMSE", "RMSE by time"]
        for row, candidate in zip(rows, result.evaluation.candidates, strict=True):
            row += [_cell(candidate, "validation_rmse"), _cell(later[candidate.name], "rmse")]
    return header, rows


def _cell(candidate: Candidate, key: str, form: Callable[[float], str] = number_text) -> str:
    value = candidate.scores.get(key)
    return "-" if value is None else form(value)


def verdict(evaluation: Evaluation) -> str:
    """Who wins on later rows."""
    model = min(evaluation.best, evaluation.as_run, key=lambda candidate: candidate.rmse)
    formula, nothing = evaluation.formula, evaluation.nothing
    rival = "the formula" if evaluation.has_formula else "a linear formula"
    rivals = {"doing nothing": nothing, rival: formula, "the plant's own setpoints": evaluation.plant}
    rmses = {name: evaluation.rmse(each) for name, each in rivals.items() if each}
    own, rows = evaluation.rmse(model), "later rows"
    if not evaluation.compared.all():
        rows = f"the {evaluation.compared.sum()} later rows that both would answer,"
    if evaluation.beats(formula, model) and evaluation.beats(formula, nothing):
        winner = f"{rival.capitalize()} wins"
    elif evaluation.beats(nothing, model):
        winner = "Doing nothing wins"
    elif unbeaten := [name for name, each in rivals.items() if each and not evaluation.outdoes(model, each)]:
        winner = f"The model is not proven better than {' or '.join(unbeaten)}"
    else:
        winner = f"The model wins, {100 * (1 - own / rmses[rival]):.1f} % under {rival}"
    others = ", ".join(f"{number_text(value)} for {name}" for name, value in rmses.items())
    return f"{winner}: on {rows} the RMSE is {number_text(own)} for {model.name}, {others}."


def go_live(result: TrainingResult) -> str:
    if obstacles := result.obstacles:
        return f"The model may not go live: {'; '.join(obstacles)}. It still runs in shadow."
    if result.line and (reasons := line_objections(result.line, result.card)):
        return f"The model may go live once the line file is put right: {'; '.join(reasons)}."
    if result.dataset.origin == "simulated":
        return "The model may go live only on a simulated line, as its history is simulated."
    return "The model may go live. Run it in shadow first, until the line's report agrees."


def findings(result: TrainingResult) -> list[str]:
    later = result.later
    best, unit = later.best, f" {result.dataset.unit}".rstrip()
    said = list(_doubts(later.task))
    bias = best.scores["bias"] or 0.0
    if abs(bias) > BIAS_SHARE * best.rmse:
        said.append(
            f"Warning: the model has a bias. On later rows it was {number_text(abs(bias))}{unit} too "
            f"{'high' if bias > 0 else 'low'} on average, so the plant has changed and may change again."
        )
    missed = result.unanswered
    warning = "Warning: " if missed.share > MANY_TURNED_AWAY else ""
    causes = f" ({missed.causes})" if missed.causes else ""
    said.append(f"{warning}{missed.share:.1f} % of later rows would be turned away{causes}.")
    if best.interval is not None:
        width, coverage = number_text(best.interval), best.scores["coverage"]
        said.append(f"The 90 % interval is ±{width}{unit}, and held {coverage:.1f} % of later rows.")
    for about in _about_the_gaps, _about_the_correction, _about_the_quality, _about_the_formula:
        said += about(result)
    return said


def _about_the_gaps(result: TrainingResult) -> Iterator[str]:
    gaps = [
        f"{spec.name} between {spec.gap[0]:g} and {spec.gap[1]:g}" for spec in result.whole.inputs if spec.gap
    ]
    if gaps:
        yield (
            f"No row has {', or '.join(gaps)}, so such a coil is on probation. If one side is a dead "
            "sensor's or in another unit, mend the history, or shut it out with a `range`."
        )


def _about_the_correction(result: TrainingResult) -> Iterator[str]:
    if result.later.corrected is None or result.card.correction is None:
        return
    corrected, settings = result.later.corrected, result.card.correction
    yield (
        f"Corrected after each result (result lag {settings.result_lag}), the model's RMSE is "
        f"{number_text(corrected.rmse)}, and its interval held {corrected.scores['coverage']:.1f} %."
    )
    if settings.needed:
        yield "It wins only so. While there are no recent results, the formula answers in its place."


def _about_the_quality(result: TrainingResult) -> Iterator[str]:
    line, slope = result.dataset.line, result.slope
    if line is None or line.law.quality is None or result.later.plant is None:
        return
    stated = line.law.quality.slope
    yield "The label is the setpoint that would have hit the quality's target."
    if slope:
        yield (
            f"The quality's slope is {stated:g} in the line file. This history suggests {slope.value:.3g} "
            f"± {2 * slope.error:.2g}, which may be too small if the operators react to what no input shows."
        )
    if slope and slope.sure_of_sign and not 0.5 <= stated / slope.value <= 2:
        yield "Warning: the two slopes disagree. Check setpoint.quality.slope, as the correction rests on it."


def _about_the_formula(result: TrainingResult) -> Iterator[str]:
    later = result.later
    if later.formula_as_is:
        as_is = number_text(later.formula_as_is.rmse)
        yield f"With the figures that the line file has now, the formula's RMSE is {as_is}."
    if silent := np.count_nonzero(np.isnan(later.formula.predicted)):
        yield f"The formula gives no answer for {silent} later rows, and is scored on the others."
    for key, value in result.refitted.items():
        if key != "formula":
            yield f"The formula does not clearly beat doing nothing, so {key} is {value}."


def _doubts(task: Task) -> Iterator[str]:
    """Warnings about faults in the history that may have decided the verdict."""
    dataset, table, train = task.dataset, task.dataset.table, task.split.train
    for name, faulty in task.test_faults.items():
        values = numbers(table, name)
        if len(far := task.split.test[faulty]):
            yield (
                f"{name} is out of bounds in {len(far)} of the later rows, which count in the scores "
                f"({values[far[0]]:g} in data row {table.places[far[0]] + 1}). If those cells are faults, "
                "empty them and run again."
            )
        known = train[~np.isnan(values[train])]
        pair = np.array([values[known], dataset.measured[known]])
        can_tell = name != dataset.target and len(known) > len(train) / 2 and np.ptp(pair, axis=1).all()
        if can_tell and abs(np.corrcoef(pair)[0, 1]) > SAME_AS_LABEL:
            yield (
                f"{name} gives {dataset.target} away. If it is known only afterwards, these scores mean "
                "nothing: --ignore it."
            )


def terminal_text(result: TrainingResult) -> str:
    header, rows = score_table(result)
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    table = [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in [header, *rows]
    ]
    conclusions = [verdict(result.later), go_live(result), *findings(result), rows_used(result)]
    parts = [headline(result), "\n".join(table), "\n".join(conclusions)]
    if result.refitted:
        parts.append(f"Refitted, for the line file's setpoint section:\n{as_yaml(result.refitted).rstrip()}")
    return "\n\n".join(parts)
