"""The time of each test in a lab's table, by the clock that the journal uses."""

import re
from dataclasses import replace
from datetime import datetime

import numpy as np
import pyarrow as pa

from millside.feeds.values import end_of_a_bare_day
from millside_compile.tables.dates import date_readings, parse_clocks
from millside_compile.tables.table import Table
from millside_compile.tables.times import TimeName, timed, with_times

# With its zone, or counted from 1970.
_ZONED = re.compile(r"(?i)\s*(.*\d:\d\d.*(z|utc|gmt|[-+]\d\d(:?\d\d)?)|1\d{9}(\d{3})*(\.\d+)?)\s*")


def lab_times(table: Table, name: TimeName) -> tuple[list[float], bool, list[str]]:
    """Seconds or NaN for each row, whether they count from 1970, and the columns that they come from."""
    found = timed(table, name)
    if found.time is None:
        return _times_of_day(table)
    if found.ambiguous_time:  # a lab's file is about the last days
        readings = date_readings(pa.chunked_array([table.columns[found.time]], pa.string()))
        nearest = min(readings, key=lambda times: abs(np.fmax.reduce(times) - np.datetime64("now")))
        found = timed(
            with_times(replace(table, columns=table.columns | {found.time: nearest}, doubts={})), name
        )
    column = found.columns[found.time or ""]
    used = [own for own, other in found.columns.items() if other.dtype.kind == "M" or own == found.time]
    if column.dtype.kind != "M":
        return column.tolist(), False, used
    written = next(filter(None, (table.written or {})[found.time or ""]), "")
    if _ZONED.fullmatch(str(written)):
        return ((column - np.datetime64(0, "ms")) / np.timedelta64(1, "s")).tolist(), True, used
    times: list[datetime | None] = column.tolist()
    return [end_of_a_bare_day(when) if when and when.year > 1970 else np.nan for when in times], True, used


def _times_of_day(table: Table) -> tuple[list[float], bool, list[str]]:
    """They order the rows, unless these may span a midnight."""
    for name, column in table.columns.items():
        if table.rows and column.dtype.kind == "O":
            seconds = parse_clocks(column) / np.timedelta64(1, "s")
            if not np.isnan(seconds).any() and np.ptp(seconds) < 12 * 3600:
                return seconds.tolist(), False, [name]
    return [np.nan] * table.rows, False, []
