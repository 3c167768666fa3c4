"""A bundle's answers for a table. It needs only the base install."""

import csv
import io
import math
from collections.abc import Container, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from millside.bundle.runtime import Bundle
from millside.core.authority import authority, correction_limit
from millside.core.correction import AMOUNT, HALF_WIDTH
from millside.core.fit import check_fit
from millside.core.line import Line
from millside.correction.corrector import Corrector
from millside.correction.series import correct_rows
from millside.errors import MillsideError
from millside.system.csvfile import safe_cell
from millside_compile.bundle.inputs import Note, find_inputs, read_rows
from millside_compile.features.card_line import history_line
from millside_compile.features.inputs import Floats, encode, numbers
from millside_compile.features.labels import right_labels
from millside_compile.features.served import in_time
from millside_compile.tables.table import Column, Table
from millside_compile.tables.times import timed

PIECE_ROWS = 32_768  # encoded at a time, so that the table is never in memory twice


def predict_table(
    bundle: Bundle,
    data: Sequence[Path],
    line: Line | None,
    all_columns: bool,
    note: Note,
    result_lag: int | None = None,
    target: str | None = None,
) -> dict[str, Column]:
    """The output's columns. With a `result_lag`, the answers are corrected from the column `target`."""
    if line:
        check_fit(line, bundle.card)
    own = history_line(bundle.card.history) if bundle.card.history else None
    given = read_rows(data, bundle.card.inputs, line or own)
    if not line and (result_lag is not None or not all(given.find(name) for name in bundle.inputs)):
        line = own
    if line and result_lag is not None:
        history = line.history.model_copy(update={"target": target or line.history.target})
        line = line.with_result_lag(result_lag).model_copy(update={"history": history})
    table, inputs = find_inputs(given, bundle.card.inputs, line, bundle.predict, note)
    prediction, missing = np.empty(table.rows), np.zeros(len(inputs), int)
    for start in range(0, table.rows, PIECE_ROWS):
        piece = slice(start, start + PIECE_ROWS)
        rows = encode(table.take(piece), inputs)
        prediction[piece] = bundle.predict(rows)
        missing += np.isnan(rows).sum(axis=0)
    for spec, count in zip(inputs, missing, strict=True):
        if count:
            kind = "no number" if spec.categories is None else "no category that the model knows"
            note(f"{spec.name}: {count:,} row(s) have {kind}, and are predicted with it missing")
    if bundle.card.form == "error":
        note("the prediction is the crown error: measured crown minus target crown")
    others = table.columns.keys() - {spec.name for spec in inputs}
    kept = {name: column for name, column in given.columns.items() if all_columns or name in others}
    added: dict[str, Floats] = {"prediction": prediction}
    if result_lag is not None:
        results = _read_results(bundle, table, line, target, note)
        added = _corrected_columns(bundle, encode(table, inputs), prediction, results, line, result_lag)
    return {_free_name(name, added, given): column for name, column in kept.items()} | added


def _corrected_columns(
    bundle: Bundle, rows: Floats, answers: Floats, rights: Floats, line: Line | None, lag: int
) -> dict[str, Floats]:
    """The answers as a line would have corrected them. `rights` are those of `_read_results`."""
    limit = correction_limit(bundle.card, line)
    if math.isinf(limit):  # a user's own model has no score, so the spread of its answers must do
        limit = float(np.ptp([vector.expected for vector in bundle.manifest.golden])) / 2
    corrector = Corrector(bundle.card, limit, lag)
    table = correct_rows(corrector, rows, answers, rights, authority(bundle.card, line))
    prediction, half_width = answers + table[:, AMOUNT], table[:, HALF_WIDTH]
    return {"low": prediction - half_width, "high": prediction + half_width, "prediction": prediction}


def _read_results(bundle: Bundle, table: Table, line: Line | None, target: str | None, note: Note) -> Floats:
    """Each row's right value, in the model's own terms."""
    if line:
        rights = right_labels(table, line, np.arange(table.rows))
        if bundle.card.form == "error" and line.law.aim_input:
            rights = rights - numbers(table, line.law.aim_input)
    elif name := target or bundle.card.target:
        rights = numbers(table, name)
    else:
        raise MillsideError("the bundle does not say what it predicts: name that column with --target")
    if np.isnan(rights).all():
        note("no row has a result, so nothing is corrected")
    table = in_time(table, line) if line else timed(table)
    if (np.diff(table.order) < 0).any():
        note(f"the rows are taken in the file's order, although {table.time} goes back here and there")
    return rights


def _free_name(name: str, added: Container[str], given: Table) -> str:
    if name in added:
        while name in given.columns:
            name = f"earlier_{name}"
    return name


def write_table(columns: dict[str, Column], out: BinaryIO) -> None:
    """CSV through Arrow, which is ten times as fast as Python and keeps every digit."""
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(map(safe_cell, columns))
    out.write(header.getvalue().encode())
    *others, prediction = columns.values()
    table = pa.table([*map(_cells, others), pa.array(prediction)], names=list(columns))
    pyarrow.csv.write_csv(table, out, pyarrow.csv.WriteOptions(include_header=False, batch_size=PIECE_ROWS))
    out.flush()


def _cells(column: Column) -> pa.Array:
    if column.dtype.kind == "O":
        return pa.array([safe_cell(text) or None for text in column.tolist()], pa.string())
    cells = pa.array(column, from_pandas=True)  # NaN and NaT become empty cells
    try:  # ids without an exponent, and times without needless milliseconds
        return cells.cast(pa.timestamp("s") if column.dtype.kind == "M" else pa.int64())
    except pa.ArrowInvalid:
        return cells
