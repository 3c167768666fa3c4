"""`train` and `compare`, as functions.

`dataset` picks the rows and columns, `task` splits and cleans them, `evaluation` fits and scores the models
beside the formula, `result` fits the best again on all rows, and `folder` writes it.
"""

from dataclasses import replace
from pathlib import Path

from millside.core.line import Line
from millside.errors import MillsideError
from millside_compile.training import folder
from millside_compile.training.dataset import Data, load_dataset
from millside_compile.training.evaluation import evaluate, with_correction
from millside_compile.training.fitting import MODELS, presets
from millside_compile.training.options import COMPILABLE, Options
from millside_compile.training.result import TrainingResult
from millside_compile.training.slope import with_steeper_slope
from millside_compile.training.task import prepare

DEFAULTS = Options()


def train(
    data: Data, out: Path | None, *, line: Line | None = None, options: Options = DEFAULTS
) -> TrainingResult:
    """Fits one model. With no `out`, nothing is written."""
    if options.model not in COMPILABLE:
        raise MillsideError(f"{options.model} does not compile; choose from {', '.join(COMPILABLE)}")
    return _run("train", [options.model], data, out, line, options)


def compare(data: Data, out: Path | None, *, line: Line | None = None, options: Options) -> TrainingResult:
    return _run("compare", list(dict.fromkeys(options.models or MODELS)), data, out, line, options)


def _run(
    command: str, names: list[str], data: Data, out: Path | None, line: Line | None, options: Options
) -> TrainingResult:
    # What can be refused is refused before the long part.
    if out:
        folder.check(out, command)
        options = replace(options, study=options.study or str(out / folder.STUDY))
    for name in names:
        presets(name, options)
    if options.budget_s and options.split != "time":  # each split is tuned on its own training rows
        options = replace(options, budget_s=options.budget_s / 2)
    dataset = load_dataset(data, line, options)
    if out:
        out.mkdir(parents=True, exist_ok=True)
    later = evaluate(prepare(dataset, "time", options), names)
    if relabelled := with_steeper_slope(later):
        dataset = relabelled
        later = evaluate(prepare(dataset, "time", options), names)
    if command == "train":
        later.corrected = with_correction(later.task, later.best)
    names = [model.name for model in later.models]
    asked = later if options.split == "time" else evaluate(prepare(dataset, options.split, options), names)
    result = TrainingResult(command, asked, later, prepare(dataset, "all", options), line)
    if out:
        folder.write(out, result)
    return result
