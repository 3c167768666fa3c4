"""A line's history files and the journal's exports as one table, with each coil once."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from millside.core.coil_ids import id_key
from millside.core.line import Line
from millside.errors import MillsideError
from millside_compile.features import served
from millside_compile.features.inputs import Flags, Indexes, as_text, is_missing
from millside_compile.features.served import as_served, counts_as_good, in_time, is_export
from millside_compile.tables.dates import date_readings
from millside_compile.tables.joining import join, kind_of
from millside_compile.tables.table import Column, Table


def join_history(files: list[tuple[str, Table]], line: Line) -> Table:
    """As served, and with its time. Each file may have its own columns, units and time column."""
    tables = [in_time(as_served(table, line), line) for _, table in files]
    served.doubt_units(tables, line)
    if len(tables) == 1:
        return tables[0]
    time = next((table.time for table in tables if table.time), None)
    texts = {name for table in tables for name in table.columns if kind_of(table, name) == "O"}
    for (name, as_read), table in zip(files, tables, strict=True):
        if table.ambiguous_time and not _has_one_place(as_read.columns[table.time or ""], table, tables):
            raise MillsideError(f"{name} leaves the order of day and month open: write dates like 2024-01-31")
        if time and table.time:
            table.columns[time] = table.columns[table.time]
        # A file that says nothing of `good` must not look like one that does not know.
        table.columns[table.find(line.history.good) or line.history.good] = counts_as_good(table, line)
        for own in filter(None, map(table.find, texts)):
            table.columns[own] = as_text(table.columns[own])
        lacking = [each for each in (*line.inputs, line.target) if not table.find(each)]
        if absent := [each for each in lacking if any(other.find(each) for other in tables)]:
            table.notes.append(f"{name}: no column for {', '.join(absent)}")
    ambiguous = any(table.ambiguous_time for table in tables)
    return _each_coil_once(replace(join(tables), time=time, ambiguous_time=ambiguous), tables, line)


def _has_one_place(dates: Column, table: Table, tables: list[Table]) -> bool:
    """Whether each way to read its dates puts its rows in the same places among the other files' rows."""
    others = np.sort(np.concatenate([each.seconds for each in tables if each is not table]))
    readings = np.array(date_readings(pa.chunked_array([dates], pa.string())), "datetime64[s]")
    return not np.ptp(np.searchsorted(others, readings.astype(float)), axis=0).any()


def _each_coil_once(table: Table, parts: list[Table], line: Line) -> Table:
    """A coil that an export lists keeps that row, and the other files fill its empty cells.

    The export knows what was served and whose setpoint ran. The plant's file may add a late lab value.
    """
    file = np.repeat(np.arange(len(parts)), [part.rows for part in parts])
    exported = np.array([is_export(part) for part in parts])[file]
    if not exported.any() or table.time is None or np.isnan(table.seconds).all():
        return table
    places = np.argsort(exported, kind="stable")  # where a file has no times, it comes before the exports
    times = table.columns[table.time][places]
    table = table.take(places).with_columns({table.time: times})
    file, exported = file[places], exported[places]
    twin = _twins(table.require("coil_id"), times, file, exported)
    doubled = twin >= 0
    clock_gaps = (times[twin] - times)[doubled & ~exported & ~np.isnat(times)]
    if len(clock_gaps):  # the plant's clock is seldom on UTC, as the export's is
        times[~exported] += np.sort(clock_gaps)[len(clock_gaps) // 2]
    rows, of_plant = np.flatnonzero(doubled), doubled & ~exported
    table.doubts.update(served.unlike_twins(table.take(of_plant), table.take(twin[of_plant]), line))
    for name, column in table.columns.items():
        filling = rows[is_missing(column[twin[rows]]) & ~is_missing(column[rows])]
        column[twin[filling]] = column[filling]
        if name == table.find(line.history.good) and column.dtype.kind == "f":
            column[twin[rows]] = np.fmin(column[twin[rows]], column[rows])
    if not of_plant.any():  # ids that are spelt otherwise must not let a coil in twice
        for span in (times[file == each] for each in np.unique(file[exported])):
            doubled |= ~exported & (times >= np.nanmin(span)) & (times <= np.nanmax(span))
    if doubled.any():
        table.notes.append(f"Left out {doubled.sum()} rows that repeat coils of the journal's export.")
    return table.take(~doubled)


def _twins(ids: Column, times: Column, file: Indexes, exported: Flags) -> Indexes:
    """For each row, the row of a later export that has the same coil, or -1.

    Ids come round again, so the two must be within a day or so of each other.
    """
    days = times.astype("datetime64[D]").astype(np.int64).tolist()
    twin, listed = np.full(len(ids), -1), dict[str, dict[int, int]]()
    for row in reversed(np.flatnonzero(ids != "").tolist()):
        by_day, day = listed.setdefault(id_key(ids[row]), {}), days[row]
        near = list(by_day)[:1] if np.isnat(times[row]) else [day, day - 1, day + 1]
        others = [by_day[each] for each in near if each in by_day and file[by_day[each]] != file[row]]
        if others:
            twin[row] = others[0]
        elif exported[row]:
            by_day[day] = row
    return twin
