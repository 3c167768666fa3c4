"""A history table as a learning problem: its usable rows in time order, its inputs and its label."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from millside.core.line import Line
from millside.errors import MillsideError
from millside.text import name_key
from millside_compile.features.derive import add_derived, counter_column
from millside_compile.features.inputs import Flags, Floats, Indexes, distinct, numbers
from millside_compile.features.walk import time_column, time_order
from millside_compile.tables import Table, read_table
from millside_compile.training import columns
from millside_compile.training.options import Options

Data = Table | Path | Sequence[Path]

MIN_ROWS = 30


@dataclass
class Dataset:
    table: Table
    places: Indexes  # each row's position in the files, from 0
    rows_read: int
    target: str
    measured: Floats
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
        low, high = self.line.setpoint.limits if self.line else (-np.inf, np.inf)
        label = self.measured - self.aim
        return (label < low) | (label > high)

    @property
    def groups(self) -> Indexes:
        """Rows with the same number stay together in a split by time."""
        bar = counter_column(self.table, self.line) if self.line else None
        if bar and self.group in (
            None,
            self.table.find("coil_id"),
        ):  # no campaign id, but the count starts anew
            return np.cumsum(np.diff(numbers(self.table, bar), prepend=0) < 0)
        return columns.group_codes(self.table, self.group)

    @property
    def unit(self) -> str:
        return (self.line.predicted_unit if self.line else "") or self.table.units.get(self.target, "")

    @property
    def origin(self) -> Literal["measured", "simulated"]:
        name = self.table.find("origin")
        origins = distinct(self.table.columns[name])[0] if name else []
        return "simulated" if "simulated" in map(name_key, origins) else "measured"


def load_dataset(data: Data, line: Line | None, options: Options) -> Dataset:
    if line:
        changes = {key: value for key in ("target", "time", "group") if (value := getattr(options, key))}
        line = line.model_copy(update={"history": line.history.model_copy(update=changes)})
    elif not options.target:
        raise MillsideError("name the label with --target, or a line file with --config")
    table = _read(data, line)
    copied = _copied(table)
    table = add_derived(table, line) if line else table
    notes = list(table.notes)
    [target] = columns.spelled(table, [line.target if line else options.target or ""])
    time = time_column(table, line.history.time if line else options.time)
    order = time_order(table, time)
    places = order[_usable(table, target, line, copied, notes)[order]]
    if len(places) < MIN_ROWS:
        causes = "".join(f" {note}" for note in notes)
        raise MillsideError(f"only {len(places)} rows can be learned from; {MIN_ROWS} are needed.{causes}")
    rows_read = table.rows
    if not np.array_equal(places, np.arange(table.rows)):
        table = table.take(places)
    dataset = Dataset(table, places, rows_read, target, numbers(table, target), line, time=time, notes=notes)
    if line and line.law.aim_input and options.form == "error":
        dataset.form = "error"
    _choose_columns(dataset, options)
    return dataset


def _read(data: Data, line: Line | None) -> Table:
    classes = line.setpoint.formula.classes if line and line.setpoint.formula else None
    if not isinstance(data, Table):
        text = [line.plc.inputs[classes.input].column or classes.input] if line and classes else []
        data = read_table([data] if isinstance(data, Path) else data, text=text)
    return data


def _copied(table: Table) -> Flags:
    """Stretches that repeat earlier ones, as where exports overlap: a model would be scored on known rows.

    A few equal rows are no copy: in a table of coarse values they come by chance.
    """
    keys = np.zeros(table.rows, dtype=np.uint64)
    for column in table.columns.values():
        bits = np.fromiter(map(hash, column), np.int64) if column.dtype.kind == "O" else column
        keys = (keys ^ bits.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(32)
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    lag = np.arange(table.rows) - first[which]
    stretch = np.cumsum(np.diff(lag, prepend=0) != 0)
    return np.asarray((lag > 0) & (np.bincount(stretch)[stretch] >= MIN_ROWS))


def _usable(table: Table, target: str, line: Line | None, copied: Flags, notes: list[str]) -> Flags:
    """Rows with a label, and of the kind that the agent would recommend for."""
    rules = {"are copies of earlier rows": copied, f"have no {target}": np.isnan(numbers(table, target))}
    if line:
        if table.find(line.history.good) or "good" in line.history.model_fields_set:
            rules["are marked as not good"] = numbers(table, line.history.good) == 0
        for name, allowed in line.setpoint.only.items():
            values, codes = distinct(table.require(name))
            listed = np.isin([name_key(value) for value in values], [name_key(value) for value in allowed])
            rules[f"have a {name} that gets no recommendation"] = ~listed[codes]
        for name, least in line.law.least_speeds().items():
            rules["are too slow for a recommendation"] = numbers(table, name) < least
        if aim := line.law.aim_input:
            rules[f"have no {aim}"] = np.isnan(numbers(table, aim))
    usable = np.ones(table.rows, dtype=bool)
    for reason, broken in rules.items():
        if count := np.count_nonzero(usable & broken):
            notes.append(f"Left out {count} rows that {reason}.")
        usable &= ~broken
    return usable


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
