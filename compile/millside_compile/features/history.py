"""A line's history files and the journal's exports as one table, with each coil once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from millside.core.line import Line
from millside.text import find_name, name_key
from millside_compile.features.inputs import Flags, Indexes, as_text, is_missing
from millside_compile.features.served import as_served, counts_as_good, is_export
from millside_compile.tables import Query, Table, read_table
from millside_compile.tables.joining import join, kind_of
from millside_compile.tables.reading import check_sources, short_name
from millside_compile.tables.table import Column
from millside_compile.tables.times import time_column


@dataclass
class JoinedHistory:
    table: Table  # as served
    time: str | None  # the column that orders it
    places: Indexes  # each row's position among the rows of all files, from 0
    rows_read: int


def read_each(sources: Sequence[Path | Query], text: list[str]) -> list[tuple[str, Table]]:
    """Each source's name and table."""
    check_sources(sources)
    return [(short_name(source), read_table([source], text=text)) for source in sources]


def join_history(files: list[tuple[str, Table]], line: Line) -> JoinedHistory:
    """Each file may have its own columns and its own time column."""
    tables, time = _with_one_time([as_served(table, line) for _, table in files], line)
    if len(tables) == 1:
        return JoinedHistory(tables[0], time, np.arange(tables[0].rows), tables[0].rows)
    for table in tables:  # a file that says nothing of `good` must not look like one that does not know
        table.columns[table.find(line.history.good) or line.history.good] = counts_as_good(table, line)
    table = join(_with_the_same_columns(tables), [name for name, _ in files])
    for (name, _), own in zip(files, tables, strict=True):
        absent = [each for each in (*line.inputs, line.target) if table.find(each) and not own.find(each)]
        if absent:
            table.notes.append(f"{name}: no column for {', '.join(absent)}")
    return _each_coil_once(table, time, tables, line)


def _with_one_time(tables: list[Table], line: Line) -> tuple[list[Table], str | None]:
    """Each table's time goes under the name that the first one has for it."""
    timed, shared = [], None
    for table in tables:
        named = None if is_export(table) else line.history.time
        if own := time_column(table, named):
            shared = shared or own
            table = replace(table, columns=table.columns | {shared: table.columns[own]})
        timed.append(table)
    return timed, shared


def _with_the_same_columns(tables: Sequence[Table]) -> list[Table]:
    """A column that a table lacks is empty there. One that is text in any table is text in all."""
    kinds: dict[str, set[str]] = {}
    for table in tables:
        for own in table.columns:
            name = find_name(own, kinds.keys() - table.columns.keys()) if own not in kinds else own
            kinds.setdefault(name or own, set()).add(kind_of(table, own))
    alike = []
    for table in tables:
        columns = {}
        for name, found in kinds.items():
            spelled = table.find(name)
            if spelled is None or (spelled != name and spelled in kinds):
                columns[name] = np.full(table.rows, np.nan)
            else:
                columns[name] = as_text(table.columns[spelled]) if "O" in found else table.columns[spelled]
        alike.append(replace(table, columns=columns))
    return alike


def _each_coil_once(table: Table, time: str | None, parts: list[Table], line: Line) -> JoinedHistory:
    """A coil that an export lists keeps that row, and the other files fill its empty cells.

    The export knows what was served and whose setpoint ran. The plant's file may add a late lab value.
    """
    file = np.repeat(np.arange(len(parts)), [part.rows for part in parts])
    exported = np.array([is_export(part) for part in parts])[file]
    places = np.argsort(exported, kind="stable")  # where a file has no times, it comes before the exports
    if not exported.any() or time is None or table.columns[time].dtype.kind != "M":
        return JoinedHistory(table, time, np.arange(table.rows), table.rows)
    table, file, exported = table.take(places), file[places], exported[places]
    times = table.columns[time]
    twin = _twins(table.require("coil_id"), times, file, exported)
    doubled = twin >= 0
    clock_gaps = (times[twin] - times)[doubled & ~exported & ~np.isnat(times)]
    if len(clock_gaps):  # the plant's clock is seldom on UTC, as the export's is
        times[~exported] += np.sort(clock_gaps)[len(clock_gaps) // 2]
    rows = np.flatnonzero(doubled)
    for name, column in table.columns.items():
        filling = rows[is_missing(column[twin[rows]]) & ~is_missing(column[rows])]
        column[twin[filling]] = column[filling]
        if name == table.find(line.history.good) and column.dtype.kind == "f":
            column[twin[rows]] = np.fmin(column[twin[rows]], column[rows])
    if not np.any(doubled & ~exported):  # ids that are spelt otherwise must not let a coil in twice
        for span in (times[file == each] for each in np.unique(file[exported])):
            doubled |= ~exported & (times >= np.nanmin(span)) & (times <= np.nanmax(span))
    return JoinedHistory(table.take(~doubled), time, places[~doubled], table.rows)


def _twins(ids: Column, times: Column, file: Indexes, exported: Flags) -> Indexes:
    """For each row, the row of a later export that has the same coil, or -1.

    Ids come round again, so the two must be within a day or so of each other.
    """
    days = times.astype("datetime64[D]").astype(np.int64).tolist()
    twin, listed = np.full(len(ids), -1), dict[str, dict[int, int]]()
    for row in reversed(np.flatnonzero(ids != "").tolist()):
        by_day, day = listed.setdefault(name_key(ids[row]).lstrip("0"), {}), days[row]
        near = list(by_day)[:1] if np.isnat(times[row]) else [day, day - 1, day + 1]
        others = [by_day[each] for each in near if each in by_day and file[by_day[each]] != file[row]]
        if others:
            twin[row] = others[0]
        elif exported[row]:
            by_day[day] = row
    return twin
