"""Each row's time, which may stand in two columns, and the order of the rows."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from millside.errors import MillsideError
from millside.text import bare_name
from millside_compile.tables.dates import date_readings, from_digits, is_date, parse_clocks
from millside_compile.tables.table import Column, Table

TimeName = str | tuple[str, str] | None  # one column, or the date's and the time of day's

_DURATION = re.compile("dauer|duration|elapsed|^laufzeit|时长")
_LONGEST_DURATION = np.timedelta64(3, "h")


def timed(table: Table, name: TimeName = None) -> Table:
    """The table with its `time`: the named column, else the first with times."""
    first = (name[0] if isinstance(name, tuple) else name) or _first_time(table)
    if first is None or not table.rows:
        return table
    own = table.find(first) or first
    if own in table.doubts and holds_dates(table, own):
        table = _with_likeliest_dates(table, own)
    column = table.require(own)
    if column.dtype.kind != "M" and (times := from_digits(column)) is not None:
        table = with_times(table.with_columns({own: times}))
    elif column.dtype.kind == "O":
        raise MillsideError(f"column {own!r} holds neither dates nor numbers, so it cannot order the rows")
    return replace(with_time(table, name), time=own)


def _first_time(table: Table) -> str | None:
    dated = (name for name in table.columns if holds_dates(table, name))
    stamped = (name for name in table.columns if _are_stamps(table, name))
    return min(dated, key=table.doubts.__contains__, default=None) or next(stamped, None)


def _are_stamps(table: Table, name: str) -> bool:
    """Fourteen digits that always make a date and a time need no telling name."""
    column = table.columns[name][:1000]
    long = column.dtype.kind == "f" and np.any((column > 1e13) & (column < 1e14))
    return bool(long) and from_digits(column) is not None


def holds_dates(table: Table, name: str) -> bool:
    """Also those that are still text, as they can be read in several ways."""
    column = table.columns[name]
    is_open = name in table.doubts and column.dtype.kind == "O" and any(map(is_date, column[:100]))
    return is_open or column.dtype.kind == "M"


def _with_likeliest_dates(table: Table, name: str) -> Table:
    likeliest, *others = date_readings(pa.chunked_array([table.columns[name]], pa.string()))
    order = np.argsort(likeliest, kind="stable")
    if any(not np.array_equal(np.argsort(other, kind="stable"), order) for other in others):
        raise MillsideError(table.doubts[name])
    table = table.ignoring([name]).with_columns({name: likeliest})
    return with_times(replace(table, ambiguous_time=bool(others)))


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
    return table.with_columns({table.find(part) or part: times for part in name})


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
