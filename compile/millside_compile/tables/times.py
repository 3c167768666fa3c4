"""Each row's time, which may stand in two columns, and the order of the rows."""

import re
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from millside.errors import MillsideError
from millside.text import bare_name
from millside_compile.tables.dates import is_date, parse_clocks
from millside_compile.tables.table import Column, Table

TimeName = str | tuple[str, str] | None  # one column, or the date's and the time of day's

_DURATION = re.compile("dauer|duration|elapsed|^laufzeit|时长")
_LONGEST_DURATION = np.timedelta64(3, "h")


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
