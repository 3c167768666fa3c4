"""Each row's time, which may stand in two columns, and the order of the rows."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from millside.errors import MillsideError
from millside.text import bare_name
from millside_compile.tables.dates import date_readings, from_digits, is_date, parse_clocks
from millside_compile.tables.table import Column, Table

TimeName = str | tuple[str, str] | None  # one column, or the date's and the time of day's

_DURATION = re.compile("dauer|duration|elapsed|^laufzeit|时长")
_LONGEST_DURATION = np.timedelta64(3, "h")


@dataclass(frozen=True)
class RowTimes:
    column: str | None  # None if the table has no time
    seconds: NDArray[np.float64]  # since 1970, or NaN. A time without a zone is counted as if it were UTC
    ambiguous: bool  # the dates may be others, such as 2 January for 1 February. Their order is sure
    order: NDArray[np.intp]  # the rows, oldest first. A column of plain numbers gives only this


def row_times(table: Table, name: TimeName = None) -> RowTimes:
    """Each row's time, from the named column or else the first with times. Dates whose very order is in doubt
    are refused."""
    table = timed(table, name)
    seconds = np.full(table.rows, np.nan)
    if table.time and table.columns[table.time].dtype.kind == "M":
        seconds = (table.columns[table.time] - np.datetime64(0, "ms")) / np.timedelta64(1, "s")
    return RowTimes(table.time, seconds, table.ambiguous_time, time_order(table, table.time))


def timed(table: Table, name: TimeName = None) -> Table:
    """The table with its `time`: the named column, else the first with times."""
    first = (name[0] if isinstance(name, tuple) else name) or _first_time(table)
    if first is None or not table.rows:
        return table
    own = table.find(first) or first
    if _are_open_dates(table, own):
        table = _with_likeliest_dates(table, own)
    column = table.require(own)
    if column.dtype.kind != "M" and (times := from_digits(column)) is not None:
        table = with_times(replace(table, columns=table.columns | {own: times}))
    elif column.dtype.kind == "O":
        raise MillsideError(f"column {own!r} holds neither dates nor numbers, so it cannot order the rows")
    return replace(with_time(table, name), time=own)


def _first_time(table: Table) -> str | None:
    names = [name for name, column in table.columns.items() if column.dtype.kind == "M"]
    names += [name for name in table.doubts if _are_open_dates(table, name)]
    return next(iter(names), None) or next((name for name in table.columns if _are_stamps(table, name)), None)


def _are_stamps(table: Table, name: str) -> bool:
    """Fourteen digits that always make a date and a time need no telling name."""
    column = table.columns[name][:1000]
    long = column.dtype.kind == "f" and np.any(column > 1e13)
    return bool(long) and from_digits(column, counted=False) is not None


def _are_open_dates(table: Table, name: str) -> bool:
    return name in table.doubts and any(map(is_date, table.columns[name][:100]))


def _with_likeliest_dates(table: Table, name: str) -> Table:
    likeliest, *others = date_readings(pa.chunked_array([table.columns[name]], pa.string()))
    order = np.argsort(likeliest, kind="stable")
    if any(not np.array_equal(np.argsort(other, kind="stable"), order) for other in others):
        raise MillsideError(table.doubts[name])
    doubts = {own: why for own, why in table.doubts.items() if own != name}
    columns = table.columns | {name: likeliest}
    return with_times(replace(table, columns=columns, doubts=doubts, ambiguous_time=bool(others)))


def with_times(table: Table) -> Table:
    """Joins each column of bare dates with the nearest column of times of day. Both then hold the time."""
    names = list(table.columns)
    dates = [name for name, column in table.columns.items() if _are_bare_dates(column)]
    clocks = [name for name in names if dates and _is_time_of_day(table, name, table.columns[dates[0]])]
    # The time of day usually follows its date.
    pairs = [(abs(names.index(c) - names.index(d) - 0.1), d, c) for d in dates for c in clocks]
    for _, date, clock in sorted(pairs):
        if date in dates and clock in clocks:
            dates.remove(date)
            clocks.remove(clock)
            table = with_time(table, (date, clock))
            table.notes.append(f"columns {date!r} and {clock!r} are one time")
    return table


def with_time(table: Table, name: TimeName) -> Table:
    """Joins the two columns, if `name` is two. A table that has neither, such as an export, is left alone."""
    if not isinstance(name, tuple) or not any(map(table.find, name)):
        return table
    dates, clocks = (table.require(part) for part in name)
    if dates.dtype.kind != "M":
        raise MillsideError(f"column {name[0]!r} holds no dates such as 2024-01-31 or 31.01.2024")
    clock = _clocks(clocks)
    if np.isnat(clock).all():
        raise MillsideError(f"column {name[1]!r} holds no times of day such as 06:30 or 06:30:15")
    times = dates.astype("datetime64[D]") + clock
    return replace(table, columns=table.columns | {table.find(part) or part: times for part in name})


def _are_bare_dates(column: Column) -> bool:
    if column.dtype.kind != "M":
        return False
    known = column[~np.isnat(column)]
    return len(known) > 0 and bool(np.all(known == known.astype("datetime64[D]")))


def _clocks(column: Column) -> Column:
    """The time since midnight."""
    if column.dtype.kind == "M":
        clocks: Column = column - column.astype("datetime64[D]")
        return clocks
    if column.dtype.kind == "O":
        return parse_clocks(column)
    share_of_day = np.where((column >= 0) & (column < 1), column, np.nan)  # as a spreadsheet counts
    return np.round(share_of_day * 86400).astype("timedelta64[s]").astype("timedelta64[ms]")


def _is_time_of_day(table: Table, name: str, dates: Column) -> bool:
    column = table.columns[name]
    if column.dtype.kind != "O" or _DURATION.search(bare_name(name)):
        return False
    sample = column[:: 1 + table.rows // 200]
    clocks = parse_clocks(sample[sample != ""])
    known = clocks[~np.isnat(clocks)]
    if 2 * len(known) <= len(clocks):
        return False
    return bool(known.max() > _LONGEST_DURATION or len(np.unique(dates)) == 1)


def time_column(table: Table, name: TimeName) -> str | None:
    """The column that orders the rows: the named one, else the first with dates."""
    if isinstance(name, tuple):
        name = name[0]
    if name is None:
        dated = [own for own, column in table.columns.items() if column.dtype.kind == "M"]
        dated += [own for own in table.doubts if any(map(is_date, table.columns[own][:100]))]
        if not dated:
            return None
        name = dated[0]
    if table.require(name).dtype.kind == "O":
        raise MillsideError(f"column {name!r} holds neither dates nor numbers, so it cannot order the rows")
    return table.find(name)


def time_order(table: Table, time: str | None) -> NDArray[np.intp]:
    """Oldest first. A row with no time stays beside the row before it. Rows with equal times run the same
    way as the rows around them, so a newest-first export is turned round whole."""
    rows = np.arange(table.rows)
    if time is None or np.isnan(table.columns[time]).all():
        return rows
    missing = np.isnan(table.columns[time])
    times = table.columns[time][np.maximum.accumulate(np.where(missing, missing.argmin(), rows))]
    steps = np.diff(times, prepend=times[0]).astype(float)
    # A stretch of equal times has a step on each side. The longer one may be the jump to another file.
    around = np.pad(steps[steps != 0], 1, constant_values=np.inf)
    shorter = np.where(abs(around[:-1]) < abs(around[1:]), around[:-1], around[1:])
    backwards = shorter[np.cumsum(steps != 0)] < 0
    return np.lexsort((np.where(backwards, -rows, rows), times))
