"""The line's formula on a history: its answers, and its terms and constants fitted by least squares."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from millside.config.formula import Classes, Formula
from millside.core.faults import Fault, Finding, Refusal
from millside.core.formula import Calculation
from millside.core.inputs import Inputs
from millside.core.line import Line
from millside.errors import MillsideError
from millside.text import name_key
from millside_compile.features.inputs import Floats, Indexes, distinct, good_cells, numbers
from millside_compile.tables import Table
from millside_compile.training.columns import require_all
from millside_compile.training.task import Task

CLASS_ROWS = 5  # with fewer, a class's constant is mostly noise
DIGITS = 6
Constants = dict[str, float]  # by class


@dataclass
class Refit:
    formula: Formula
    answers: Floats  # for every row of the dataset
    old_answers: Floats  # with the figures that it had before
    notes: list[str]


def refit(task: Task) -> Refit | None:
    """None where there is no formula to fall back on."""
    line, notes = task.dataset.line, list[str]()
    if line is None or (old := line.law.formula or _usual_formula(task, line)) is None:
        return None
    rows = _formula_rows(task, line, old)
    new = _fitted(task, rows, notes) if old.is_fitted else old
    return Refit(new, rows.answers(new), rows.answers(old), notes)


@dataclass
class FormulaRows:
    """What a formula takes from each row of a dataset. NaN is where the agent would get no answer from it."""

    formula: Formula
    fixed: Floats  # the part that is never fitted
    terms: Floats  # a column for each term
    classes: list[str]  # the names that occur
    codes: Indexes  # each row's position in `classes`

    def answers(self, formula: Formula) -> Floats:
        """Of the same formula, with any figures."""
        answers = self.fixed + self.terms @ list(formula.terms.values()) + formula.intercept
        if formula.classes:
            listed = {name_key(name): value for name, value in formula.classes.intercepts.items()}
            answers += np.array([listed.get(name_key(name), np.nan) for name in self.classes])[self.codes]
        return answers


def _usual_formula(task: Task, line: Line) -> Formula | None:
    rules = line.history_rules
    if rules.usual_terms is None:
        return None
    texts = [spec.name for spec in task.inputs if spec.categories]
    by_class = rules.usual_classes and len(texts) == 1
    classes = Classes(input=texts[0], intercepts={}) if by_class else None
    return Formula(terms=dict.fromkeys(rules.usual_terms, 0.0), classes=classes)


def _formula_rows(task: Task, line: Line, formula: Formula) -> FormulaRows:
    """Whatever is more than a plain column is worked out by the agent's own code, row by row."""
    table, inputs = task.dataset.table, [*line.inputs, *line.derived_inputs]
    needed = [name for name in formula.names(inputs) if name not in formula.tables]
    require_all(table, needed)
    needed_cells = Table({name: table.require(name) for name in needed})

    def each_row(step: Callable[[Calculation], object], no_answer: object) -> Iterator[object]:
        for values in good_cells(needed_cells, needed, np.arange(table.rows)):
            absent = {name: Finding.of(Fault.INPUT_BAD) for name in needed if name not in values}
            try:
                yield step(Calculation(formula, Inputs(values, absent)))
            except Refusal:
                yield no_answer

    fixed = task.dataset.aim
    if formula.expression:
        fixed = fixed + np.fromiter(each_row(Calculation.own_part, np.nan), float)
    terms = np.empty((table.rows, len(formula.terms)))
    for at, key in enumerate(formula.terms):
        if key in needed:
            terms[:, at] = numbers(table, key)
        else:
            terms[:, at] = np.fromiter(each_row(partial(Calculation.term, key=key), np.nan), float)
    classes = np.full(table.rows, "all", dtype=object)
    if formula.classes and formula.classes.input in needed:
        classes = table.require(formula.classes.input)
    elif formula.classes:
        classes[:] = list(each_row(partial(Calculation.text, name=formula.classes.input), ""))
    return FormulaRows(formula, fixed, terms, *distinct(classes))


def _fitted(task: Task, rows: FormulaRows, notes: list[str]) -> Formula:
    """It uses uncleaned rows: the fallback must answer the coils that cleaning removes."""
    old, left = rows.formula, task.dataset.measured - rows.fixed
    complete = ~np.isnan(left) & ~np.isnan(rows.terms).any(axis=1)
    used = task.uncleaned[complete[task.uncleaned]]
    if len(used) < CLASS_ROWS:
        raise MillsideError(f"only {len(used)} rows have every input of the formula, so it cannot be fitted")
    weights = _weights(rows.terms[used], rows.codes[used], left[used], old)
    left = (left - rows.terms @ weights)[used]
    terms = dict(zip(old.terms, map(_rounded, weights), strict=True))
    new = old.model_copy(update={"terms": terms, "origin": task.dataset.origin})
    if old.classes is None:
        return new.model_copy(update={"intercept": _rounded(left.mean())})
    counts = np.bincount(rows.codes[used], minlength=len(rows.classes))
    levels = _class_means(left, rows.codes[used]) - old.intercept
    fitted = {name: levels[at] for at, name in enumerate(rows.classes) if name and counts[at] >= CLASS_ROWS}
    intercepts = _every_class(old.classes.intercepts, fitted, _shift(task, rows, used, weights), notes)
    return new.model_copy(update={"classes": Classes(input=old.classes.input, intercepts=intercepts)})


def _weights(terms: Floats, codes: Indexes, y: Floats, old: Formula) -> Floats:
    """What is solved for is the change from the old weights, so a term that never varied keeps its own."""
    weights = np.array(list(old.terms.values()), dtype=float)
    columns = [*terms.T, y - terms @ weights]
    within = np.array([column - _class_means(column, codes)[codes] for column in columns]).T
    spread = within[:, :-1].std(axis=0)
    varies = spread > 1e-9 * np.abs(terms).max(axis=0)
    scaled = within[:, :-1][:, varies] / spread[varies]
    weights[varies] += np.linalg.lstsq(scaled, within[:, -1], rcond=1e-4)[0] / spread[varies]
    return weights


def _class_means(values: Floats, codes: Indexes) -> Floats:
    return np.bincount(codes, values) / np.maximum(np.bincount(codes), 1)


def _shift(task: Task, rows: FormulaRows, used: Indexes, weights: Floats) -> float:
    """How far the constant of a class with too few rows must move, to keep its distance from the others."""
    old, dataset = rows.formula, task.dataset
    by_new_weights = rows.terms[used] @ (list(old.terms.values()) - weights)
    old_errors = (dataset.measured - rows.answers(old))[used]
    listed = ~np.isnan(old_errors)
    if dataset.line is None or not listed.any():
        return float(by_new_weights.mean())
    low, high = dataset.line.law.limits
    if abs(old_errors[listed].mean()) > (high - low) / 2:  # the old figures were placeholders: invent nothing
        return 0.0
    return float((by_new_weights + old_errors)[listed].mean())


def _every_class(old: Constants, fitted: Constants, shift: float, notes: list[str]) -> Constants:
    """The line file's classes, as it spells them, and then the new ones."""
    found = {name_key(name): value for name, value in fitted.items()}
    intercepts = {name: found.get(name_key(name), value + shift) for name, value in old.items()}
    added = sorted(name for name in fitted if name_key(name) not in map(name_key, old))
    intercepts |= {name: fitted[name] for name in added}
    if old and added:
        notes.append(f"The refitted formula adds classes that the line file lacks: {', '.join(added)}.")
    if rare := [name for name in old if name_key(name) not in found]:
        notes.append(
            f"The refitted formula keeps these classes, which have under {CLASS_ROWS} rows, and moves their "
            f"constants by {shift:+.4g} with the others: {', '.join(rare)}."
        )
    return {name: _rounded(value) for name, value in intercepts.items()}


def _rounded(value: float) -> float:
    return float(f"{value:.{DIGITS}g}")
