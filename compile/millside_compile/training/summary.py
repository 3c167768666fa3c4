"""A result in words and as a table, for the terminal and the page alike."""

from millside.wording import number_text
from millside_compile.training.contest import Contest
from millside_compile.training.fitting import Entry
from millside_compile.training.line_update import as_yaml
from millside_compile.training.result import Result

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
SPLIT_NAMES = {"time": "the latest", "random": "drawn at random", "stratified": "drawn from ten layers"}


def headline(result: Result) -> str:
    problem, task = result.problem, result.contest.task
    return (
        f"{problem.target}{problem.unit and f' ({problem.unit})'} from {len(task.inputs)} inputs"
        f"{', on SIMULATED history' * (problem.origin == 'simulated')}: "
        f"learned from {len(task.split.train)} rows, scored on {len(task.split.test)} others, "
        f"{SPLIT_NAMES[task.split.name]}."
    )


def score_table(result: Result) -> tuple[list[str], list[list[str]]]:
    """The header and the rows, the best first. Any other split has the time split's RMSE beside it."""
    header = ["model", *(heading for heading, _ in COLUMNS.values())]
    rows = [
        [entry.name, *(_cell(entry, key, form) for key, (_, form) in COLUMNS.items())]
        for entry in result.contest.entries
    ]
    if result.later is not result.contest:
        later = {entry.name: entry for entry in result.later.entries}
        header += ["validation RMSE", "RMSE by time"]
        for row, entry in zip(rows, result.contest.entries, strict=True):
            row += [_cell(entry, "validation_rmse", None), _cell(later[entry.name], "rmse", None)]
    return header, rows


def _cell(entry: Entry, key: str, form: str | None) -> str:
    value = entry.scores.get(key)
    return "-" if value is None else form.format(value) if form else number_text(value)


def verdict(contest: Contest) -> str:
    """Who wins on later rows."""
    model, formula, nothing = contest.best, contest.refit.entry, contest.nothing
    rival = "the formula" if contest.has_formula else "a linear formula"
    model_text, formula_text, nothing_text = (number_text(each.rmse) for each in (model, formula, nothing))
    figures = f"on later rows the RMSE is {model_text} for {model.name}, {formula_text} for {rival}"
    figures += f" and {nothing_text} for doing nothing"
    if not contest.beats_nothing(model) and not contest.beats_nothing(formula):
        winner = "Doing nothing wins" + ", as any lead over it could be luck" * (
            contest.entries[0] is not nothing
        )
    elif not contest.beats_formula(model) or not contest.beats_nothing(model):
        winner = f"{rival.capitalize()} wins" + ", as the model's lead could be luck" * (
            model.rmse < formula.rmse
        )
    else:
        winner = f"The model wins, {100 * (1 - model.rmse / formula.rmse):.1f} % under {rival}"
    return f"{winner}: {figures}." + " A bundle of this model will not go live on it." * contest.lost(model)


def findings(result: Result) -> list[str]:
    later, said = result.later, []
    if later.best.interval is not None:
        width = f"{number_text(later.best.interval)} {result.problem.unit}".rstrip()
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
        said += map(_tuning, result.contest.models)
    return said


def _tuning(entry: Entry) -> str:
    said = f"Tuning {entry.name}: {len(entry.trials)} trials finished"
    if not entry.trials:
        return f"{said}, so a preset is used."
    best, used = min(entry.trials), entry.scores["validation_rmse"] or 0
    said += f", the best with a validation RMSE of {number_text(best)}."
    return said + " A preset did better, and is used." * (used < best * (1 - 1e-6))


def as_text(result: Result) -> str:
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
