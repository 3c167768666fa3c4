"""A history table as the agent would have seen it, so that training and serving cannot differ."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from millside.config.setpoint import Bending
from millside.core import bending, names
from millside.core.faults import Refusal
from millside.core.fit import derivable, result_columns
from millside.core.inputs import Inputs, widened
from millside.core.line import Line
from millside.errors import MillsideError
from millside.system.csvfile import plain_cell
from millside_compile.features.inputs import Floats, numbers
from millside_compile.features.walk import good_cells, time_column, time_order, walk
from millside_compile.tables.table import Column, Table


def add_derived(table: Table, line: Line) -> Table:
    """The same rows, with inputs under their line-file names, impossible values blank, applied trims taken
    out of the label, and whatever the agent derives filled in where the table lacks it."""
    table = as_served(table, line)
    if line.mill and (effects := trim_effects(table, line.mill)) is not None:
        trims = {table.find(name) for name in (names.TRIM_EFFECT, *line.mill.per_stand(names.TRIM))}
        columns = {name: column for name, column in table.columns.items() if name not in trims}
        if target := table.find(line.target):
            columns[target] = numbers(table, target) - effects
        table = replace(table, columns=columns)
    lacking, derived = _lacking(table, line), derivable(line)
    for source, inputs in lacking.items():
        if absent := [name for name in inputs if name in derived and name not in table.columns]:
            note = f"With no column {source}, {absent[0]} and its like cannot be worked out."
            table = replace(table, notes=[*table.notes, note])
    wanted = sorted(derived.difference(*lacking.values()))
    known = {name: numbers(table, name) for name in wanted if name in table.columns}
    if line.mill and line.mill.result_lag:  # Level 2's own totals count bars that the agent will not have
        known = {name: column for name, column in known.items() if name in line.plc.inputs}
    wanted = [name for name in wanted if name not in known or np.isnan(known[name]).any()]
    if not wanted:
        return table
    filled = {
        name: np.where(np.isnan(known[name]), column, known[name]) if name in known else column
        for name, column in zip(wanted, _derive(table, line, wanted).T, strict=True)
        if name in known or not np.isnan(column).all()
    }
    return replace(table, columns=table.columns | filled)


def as_served(table: Table, line: Line) -> Table:
    """Each input under its name in the line file, and blank wherever the agent would refuse the value."""
    columns, notes, inputs = dict(table.columns), list(table.notes), line.plc.inputs
    results = line.plc.result.values() if line.plc.result else {}
    spans = {column: results[name].range for name, column in result_columns(line).items() if name in results}
    spans |= {name: tag.range for name, tag in inputs.items()}
    renamed: dict[str, Column] = {}
    for name in [*spans, *sorted(derivable(line) - spans.keys())]:
        header = inputs[name].column if name in inputs else None
        own = table.find(header or name) or table.find(name)
        if own is None or (own != name and own in spans and not header):
            continue  # `b` is not `B` where the line file has both
        column, span = table.columns[own], spans.get(name)
        if column.dtype.kind == "O":  # undo what `export` does for spreadsheets
            column = np.array([plain_cell(cell) for cell in column], dtype=object)
        elif span and column.dtype.kind == "f" and (wild := _outside(column, *span)).any():
            notes.append(
                f"{wild.sum()} values of {own} are outside {span[0]:g} to {span[1]:g}, and count as missing."
            )
            column = np.where(wild, np.nan, column)
        columns.pop(own, None)
        renamed[name] = column
    return replace(table, columns=columns | renamed, notes=notes)


def _outside(column: Column, low: float, high: float) -> Column:
    low, high = widened(low, high)
    return (column < low) | (column > high)


def trim_effects(table: Table, law: Bending) -> Floats | None:
    """What each bar's trim did to its crown. Per-stand trims are priced at today's gains, which a step test
    may have corrected since."""
    stands = law.per_stand(names.TRIM)
    logged = np.nan_to_num(numbers(table, names.TRIM_EFFECT)) if table.find(names.TRIM_EFFECT) else None
    if not any(map(table.find, stands)):
        return logged
    trims = np.nan_to_num(np.column_stack([numbers(table, name) for name in stands]))
    effects = np.zeros(table.rows) if logged is None else logged
    trimmed = np.flatnonzero(trims.any(axis=1))
    patterns = [pattern for pattern in (law.preset, law.thickness, law.gain) if pattern]
    needed = [law.width, *(name for pattern in patterns for name in law.per_stand(pattern))]
    for row, values in zip(trimmed, good_cells(table, needed, trimmed), strict=True):
        try:
            effects[row] = bending.set_up(law, Inputs(values)).crown_change(trims[row].tolist())
        except Refusal:
            effects[row] = effects[row] or np.nan  # a trim of unknown effect spoils the label
    return effects


def _derive(table: Table, line: Line, wanted: list[str]) -> Floats:
    law = line.mill
    if law and (count := _bar_numbers(table, law)):
        order, campaigns = time_order(table, time_column(table, line.history.time)), np.empty(table.rows)
        steps = np.diff(numbers(table, count)[order], prepend=0)
        if np.mean(steps == -1) > 0.5:  # each bar would learn from the one after it
            raise MillsideError(f"{count} counts down: put the oldest bar first, or add a column of times")
        if law.campaign and not table.find(law.campaign):
            campaigns[order] = np.cumsum(steps < 0)
            table = replace(table, columns=table.columns | {law.campaign: campaigns})
    derived = np.empty((table.rows, len(wanted)))
    for row, _, situation in walk(table, line):
        derived[row] = [situation.derived.get(name, np.nan) for name in wanted]
    return derived


def _lacking(table: Table, line: Line) -> dict[str, Sequence[str]]:
    """Each absent column, and the inputs that cannot be worked out without it."""
    if not (law := line.mill):
        gauge = line.heater and line.heater.coating_gauge
        return {gauge: [names.COATING_EXPECTED]} if gauge and not table.find(gauge) else {}
    rolled, time = result_columns(line), time_column(table, line.history.time)
    needs: dict[str, Sequence[str]] = {
        line.target: names.ERRORS,
        rolled["length"]: names.TOTALS["Lm"],
        rolled["rolling_time"]: names.TOTALS["Lw"],
    }
    if law.campaign and not _bar_numbers(table, law):  # they would reach across roll changes
        needs[law.campaign] = [*names.CAMPAIGN, *names.ERRORS, *law.compared()]
    timed = time and table.columns[time].dtype.kind == "M" and table.find(rolled["rolling_time"])
    if not (timed or table.find(law.gap or "Lr1")):
        needs[rolled["gap"]] = names.TOTALS["Lr"]
    return {column: inputs for column, inputs in needs.items() if not table.find(column)}


def _bar_numbers(table: Table, law: Bending) -> str | None:
    return table.find(law.bar_number or "NO") or table.find("NO")
