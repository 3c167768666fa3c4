"""A history table as a learning problem: its usable rows in time order, its inputs and its label."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from millside.core.line import Line
from millside.core.names import APPLIED
from millside.errors import MillsideError
from millside.text import name_key
from millside_compile.features.derive import add_derived, counter_column
from millside_compile.features.history import JoinedHistory, join_history, read_each
from millside_compile.features.inputs import (
    Flags,
    Floats,
    Indexes,
    as_text,
    is_simulated,
    numbers,
    optional,
    unit_of,
)
from millside_compile.features.labels import right_labels
from millside_compile.features.served import is_export
from millside_compile.tables import Query, Table, read_table
from millside_compile.tables.times import time_column, time_order
from millside_compile.training import columns
from millside_compile.training.codes import code_columns
from millside_compile.training.options import Options
from millside_compile.training.rows import (
    check_believable,
    copied_rows,
    steered_rows,
    unfit_rows,
    usable_rows,
)

Data = Table | Path | Sequence[Path | Query]

MIN_ROWS = 30


@dataclass
class Dataset:
    table: Table
    served: Table  # the same, but that codes are still numbers, as the formula gets them
    places: Indexes  # each row's position in the files, from 0
    rows_read: int
    target: str
    measured: Floats  # the label: with a quality, the setpoint that would have hit its target
    line: Line | None = None
    form: Literal["absolute", "error"] = "absolute"
    names: list[str] = field(default_factory=list)
    time: str | None = None
    group: str | None = None
    notes: list[str] = field(default_factory=list)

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
    def outside_limits(self) -> Flags:
        """The rows whose label the agent would refuse as an answer."""
        low, high = self.line.law.limits if self.line else (-np.inf, np.inf)
        label = self.measured - self.aim
        return (label < low) | (label > high)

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
        line = _with_history(line, **changes)
    elif not options.target:
        raise MillsideError("name the label with --target, or a line file with --config")
    history = _read(data, line, options)
    table, time = history.table.ignoring(options.ignore), history.time
    unfit = {"are copies of earlier rows": copied_rows(table)}
    if line:
        table = add_derived(table, _with_history(line, time=time).with_result_lag(options.result_lag))
    [target] = columns.spelled(table, [line.target if line else options.target or ""])
    order = time_order(table, time)
    label = right_labels(table, line, order) if line else numbers(table, target)
    notes = list(table.notes)
    if doubled := history.rows_read - table.rows:
        notes.append(f"Left out {doubled} rows that repeat coils of the journal's export.")
    if line:
        check_believable(table, line)
    if line and not line.law.quality and not is_export(history.table):
        unfit["ran on Millside's own setpoint, as its journal shows"] = steered_rows(
            history.table, time, line, notes
        )
    usable = usable_rows(unfit | unfit_rows(table, target, label, line), notes)
    if options.held_out:
        exported = np.flatnonzero(~np.isnan(optional(table, APPLIED))[order])
        order = order[: exported[-options.held_out :][0]]
    rows = order[usable[order]]
    if len(rows) < MIN_ROWS:
        causes = "".join(f" {note}" for note in notes)
        raise MillsideError(f"only {len(rows)} rows can be learned from; {MIN_ROWS} are needed.{causes}")
    if not np.array_equal(rows, np.arange(table.rows)):
        table = table.take(rows)
    dataset = Dataset(
        table,
        table,
        history.places[rows],
        history.rows_read,
        target,
        label[rows],
        line,
        time=time,
        notes=notes,
    )
    if line and line.law.aim_input and options.form == "error":
        dataset.form = "error"
    _choose_columns(dataset, options)
    _take_codes_as_names(dataset, options)
    return dataset


def _with_history(line: Line, **changes: str | None) -> Line:
    return line.model_copy(update={"history": line.history.model_copy(update=changes)})


def _read(data: Data, line: Line | None, options: Options) -> JoinedHistory:
    data = [data] if isinstance(data, Path) else data
    if line is None:
        table = data if isinstance(data, Table) else read_table(data, text=options.categories)
        return JoinedHistory(table, time_column(table, options.time), np.arange(table.rows), table.rows)
    classes = line.law.formula.classes if line.law.formula else None
    text = [line.history.coil_id, *options.categories]  # 007 must not become 7, nor 304L a missing number
    for name, rules in line.inputs.items():
        if rules.map or rules.category or (classes and classes.input == name):
            text.append(rules.column or name)
    files = [("the table", data)] if isinstance(data, Table) else read_each(data, text)
    history = join_history(files, line)
    for key in line.history.model_fields_set & {"good", "coil_id"}:  # a column that is named must be there
        if not any(table.find(getattr(line.history, key)) or is_export(table) for _, table in files):
            files[0][1].require(getattr(line.history, key))
    return history


def _choose_columns(dataset: Dataset, options: Options) -> None:
    table, line = dataset.table, dataset.line
    if line:
        names, reasons = columns.line_inputs(table, line, dataset.form)
        wanted = line.history.group or table.find(line.history_rules.campaign or "campaign")
        dataset.group = columns.spelled(table, [wanted])[0] if wanted else table.find("coil_id")
    else:
        reasons = columns.unfit_columns(table)
        ids = [name for name, reason in reasons.items() if reason == "an id" and name != dataset.target]
        wanted = options.group or columns.coarsest(table, ids)
        dataset.group = columns.spelled(table, [wanted])[0] if wanted else None
        reasons |= {dataset.group or "": "an id", dataset.time or "": "it orders the rows"}
        names = [name for name in table.columns if name not in reasons]

    def own(chosen: Sequence[str]) -> list[str]:
        known = {name_key(name): name for name in [*reasons, *names] if line}
        return [
            table.find(name) or known.get(name_key(name)) or columns.spelled(table, [name])[0]
            for name in chosen
        ]

    if options.inputs:
        served, names, reasons = [*names, *reasons], list(dict.fromkeys(own(options.inputs))), {}
        if foreign := [name for name in names if name not in served]:
            raise MillsideError(f"the agent cannot serve {', '.join(foreign)}: map it in plc.inputs")
    reasons |= dict.fromkeys(own(options.ignore), "--ignore")
    names = [name for name in names if name not in reasons and table.find(name) != dataset.target]
    columns.require_all(table, names)
    dataset.names = names
    reasons = {name: reason for name, reason in reasons.items() if name not in ("", dataset.target)}
    for reason in dict.fromkeys(reasons.values()):
        listed = ", ".join(name for name in reasons if reasons[name] == reason)
        dataset.notes.append(f"Not an input ({reason}): {listed}.")
    if not names:
        raise MillsideError(
            "no column is left as an input; name some with --inputs. " + " ".join(dataset.notes)
        )


def _take_codes_as_names(dataset: Dataset, options: Options) -> None:
    """Turns each column of codes into text, so that a new code goes on probation."""
    table, line = dataset.table, dataset.line
    asked = columns.spelled(table, options.categories)
    settled = {
        *asked,
        *columns.spelled(table, options.quantities),
        *(columns.quantities(line) if line else ()),
    }
    spotted, doubtful = code_columns(table, [name for name in dataset.names if name not in settled])
    if spotted:
        overrule = "give it `category: false` in the line file" if line else "name it with --quantities"
        dataset.notes.append(
            f"Taken as codes by their names: {', '.join(spotted)}. If one is a quantity, {overrule}."
        )
    if doubtful:
        declare = "give it `category: true` in the line file" if line else "name it with --categories"
        dataset.notes.append(
            f"Few whole numbers, taken as quantities: {', '.join(doubtful)}. If one is a code, {declare}."
        )
    texts = {name: as_text(table.require(name)) for name in columns.spelled(table, [*asked, *spotted])}
    dataset.table = replace(table, columns=table.columns | texts)
