"""The plant's linear formula, refitted by least squares."""

import time
from dataclasses import dataclass

import numpy as np

from millside.config.formula import Classes, Formula
from millside.core.model_card import CardInput
from millside_compile.features.inputs import Floats, distinct, encode, known_mean, numbers
from millside_compile.scores import score
from millside_compile.training.columns import require_all
from millside_compile.training.fitting import Candidate
from millside_compile.training.task import Task

CLASS_ROWS = 5  # with fewer, a class's intercept is mostly noise, and no recommendation is the better answer
DIGITS = 6


@dataclass
class Refit:
    formula: Formula
    entry: Candidate
    notes: list[str]


def line_formula(task: Task) -> Formula | None:
    """The terms that the line falls back on: its file's, else its law's usual ones."""
    line = task.dataset.line
    if line is None:
        return None
    if line.setpoint.formula:
        return line.setpoint.formula
    rules = line.history_rules
    if rules.usual_terms is None:
        return None
    texts = [spec.name for spec in task.inputs if spec.categories]
    by_class = rules.usual_classes and len(texts) == 1
    classes = Classes(input=texts[0], intercepts={}) if by_class else None
    return Formula(terms=dict.fromkeys(rules.usual_terms, 0.0), classes=classes)


def in_all_inputs(task: Task) -> Formula:
    """Where there is no formula, the model is measured against one with every number and the richest text."""
    texts = [spec for spec in task.inputs if spec.categories]
    richest = max(texts, key=lambda spec: len(spec.categories or ()), default=None)
    return Formula(
        terms={spec.name: 0 for spec in task.inputs if not spec.categories},
        classes=Classes(input=richest.name, intercepts={}) if richest else None,
    )


def refit(task: Task, old: Formula) -> Refit:
    """On uncleaned rows: the fallback must answer for the very coils that cleaning removes."""
    started, dataset, train, test = time.perf_counter(), task.dataset, task.uncleaned, task.split.test
    require_all(dataset.table, [*old.terms, *([old.classes.input] if old.classes else [])])
    terms = np.array([numbers(dataset.table, name) for name in old.terms]).reshape(-1, len(task.y)).T
    terms = np.where(np.isnan(terms), [known_mean(column) for column in terms[train].T], terms)
    names, codes = _classes(task, old)
    y = dataset.measured - dataset.aim
    weights, levels = _least_squares(terms[train], codes[train], y[train], old)
    trained = time.perf_counter()
    predicted = terms[test] @ weights + levels[codes[test]] + dataset.aim[test]
    times = {
        "train_s": trained - started,
        "predict_us": 1e6 * (time.perf_counter() - trained) / len(predicted),
    }
    entry = Candidate("formula", predicted, score(dataset.measured[test], predicted) | times)
    fitted = dict(zip(old.terms, map(_rounded, weights), strict=True))
    if old.classes is None:
        return Refit(Formula(intercept=_rounded(levels[-1]), terms=fitted), entry, [])
    intercepts = {name: _rounded(level) for name, level in zip(names, levels, strict=False)}
    classes = Classes(input=old.classes.input, intercepts=intercepts)
    return Refit(Formula(terms=fitted, classes=classes), entry, _class_notes(old.classes, classes))


def _classes(task: Task, old: Formula) -> tuple[tuple[str, ...], np.typing.NDArray[np.intp]]:
    """The classes that get an intercept, and each row's. All other rows share the code after the last."""
    if old.classes is None:
        return (), np.zeros(len(task.y), dtype=np.intp)
    names, codes = distinct(task.dataset.table.require(old.classes.input)[task.uncleaned])
    listed = tuple(
        sorted(n for n, count in zip(names, np.bincount(codes), strict=True) if n and count >= CLASS_ROWS)
    )
    known = encode(task.dataset.table, [CardInput(name=old.classes.input, categories=listed)])[:, 0]
    return listed, np.nan_to_num(known, nan=len(listed)).astype(np.intp)


def _least_squares(
    terms: Floats, codes: np.typing.NDArray[np.intp], y: Floats, old: Formula
) -> tuple[Floats, Floats]:
    """The terms' weights, and an intercept for each class followed by one for all rows together.

    What is solved for is the change from the old weights, so a term that never varied keeps its own.
    """
    weights, counts = np.array(list(old.terms.values())), np.bincount(codes)

    def class_means(values: Floats) -> Floats:
        return np.bincount(codes, values) / np.maximum(counts, 1)

    within = np.array([column - class_means(column)[codes] for column in [*terms.T, y - terms @ weights]]).T
    spread = within[:, :-1].std(axis=0)
    varies = spread > 1e-9 * np.abs(terms).max(axis=0)
    scaled = within[:, :-1][:, varies] / spread[varies]
    weights[varies] += np.linalg.lstsq(scaled, within[:, -1], rcond=1e-4)[0] / spread[varies]
    left = y - terms @ weights
    return weights, np.append(class_means(left), left.mean())


def _class_notes(old: Classes, new: Classes) -> list[str]:
    before, after = (CardInput(name="", categories=tuple(each.intercepts)) for each in (old, new))
    changes = {
        "The refitted formula adds classes that the line file does not list": [
            name for name in new.intercepts if old.intercepts and before.code(name) is None
        ],
        f"The refitted formula drops classes with under {CLASS_ROWS} training rows": [
            name for name in old.intercepts if after.code(name) is None
        ],
    }
    return [f"{text}: {', '.join(names)}." for text, names in changes.items() if names]


def _rounded(value: float) -> float:
    return float(f"{value:.{DIGITS}g}")
