"""The output folder of `train` and `compare`."""

import json
import tempfile
from pathlib import Path

import numpy as np

from millside.errors import MillsideError
from millside.system.csvfile import write_csv
from millside_compile.features.inputs import as_text, spread
from millside_compile.training.fitting import MODELS
from millside_compile.training.line_update import as_yaml
from millside_compile.training.page import training_page
from millside_compile.training.result import FORMAT, TrainingResult

STUDY = "study.log"
SAMPLE_ROWS = 2000
# In the order in which they appear: metrics.json marks the folder as ours, and card.json as complete.
FILES = (
    "metrics.json",
    "report.html",
    "held_out.csv",
    "formula.yaml",
    "sample.npy",
    "sample_predictions.npy",
    *(model.file for model in MODELS.values() if model.file),
    "card.json",
)


def check(out: Path, command: str) -> None:
    """An earlier result of the same command may be replaced, and nothing else."""
    if out.exists() and not out.is_dir():
        raise MillsideError(f"{out} is not a folder; choose another --out")
    if not (present := [name for name in FILES if (out / name).exists()]):
        return
    try:
        earlier = json.loads((out / "metrics.json").read_bytes())
        version, author = int(earlier["format"]), earlier["command"]
    except (OSError, ValueError, LookupError, TypeError):
        raise MillsideError(
            f"{out} holds a {present[0]} that is not Millside's; choose another --out"
        ) from None
    if version > FORMAT:
        raise MillsideError(f"{out} was written by a later Millside (format {version}); choose another --out")
    if author != command and author == "train":
        raise MillsideError(f"{out} holds a trained model; choose another --out")
    models = {model.file for model in MODELS.values()}.intersection(present)
    if len(models) > (1 if author == "train" else 0):
        raise MillsideError(f"{out} holds a model file that `{author}` did not write; choose another --out")


def write(out: Path, result: TrainingResult) -> None:
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=out) as name:
        draft = Path(name)
        _write_scores(draft, result)
        if result.command == "train":
            _write_model(draft, result)
        (out / "card.json").unlink(missing_ok=True)
        for file in FILES:
            if (draft / file).exists():
                (draft / file).replace(out / file)
            else:
                (out / file).unlink(missing_ok=True)


def _write_scores(draft: Path, result: TrainingResult) -> None:
    (draft / "metrics.json").write_text(json.dumps(result.metrics(), indent=2, ensure_ascii=False), "utf-8")
    dataset, evaluation = result.dataset, result.evaluation
    test = evaluation.task.split.test
    columns = {"row": dataset.table.places[test].tolist()}
    if name := dataset.table.find("coil_id") or dataset.group:
        columns["id"] = as_text(dataset.table.columns[name][test]).tolist()
    columns["measured"] = evaluation.measured.tolist()
    for candidate in [*evaluation.models, evaluation.formula, evaluation.nothing, result.scored]:
        columns[candidate.name] = candidate.predicted.tolist()
    write_csv(draft / "held_out.csv", list(columns), zip(*columns.values(), strict=True))
    if result.refitted:
        (draft / "formula.yaml").write_text(as_yaml(result.refitted), "utf-8")
    if result.whole.options.page:
        (draft / "report.html").write_text(training_page(result), "utf-8")


def _write_model(draft: Path, result: TrainingResult) -> None:
    task, file = result.whole, MODELS[result.card.model].file
    assert file and result.model.save
    result.model.save(draft / file)
    # Rows that were learned from: the parity gate is not to trip on rows that the agent would turn away.
    rows = task.split.train
    sample = task.x[rows[spread(len(rows), SAMPLE_ROWS)]]
    np.save(draft / "sample.npy", sample)
    np.save(draft / "sample_predictions.npy", result.predict(sample))
    card = {"format": FORMAT, "card": result.card.model_dump(), "label_sd": float(task.y[rows].std())}
    (draft / "card.json").write_text(json.dumps(card, indent=2, ensure_ascii=False), "utf-8")
