"""A history table as a learning problem: its usable rows in time order, its inputs and its label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Literal

import numpy as np

from millside.core.line import Line
from millside.core.names import APPLIED
from millside.errors import MillsideError
from millside_compile.features.derive import add_derived, counter_column
from millside_compile.features.history import join_history
from millside_compile.features.inputs import Floats, Indexes, is_simulated, numbers, optional, unit_of
from millside_compile.features.labels import right_labels
from millside_compile.features.served import is_export
from millside_compile.tables import Query, Table, read_table
from millside_compile.tables.reading import check_sources, short_name
from millside_compile.tables.times import timed
from millside_compile.training import columns, rows
from millside_compile.training.options import Options

Data = Table | Path | Sequence[Path | Query]

MIN_ROWS = 30


@dataclass
class Dataset:
    table: Table
    rows_read: int
    target: str
    measured: Floats  # the label: with a quality, the setpoint that would have hit its target
    line: Line | None
    form: Literal["absolute", "error"]
    names: list[str]
    group: str | None

    @property
    def notes(self) -> list[str]:
        return self.table.notes

    @property
    def aim(self) -> Floats:
        """The value from which the law's errors count, such as a mill's target crown. Else zero."""
        name = self.line.law.aim_input if self.line else None
        return numbers(self.table, name) if name else np.zeros(self.table.rows)

    @property
    def offset(self) -> Floats:
        """What is added to the model's answer to give the measured value."""
        return self.aim if self.form == "error" else np.zeros(self.table.rows)

    @property
    def groups(self) -> Indexes:
        """Rows with the same number stay together in a split by time."""
        counter = counter_column(self.table, self.line) if self.line else None
        if counter and self.group in (None, "coil_id"):  # no campaign id, but the count starts anew
            return np.cumsum(np.diff(numbers(self.table, counter), prepend=0) < 0)
        return columns.group_codes(self.table, self.group)

    @property
    def unit(self) -> str:
        return (self.line.predicted_unit if self.line else "") or unit_of(self.table, self.target)

    @property
    def origin(self) -> Literal["measured", "simulated"]:
        return "simulated" if is_simulated(self.table) else "measured"


def load_dataset(data: Data, line: Line | None, options: Options) -> Dataset:
    if line:
        changes = {key: value for key in ("target", "time", "group") if (value := getattr(options, key))}
        line = line.model_copy(update={"history": line.history.model_copy(update=changes)})
    elif not options.target:
        raise MillsideError("name the label with --target, or a line file with --config")
    table, rows_read = _read([data] if isinstance(data, Path) else data, line, options)
    if table.time is None:
        table.notes.append(
            "Warning: no time was found, so the last rows are taken as the latest. If they are not, the "
            "scores mean little: name the time with --time, or put the oldest row first."
        )
    unfit = {"are copies of earlier rows": rows.copied_rows(table)}
    if line and not line.law.quality and not is_export(table):
        unfit["ran on Millside's own setpoint, as its journal shows"] = rows.steered_rows(table, line)
    if line:
        table = add_derived(table, line.with_result_lag(options.result_lag))
    [target] = columns.spelled(table, [line.target if line else options.target or ""])
    order = table.order
    label = right_labels(table, line, order) if line else numbers(table, target)
    if line:
        rows.check_believable(table, label, line)
    usable = rows.usable_rows(unfit | rows.unfit_rows(table, target, label, line), table.notes)
    if options.held_out:
        exported = np.flatnonzero(~np.isnan(optional(table, APPLIED))[order])
        order = order[: exported[-options.held_out :][0]]
    kept = order[usable[order]]
    if len(kept) < MIN_ROWS:
        causes = "".join(f" {note}" for note in table.notes)
        raise MillsideError(f"only {len(kept)} rows can be learned from; {MIN_ROWS} are needed.{causes}")
    if not np.array_equal(kept, np.arange(table.rows)):
        table = table.take(kept)
    names, group = columns.choose_inputs(table, target, line, options)
    table = columns.with_codes_as_names(table, names, line, options)
    is_error = line and line.law.aim_input and options.form == "error"
    return Dataset(
        table, rows_read, target, label[kept], line, "error" if is_error else "absolute", names, group
    )


def _read(data: Table | Sequence[Path | Query], line: Line | None, options: Options) -> tuple[Table, int]:
    """The history with its time, and how many rows its files have."""
    if isinstance(data, Table):
        files = [("the table", replace(data, notes=list(data.notes), taken=None))]
    elif line is None:
        files = [("the files", read_table(data, text=options.categories))]
    else:
        classes = line.law.formula.classes if line.law.formula else None
        text = [line.history.coil_id, *options.categories]  # 007 must not become 7, nor 304L a missing number
        for name, rules in line.inputs.items():
            if rules.map or rules.category or (classes and classes.input == name):
                text.append(rules.column or name)
        check_sources(data)
        files, read = [], {source: read_table([source], text=text) for source in data}
        for _, run in groupby(data, lambda source: list(read[source].columns)):
            alike = list(run)
            if len(alike) > 1 and any(read[source].doubts for source in alike):  # one may settle the others
                files.append((short_name(alike[0]), read_table(alike, text=text)))
            else:
                files += [(short_name(source), read[source]) for source in alike]
    files = [(name, table.ignoring(options.ignore)) for name, table in files]
    first, rows_read = files[0][1], sum(table.rows for _, table in files)
    if line is None:
        return timed(first, options.time), rows_read
    for key in line.history.model_fields_set & {"good", "coil_id"}:  # a column that is named must be there
        if not any(table.find(getattr(line.history, key)) or is_export(table) for _, table in files):
            first.require(getattr(line.history, key))
    return join_history(files, line).ignoring(options.ignore), rows_read
