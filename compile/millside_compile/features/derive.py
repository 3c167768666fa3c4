"""A history table as the agent would have seen it, so that training and serving cannot differ."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from millside.core import names
from millside.core.faults import Refusal
from millside.core.inputs import Inputs
from millside.core.line import Line
from millside.errors import MillsideError
from millside_compile.features.inputs import Floats, good_cells, numbers
from millside_compile.features.labels import judge_rows
from millside_compile.features.served import in_time
from millside_compile.features.walk import walk
from millside_compile.tables.table import Table


def add_derived(table: Table, line: Line) -> Table:
    """The same rows of a table as served, with applied trims taken out of the label, and whatever the agent
    derives filled in where the table lacks it."""
    if not (line.derived_inputs or line.law.aim_input):
        return table
    table, effects = in_time(table, line).with_columns({}), trim_effects(table, line)
    if line.law.aim_input and table.find(line.target):  # the gate must see the readings as they were
        judge_rows(table, line, line.law, table.order, effects)
    if effects is not None:
        trims = {table.find(name) for name in (names.TRIM_EFFECT, *line.history_rules.trim_columns)}
        columns = {name: column for name, column in table.columns.items() if name not in trims}
        if target := table.find(line.target):
            columns[target] = numbers(table, target) - effects
        table = replace(table, columns=columns)
    lacking, derived = _lacking(table, line), set(line.derived_inputs)
    for source, inputs in lacking.items():
        if absent := [name for name in inputs if name in derived and name not in table.columns]:
            table.notes.append(f"With no column {source}, {absent[0]} and its like cannot be worked out.")
    wanted = sorted(derived.difference(*lacking.values()))
    known = {name: numbers(table, name) for name in wanted if name in table.columns}
    if line.law.result_lag:  # Level 2's own totals count bars that the agent will not have
        known = {name: column for name, column in known.items() if name in line.inputs}
    wanted = [name for name in wanted if name not in known or np.isnan(known[name]).any()]
    if not wanted:
        return table
    filled = {
        name: np.where(np.isnan(known[name]), column, known[name]) if name in known else column
        for name, column in zip(wanted, _derive(table, line, wanted).T, strict=True)
        if name in known or not np.isnan(column).all()
    }
    return table.with_columns(filled)


def trim_effects(table: Table, line: Line) -> Floats | None:
    """What each bar's trim did to its crown. Per-stand trims are priced at today's gains, which a step test
    may have corrected since."""
    rules = line.history_rules
    stands = rules.trim_columns
    if not stands:
        return None
    logged = np.nan_to_num(numbers(table, names.TRIM_EFFECT)) if table.find(names.TRIM_EFFECT) else None
    if not any(map(table.find, stands)):
        return logged
    trims = np.nan_to_num(np.column_stack([numbers(table, name) for name in stands]))
    effects = np.zeros(table.rows) if logged is None else logged
    trimmed = np.flatnonzero(trims.any(axis=1))
    for row, values in zip(trimmed, good_cells(table, rules.trim_inputs, trimmed), strict=True):
        try:
            effects[row] = line.law.trim_effect(Inputs(values), trims[row].tolist())
        except Refusal:
            effects[row] = effects[row] or np.nan  # a trim of unknown effect spoils the label
    return effects


def _derive(table: Table, line: Line, wanted: list[str]) -> Floats:
    campaign = line.history_rules.campaign
    if count := counter_column(table, line):
        order, campaigns = table.order, np.empty(table.rows)
        steps = np.diff(numbers(table, count)[order], prepend=0)
        if np.mean(steps == -1) > 0.5:  # each bar would learn from the one after it
            raise MillsideError(f"{count} counts down: put the oldest bar first, or add a column of times")
        if campaign and not table.find(campaign):
            campaigns[order] = np.cumsum(steps < 0)
            table = table.with_columns({campaign: campaigns})
    derived = np.empty((table.rows, len(wanted)))
    for row, _, situation in walk(table, line):
        derived[row] = [situation.derived.get(name, np.nan) for name in wanted]
    return derived


def _lacking(table: Table, line: Line) -> dict[str, Sequence[str]]:
    """Each absent column, and the inputs that cannot be worked out without it."""
    rules = line.history_rules
    sources: dict[str, Sequence[str]] = dict(rules.sources)
    if rules.campaign and counter_column(table, line):  # the count starts anew with each campaign
        del sources[rules.campaign]
    has_times = np.isfinite(table.seconds).any() and not table.ambiguous_time
    if rules.pause and (
        table.find(rules.pause) or (has_times and table.find(rules.result_columns["rolling_time"]))
    ):
        del sources[rules.result_columns["gap"]]
    return {column: inputs for column, inputs in sources.items() if not table.find(column)}


def counter_column(table: Table, line: Line) -> str | None:
    """The column that counts the coils of each campaign."""
    return next(filter(None, map(table.find, line.history_rules.counters)), None)
