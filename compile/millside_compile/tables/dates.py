"""Dates and times. A time with a zone becomes UTC; one without stays as the plant's clock showed it."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from millside_compile.tables.table import Column

Ints = NDArray[np.int64]

_NAMES = "jan feb mar|mär|mrz apr may|mai jun jul aug sep oct|okt nov dec|dez"
_MONTHS = {name: str(number) for number, names in enumerate(_NAMES.split(), 1) for name in names.split("|")}
_MONTH = "|".join(_MONTHS)
_CLOCK = (
    r"(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<seconds>\d\d)(?:[.,](?P<part>\d{1,9}))?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt|uhr)?(?:(?P<sign>[-+])(?P<zone>\d\d):?(?P<zone_minute>\d\d)?)?"
)
# Both Python and Arrow run this pattern, on lower-case text.
DATE = (
    rf"^\s*\x22?(?:dt#)?(?P<first>\d{{4}}|\d\d?|{_MONTH})[a-z]*(?P<mark>[-/.年 ]) ?"
    rf"(?P<second>\d\d?|{_MONTH})[a-z]*[-/.,月 ]+(?P<third>\d{{4}}|\d\d?)日?"
    rf"(?:[-t_,: ]+{_CLOCK})?\x22?[\s\x00]*$"
)
_RUN_TOGETHER = rf"^(\s*\d\d?)({_MONTH})(\d)", r"\1 \2 \3"  # as SAS writes: 03JAN2023
_PLAUSIBLE = np.datetime64("1990", "ms"), np.datetime64("2100", "ms")
_NO_TIME = np.datetime64("NaT", "ms")


def is_date(cell: str) -> bool:
    return re.match(DATE, re.sub(*_RUN_TOGETHER, cell.lower())) is not None


def date_readings(cells: pa.ChunkedArray) -> list[Column]:
    """The column as datetime64[ms], NaT where a cell is no date. There is one reading for each order of day,
    month and year that the cells leave open, and the one that spans the least time comes first."""
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            return [as_times(cells.cast(pa.timestamp("us", zone)))]
    parts = _parts(pc.replace_substring_regex(pc.utf8_lower(cells), *_RUN_TOGETHER), DATE)
    clock = _clock(parts)
    readings = [_days(parts, order) + clock for order in ("dmy", "mdy", "ymd")]
    most = max(np.isfinite(times).sum() for times in readings)
    readings = [times for times in readings if np.isfinite(times).sum() == most]
    # A day that is taken for the year scatters the rows over many years, even in 24.01.31 or 24-Jan-31.
    fewest, turned = min(map(_years, readings)), _days(parts, "always ymd") + clock
    if np.isfinite(turned).sum() >= most and _years(turned) < fewest - 1:
        return [turned]
    left = {times.tobytes(): times for times in readings if _years(times) <= fewest + 1}
    return sorted(left.values(), key=lambda times: np.fmax.reduce(times) - np.fmin.reduce(times))


def _years(times: Column) -> int:
    return len(np.unique(times.astype("datetime64[Y]")))


def from_digits(column: Column) -> Column | None:
    """Times such as 20240131063000, or counted from 1970. None unless nearly every cell is one."""
    cells = pa.array(column, from_pandas=True)
    if column.dtype.kind == "f":
        cells = pc.floor(cells).cast(pa.int64(), safe=False).cast(pa.string())
    digits = pc.replace_substring_regex(cells, r"[-T_ :Z]", "")
    digits = pc.if_else(pc.match_substring_regex(digits, r"^\d{8,19}$"), digits, None)
    stamps = pc.utf8_slice_codeunits(pc.utf8_rpad(digits, 14, "0"), 0, 14)
    readings = [pc.strptime(stamps, "%Y%m%d%H%M%S", "ms", error_is_null=True).to_numpy(zero_copy_only=False)]
    count = column if column.dtype.kind == "f" else digits.cast(pa.float64()).to_numpy(zero_copy_only=False)
    readings += [np.round(count * ms).clip(0, 1e15).astype("datetime64[ms]") for ms in (1e3, 1, 1e-3, 1e-6)]
    filled = np.count_nonzero(column > 0 if column.dtype.kind == "f" else column)
    for times in readings:
        plausible = (times > _PLAUSIBLE[0]) & (times < _PLAUSIBLE[1])
        if plausible.sum() > 0.95 * filled:
            return np.where(plausible, times, _NO_TIME)
    return None


def parse_clocks(cells: Column) -> Column:
    """Times of day as timedelta64[ms] since midnight, NaT where a cell is none."""
    parts = _parts(pc.utf8_lower(pa.chunked_array([cells], pa.string())), rf"^(?:tod#)?{_CLOCK}$")
    return np.where(_among(parts["hour"], ""), np.timedelta64("NaT", "ms"), _clock(parts))


def _parts(cells: pa.ChunkedArray, pattern: str) -> dict[str, pa.Array]:
    found = pc.extract_regex(cells, pattern).combine_chunks()
    return {field.name: part.fill_null("") for field, part in zip(found.type, found.flatten(), strict=True)}


def as_times(times: pa.ChunkedArray) -> Column:
    return np.asarray(times.to_numpy()).astype("datetime64[ms]")


def from_serials(days: Column) -> Column | None:
    """A spreadsheet counts days from the end of 1899. Its sums are good to about a second."""
    times = np.datetime64("1899-12-30", "ms") + np.round(days * 86400).clip(0, 1e12).astype("timedelta64[s]")
    return times if _PLAUSIBLE[0] < np.fmin.reduce(times) and np.fmax.reduce(times) < _PLAUSIBLE[1] else None


def _ints(part: pa.Array) -> Ints:
    coded = part.dictionary_encode()
    values = [int(_MONTHS.get(text, text) or 0) for text in coded.dictionary.to_pylist()]
    return np.array(values, dtype=np.int64)[np.asarray(coded.indices, dtype=np.intp)]


def _among(part: pa.Array, *texts: str) -> NDArray[np.bool_]:
    return np.asarray(pc.is_in(part, pa.array(texts)))


def _days(parts: dict[str, pa.Array], order: str) -> Column:
    """Each cell's day. `order` counts only for a cell that does not show its own."""
    first, second, third = (_ints(parts[name]) for name in ("first", "second", "third"))
    named_first = _among(parts["first"], *_MONTHS)
    free = ~(named_first | _among(parts["second"], *_MONTHS) | _among(parts["mark"], ".") | (first > 999))
    year_first = (first > 999) | (free & (order == "ymd")) | (order == "always ymd")
    month_first = named_first | (free & (order == "mdy"))
    year = np.where(year_first, first, third)
    year += np.select([year < 70, year < 100], [2000, 1900])
    month = np.where(month_first, first, second)
    day = np.select([year_first, month_first], [third, second], first)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    real = (year >= 1900) & (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    return np.where(real, days, _NO_TIME)


def _clock(parts: dict[str, pa.Array]) -> Column:
    """The time since midnight, NaT if no clock can show it."""
    hour, minute, seconds = (_ints(parts[name]) for name in ("hour", "minute", "seconds"))
    possible = (hour <= 24) & (minute < 60) & (seconds <= 60)
    hour = np.where(_among(parts["half"], "am"), hour % 12, hour)
    hour = np.where(_among(parts["half"], "pm"), hour % 12 + 12, hour)
    zone = _ints(parts["zone"]) * 60 + _ints(parts["zone_minute"])
    zone = np.where(_among(parts["sign"], "-"), -zone, zone)
    part = _ints(pc.utf8_slice_codeunits(pc.utf8_rpad(parts["part"], 3, "0"), 0, 3))
    milliseconds = ((hour * 60 + minute - zone) * 60 + seconds) * 1000 + part
    return np.where(possible, milliseconds, np.nan).astype("timedelta64[ms]")
