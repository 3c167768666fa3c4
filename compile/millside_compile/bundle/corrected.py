"""`predict --result-lag`: a table's answers, corrected as a line would have corrected them."""

import math

import numpy as np

from millside.bundle.runtime import Bundle
from millside.core.authority import authority, correction_limit
from millside.core.correction import AMOUNT, HALF_WIDTH
from millside.core.line import Line
from millside.correction.corrector import Corrector
from millside.correction.series import correct_rows
from millside.errors import MillsideError
from millside_compile.bundle.inputs import Note
from millside_compile.features.inputs import Floats, numbers
from millside_compile.features.labels import right_labels
from millside_compile.tables import Table
from millside_compile.tables.times import time_column


def corrected_columns(
    bundle: Bundle, rows: Floats, answers: Floats, rights: Floats, line: Line | None, lag: int
) -> dict[str, Floats]:
    """`rights` are those of `read_results`."""
    limit = correction_limit(bundle.card, line)
    if math.isinf(limit):  # a user's own model has no score, so the spread of its answers must do
        limit = float(np.ptp([vector.expected for vector in bundle.manifest.golden])) / 2
    table = correct_rows(
        Corrector(bundle.card, limit, lag), rows, answers, rights, authority(bundle.card, line)
    )
    prediction, half_width = answers + table[:, AMOUNT], table[:, HALF_WIDTH]
    return {"low": prediction - half_width, "high": prediction + half_width, "prediction": prediction}


def read_results(bundle: Bundle, table: Table, line: Line | None, target: str | None, note: Note) -> Floats:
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
    time = time_column(table, line.history.time if line else None)
    if time and (table.columns[time][1:] < table.columns[time][:-1]).any():
        note(f"the rows are taken in the file's order, although {time} goes back here and there")
    return rights
