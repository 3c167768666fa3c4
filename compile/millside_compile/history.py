"""Walks a history table through the agent's own memory, so that training sees what serving will see."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from millside.core import bending, names
from millside.core.card import label
from millside.core.errors import MillsideError
from millside.core.faults import Refusal
from millside.core.features import Coil
from millside.core.fit import derivable
from millside.core.inputs import Inputs
from millside.core.line import Line
from millside.core.line.setpoint import Bending
from millside.core.memory import Memory
from millside.core.records import Outcome, Value
from millside.spreadsheet import RISKY
from millside_compile.tables.table import Column, Table
from millside_compile.training.inputs import Floats, Indexes, numbers

ROLLED = ("length", "rolling_time", "gap")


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
    wanted = _derivable_from(table, line)
    known = {name: numbers(table, name) for name in wanted if name in table.columns}
    if line.mill and line.mill.result_lag:  # Level 2's own totals count bars that the agent will not have
        known = {name: column for name, column in known.items() if name in line.plc.inputs}
    wanted = [name for name in wanted if name not in known or np.isnan(known[name]).any()]
    if not wanted:
        return table
    filled = {
        name: np.where(np.isnan(known[name]), column, known[name]) if name in known else column
        for name, column in zip(wanted, _walk(table, line, wanted).T, strict=True)
        if name in known or not np.isnan(column).all()
    }
    return replace(table, columns=table.columns | filled)


def as_served(table: Table, line: Line) -> Table:
    """Each mapped column under its name in the line file, and blank where the agent would refuse it."""
    result = line.plc.result.values() if line.plc.result else {}
    tags = {name: result[name] for name in ROLLED if name in result} | line.plc.inputs
    columns, notes = dict(table.columns), list(table.notes)
    renamed: dict[str, Column] = {}
    for name in [*tags, *sorted(derivable(line) - tags.keys())]:
        tag = tags.get(name)
        own = table.find((tag and tag.column) or name) or table.find(name)
        if own is None or (own != name and own in tags and not (tag and tag.column)):
            continue  # `b` is not `B` where the line file has both
        column = table.columns[own]
        if column.dtype.kind == "O":  # undo what `export` does for spreadsheets
            column = np.array(
                [c[1:] if c[:1] == "'" and c[1:2] in RISKY else c for c in column], dtype=object
            )
        elif tag and tag.range and column.dtype.kind == "f":
            low, high = tag.range
            wild = (column < low - 2e-7 * abs(low)) | (column > high + 2e-7 * abs(high))
            if wild.any():
                notes.append(
                    f"{wild.sum()} values of {own} are outside {low:g} to {high:g}: taken as missing."
                )
                column = np.where(wild, np.nan, column)
        columns.pop(own, None)
        renamed[name] = column
    return replace(table, columns=columns | renamed, notes=notes)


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
    for row, values in zip(trimmed, _values(table, needed, trimmed), strict=True):
        try:
            effects[row] = bending.set_up(law, Inputs(values)).crown_change(trims[row].tolist())
        except Refusal:
            effects[row] = effects[row] or np.nan  # a trim of unknown effect spoils the label
    return effects


def time_column(table: Table, name: str | None) -> str | None:
    if name is None:
        return next((name for name, column in table.columns.items() if column.dtype.kind == "M"), None)
    if table.require(name).dtype.kind == "O":
        raise MillsideError(f"column {name!r} holds neither dates nor numbers, so it cannot order the rows")
    return table.find(name)


def time_order(table: Table, time: str | None) -> Indexes:
    """A row with no time stays beside the row before it."""
    rows = np.arange(table.rows)
    if time is None:
        return rows
    column = table.columns[time]
    return np.argsort(column[np.maximum.accumulate(np.where(np.isnan(column), 0, rows))], kind="stable")


def past_coils(table: Table, line: Line) -> Iterator[tuple[int, Coil, Outcome]]:
    """Each row of a table from `as_served`, in time order, as the agent would have heard of it."""
    time = time_column(table, line.history.time)
    order, law = time_order(table, time), line.mill
    seconds = np.full(table.rows, np.nan)
    if time and table.columns[time].dtype.kind == "M":
        seconds = (table.columns[time] - np.datetime64(0, "ms")) / np.timedelta64(1, "s")
    ids = table.require("coil_id") if table.find("coil_id") else np.full(table.rows, "")
    results = np.column_stack(
        [seconds, *(_optional(table, n) for n in (line.target, line.history.good, *ROLLED))]
    )
    for row, values in zip(order.tolist(), _values(table, _looked_back_on(line), order), strict=True):
        asked, measured, good, length, rolling_s, gap = [x if x == x else None for x in results[row].tolist()]
        coil = Coil(label(ids[row]) if ids[row] == ids[row] else "", values, asked)
        ended = math.nan
        if law and asked is not None and rolling_s is not None:
            ended = asked + law.lead_time_s + rolling_s
        yield row, coil, Outcome(coil.id, None, ended, measured, good != 0, length, rolling_s, gap)


def _walk(table: Table, line: Line, wanted: list[str]) -> Floats:
    law, memory = line.mill, Memory(line)
    if law and law.campaign and not table.find(law.campaign) and (count := _bar_numbers(table, law)):
        order = time_order(table, time_column(table, line.history.time))
        campaigns = np.empty(table.rows)
        campaigns[order] = np.cumsum(np.diff(numbers(table, count)[order], prepend=0) < 0)
        table = replace(table, columns=table.columns | {law.campaign: campaigns})
    sequences = _optional(table, names.SEQUENCE).tolist()
    derived, before, last_row = np.empty((table.rows, len(wanted))), Coil("", {}), 0
    for row, coil, outcome in past_coils(table, line):
        if coil.id and (coil.id, coil.steady, coil.values) == (before.id, before.steady, before.values):
            derived[row] = derived[last_row]  # exported twice, and rolled once
            continue
        before, last_row = replace(coil), row
        sequence = int(sequences[row]) if sequences[row] == sequences[row] else None
        coil.id = outcome.coil_id = coil.id or f"row {row}"
        if law and outcome.gap is not None:
            coil.values = {law.gap or "Lr1": outcome.gap} | coil.values
        if math.isnan(outcome.steady):
            coil.steady = None  # with no end to count from, a pause cannot be timed
        situation = memory.situation(coil.id, coil.values, sequence, coil.steady)
        derived[row] = [situation.derived.get(name, math.nan) for name in wanted]
        coil.gap = situation.gap
        memory.note(coil, sequence)
        memory.note_outcome(outcome)
    return derived


def _derivable_from(table: Table, line: Line) -> list[str]:
    wanted = derivable(line)
    if law := line.mill:
        if not (table.find(law.campaign or "") or _bar_numbers(table, law)) and law.campaign:
            wanted -= {*names.CAMPAIGN, *names.ERRORS, *names.CHANGES}  # they would reach across roll changes
        if not table.find(line.target):
            wanted -= set(names.ERRORS)
        wanted -= set(names.TOTALS["Lm"] if not table.find("length") else ())
        wanted -= set(names.TOTALS["Lw"] if not table.find("rolling_time") else ())
    elif line.heater and not table.find(line.heater.coating_gauge or ""):
        wanted.discard(names.COATING_EXPECTED)
    return sorted(wanted)


def _bar_numbers(table: Table, law: Bending) -> str | None:
    return table.find(law.bar_number or "NO") or table.find("NO")


def _looked_back_on(line: Line) -> list[str]:
    if law := line.mill:
        exit_thickness = law.per_stand(law.thickness)[-1]
        optional = (law.carbon, law.level2_crown, law.campaign, law.bar_number or "NO", law.gap or "Lr1")
        return [law.width, exit_thickness, law.target, *filter(None, optional)]
    heater = line.heater
    return list(filter(None, (heater.coating_target, heater.coating_gauge))) if heater else []


def _optional(table: Table, name: str) -> Floats:
    return numbers(table, name) if table.find(name) else np.full(table.rows, np.nan)


def _values(table: Table, wanted: list[str], rows: Indexes) -> Iterator[dict[str, Value]]:
    """Each row's good cells. They become Python objects a block at a time, to keep memory flat."""
    present = [name for name in wanted if name in table.columns]
    for start in range(0, len(rows), 4096):
        block = rows[start : start + 4096]
        columns = [table.columns[name][block].tolist() for name in present]
        for _, *cells in zip(block, *columns, strict=True):
            yield {
                name: cell for name, cell in zip(present, cells, strict=True) if cell == cell and cell != ""
            }
