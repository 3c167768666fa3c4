"""Matches a model's inputs with a table's columns and a line file's tags."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from millside.bundle.engines import Floats
from millside.core.line import Line
from millside.core.model_card import CardInput
from millside.errors import MillsideError
from millside.laws import LAWS
from millside.text import category_text
from millside_compile.features.derive import add_derived
from millside_compile.features.inputs import spread
from millside_compile.features.served import as_served
from millside_compile.tables import Table, read_table

Note = Callable[[str], None]
Predict = Callable[[Floats], Any]
NAMELESS = re.compile(r"(Column_|f)\d+")  # what LightGBM and XGBoost call the columns of a bare array
PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d*[1-9])?")
TRIAL_ROWS = 64


def read_rows(paths: Sequence[Path], inputs: Sequence[CardInput], line: Line | None) -> Table:
    # Grade 007 must not become the number 7, but class 3.0 must become class 3.
    text = [spec.name for spec in inputs if not all(map(PLAIN_NUMBER.fullmatch, spec.categories or ()))]
    headers = [tag.column or name for name, tag in (line.inputs.items() if line else ()) if name in text]
    headers += [f"Column_{at}" for at, spec in enumerate(inputs) if spec.name in text]
    table = read_table(paths, text=text + headers)
    if not table.headerless:
        return table
    names = [spec.name for spec in inputs]
    # pandas numbers its columns, and a header of numbers is taken for data.
    first = [category_text(column.item(0)) for column in table.columns.values() if column.dtype.kind == "f"]
    if set(names) <= set(first) and len(set(first)) == len(table.columns):
        table.notes.append("its first row names the model's inputs, so it is taken as the header after all")
        table, names = table.take(slice(1, None)), first
    elif list(table.columns) == [f"Column_{at}" for at in range(len(names))]:
        table.notes.append(f"its columns are taken as the model's inputs, in order: {some(names)}")
    else:
        raise MillsideError(
            f"{paths[0]} has no header and {len(table.columns)} columns with values, and the model has "
            f"{len(names)} inputs: add a header that names them ({some(names)})"
        )
    return replace(table, columns=dict(zip(names, table.columns.values(), strict=True)))


def find_inputs(
    table: Table, inputs: Sequence[CardInput], line: Line | None, predict: Predict, note: Note
) -> tuple[Table, list[CardInput]]:
    """The table with a line's derived inputs added, and the inputs under the names of their columns."""
    if line:
        table = add_derived(as_served(table, line), line)
    for remark in table.notes:
        note(remark)
    names = [spec.name for spec in inputs]
    missing = [name for name in names if table.find(name) is None]
    if missing == names and all(map(NAMELESS.fullmatch, names)):
        names = _in_order(table, len(names), line, predict)
        note(f"the model's inputs have no names, so these columns are taken in order: {some(names)}")
    elif not line and any(law.derivable.intersection(missing) for law in LAWS):
        raise MillsideError(f"the table has no {some(missing)}: give --config LINE.yaml to have them derived")
    elif len(missing) > 1:
        raise MillsideError(f"the table has no column for {some(missing)}, only {some(list(table.columns))}")
    elif missing:
        table.require(missing[0])  # fails, with close matches
    return table, renamed(inputs, [table.find(name) or name for name in names])


def _in_order(table: Table, count: int, line: Line | None, predict: Predict) -> list[str]:
    """A model without names takes the table's numbers in order, but only if that leaves no choice."""
    columns = [name for name, column in table.columns.items() if column.dtype.kind == "f"]
    if line:
        columns = [name for name in columns if name in line.inputs and line.inputs[name].model]
    if len(columns) == count + 1 and len(labels := _labels(table, columns, predict)) == 1:
        columns.remove(labels[0])
    if len(columns) != count:
        raise MillsideError(
            f"the model has {count} inputs without names, and the table has {len(columns)} columns that "
            f"could be them ({some(columns)}): name them in order with `millside compile --inputs A,B,...`"
        )
    return columns


def _labels(table: Table, columns: list[str], predict: Predict) -> list[str]:
    """The columns of whose variance the model explains more than half, when it is given the others."""
    rows = np.column_stack([table.columns[name][spread(table.rows, TRIAL_ROWS)] for name in columns])
    labels = []
    for at, name in enumerate(columns):
        errors = np.ravel(predict(np.delete(rows, at, axis=1))) - rows[:, at]
        known = np.isfinite(errors)
        if known.sum() >= 10 and np.mean(errors[known] ** 2) < np.var(rows[known, at]) / 2:
            labels.append(name)
    return labels


def renamed(inputs: Sequence[CardInput], names: Sequence[str]) -> list[CardInput]:
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise MillsideError(f"more than one of the model's inputs would be {some(twice)}")
    return [spec.model_copy(update={"name": name}) for spec, name in zip(inputs, names, strict=True)]


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:12]) + (f" and {len(names) - 12} more" if len(names) > 12 else "")
