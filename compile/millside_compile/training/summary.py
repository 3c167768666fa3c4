"""A result in words and as a table, for the terminal and the page alike."""

import numpy as np

from millside.core.formatting import number_text
from millside_compile.features.inputs import absurd
from millside_compile.training.evaluation import Evaluation
from millside_compile.training.fitting import Candidate
from millside_compile.training.line_update import as_yaml
from millside_compile.training.result import TrainingResult
from millside_compile.training.task import Task

# A score's key, its heading, and its format (None for four significant digits).
COLUMNS: dict[str, tuple[str, str | None]] = {
    "hit5": ("hit ±5", "{:.1f}%"),
    "hit10": ("hit ±10", "{:.1f}%"),
    "rmse": ("RMSE", None),
    "mae": ("MAE", None),
    "mape": ("MAPE", "{:.2f}%"),
    "r2": ("R²", "{:.3f}"),
    "coverage": ("cover", "{:.1f}%"),
    "train_s": ("train s", "{:.1f}"),
    "predict_us": ("µs/row", "{:.1f}"),
}
SAME_AS_LABEL = 0.9999  # correlation
SPLIT_NAMES = {"time": "the latest", "random": "drawn at random", "stratified": "drawn from ten layers"}


def headline(result: TrainingResult) -> str:
    dataset, task = result.dataset, result.evaluation.task
    return (
        f"{dataset.target}{dataset.unit and f' ({dataset.unit})'} from {len(task.inputs)} inputs"
        f"{', on SIMULATED history' * (dataset.origin == 'simulated')}: "
        f"learned from {len(task.split.train)} rows, scored on {len(task.split.test)} others, "
        f"{SPLIT_NAMES[task.split.name]}."
    )


def score_table(result: TrainingResult) -> tuple[list[str], list[list[str]]]:
    """The header and the rows, the best first. Any other split has the time split's RMSE beside it."""
    header = ["model", *(heading for heading, _ in COLUMNS.values())]
    rows = [
        [entry.name, *(_cell(entry, key, form) for key, (_, form) in COLUMNS.items())]
        for entry in result.evaluation.entries
    ]
    if result.later is not result.evaluation:
        later = {entry.name: entry for entry in result.later.entries}
        header += ["validation RMSE", "RMSE by time"]
        for row, entry in zip(rows, result.evaluation.entries, strict=True):
            row += [_cell(entry, "validation_rmse", None), _cell(later[entry.name], "rmse", None)]
    return header, rows


def _cell(entry: Candidate, key: str, form: str | None) -> str:
    value = entry.scores.get(key)
    return "-" if value is None else form.format(value) if form else number_text(value)


def verdict(evaluation: Evaluation) -> str:
    """Who wins on later rows."""
    model, formula, nothing = evaluation.best, evaluation.refit.entry, evaluation.nothing
    rival = "the formula" if evaluation.has_formula else "a linear formula"
    model_text, formula_text, nothing_text = (number_text(each.rmse) for each in (model, formula, nothing))
    figures = f"on later rows the RMSE is {model_text} for {model.name}, {formula_text} for {rival}"
    figures += f" and {nothing_text} for doing nothing"
    if not evaluation.beats_nothing(model) and not evaluation.beats_nothing(formula):
        winner = "Doing nothing wins" + ", as any lead over it could be luck" * (
            evaluation.entries[0] is not nothing
        )
    elif not evaluation.beats_formula(model) or not evaluation.beats_nothing(model):
        winner = f"{rival.capitalize()} wins" + ", as the model's lead could be luck" * (
            model.rmse < formula.rmse
        )
    else:
        winner = f"The model wins, {100 * (1 - model.rmse / formula.rmse):.1f} % under {rival}"
    return f"{winner}: {figures}." + " A bundle of this model will not go live on it." * evaluation.lost(
        model
    )


def findings(result: TrainingResult) -> list[str]:
    later, said = result.later, _doubts(result.later.task)
    if later.best.interval is not None:
        width = f"{number_text(later.best.interval)} {result.dataset.unit}".rstrip()
        said.append(
            f"The 90 % interval is ±{width}, and held {later.best.scores['coverage']:.1f} % of later rows."
        )
    share, causes = later.outside_range()
    listed = ", ".join(f"{name} {count}" for name, count in list(causes.items())[:5])
    said.append(
        f"The training-range check would turn away {share:.1f} % of later rows{listed and f' ({listed})'}."
    )
    if "formula_aim" in result.refitted:
        said.append("The formula does not clearly beat doing nothing, so it must not trim: formula_aim is 0.")
    if result.options.trials or result.options.budget_s:
        said += map(_tuning, result.evaluation.models)
    return said


def _doubts(task: Task) -> list[str]:
    """What in the history, and not in any model, may have decided the verdict."""
    dataset, train, test, said = task.dataset, task.split.train, task.split.test, []
    numeric = {spec.name: task.x[:, at] for at, spec in enumerate(task.inputs) if not spec.categories}
    for name, values in (numeric | {dataset.target: dataset.measured}).items():
        odd = absurd(values) | (dataset.outside_limits if name == dataset.target else False)
        if len(far := test[odd[test]]):
            said.append(
                f"{name} is out of bounds in {len(far)} of the later rows, which count in the scores "
                f"({values[far[0]]:g} in data row {dataset.places[far[0]] + 1}). If those cells are faults, "
                "empty them and run again."
            )
    for name, values in numeric.items():
        known = train[~np.isnan(values[train])]
        pair = np.array([values[known], dataset.measured[known]])
        if (
            len(known) > len(train) / 2
            and np.ptp(pair, axis=1).all()
            and abs(np.corrcoef(pair)[0, 1]) > SAME_AS_LABEL
        ):
            said.append(
                f"{name} gives {dataset.target} away. If it is known only afterwards, these scores mean "
                "nothing: --ignore it."
            )
    return said


def _tuning(entry: Candidate) -> str:
    said = f"Tuning {entry.name}: {len(entry.trials)} trials finished"
    if not entry.trials:
        return f"{said}, so a preset is used."
    best, used = min(entry.trials), entry.scores["validation_rmse"] or 0
    said += f", the best with a validation RMSE of {number_text(best)}."
    return said + " A preset did better, and is used." * (used < best * (1 - 1e-6))


def as_text(result: TrainingResult) -> str:
    header, rows = score_table(result)
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    table = [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in [header, *rows]
    ]
    parts = [headline(result), "\n".join(table), "\n".join([verdict(result.later), *findings(result)])]
    if result.refitted:
        parts.append(f"Refitted, for the line file's setpoint section:\n{as_yaml(result.refitted).rstrip()}")
    return "\n\n".join(parts)
