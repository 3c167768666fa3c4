"""Dates and times. A time with a zone becomes UTC; one without stays as the plant's clock showed it."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from millside.errors import MillsideError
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
    rf"(?:[-t_, ]+{_CLOCK})?\x22?[\s\x00]*$"
)


def is_date(cell: str) -> bool:
    return re.match(DATE, cell.lower()) is not None


def parse_dates(cells: pa.ChunkedArray) -> Column:
    """The column as datetime64[ms], NaT where a cell is no date."""
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            return as_times(cells.cast(pa.timestamp("us", zone)))
    parts = _parts(cells, DATE)
    year, month, day = _calendar(parts, cells)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    clock, possible = _clock(parts)
    real = possible & (year >= 1900) & (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    return np.where(real, days + clock.astype("timedelta64[ms]"), np.datetime64("NaT", "ms"))


def parse_clocks(cells: Column) -> Column:
    """Times of day as timedelta64[ms] since midnight, NaT where a cell is none."""
    parts = _parts(pa.chunked_array([pa.array(cells, pa.string())]), rf"^(?:tod#)?{_CLOCK}$")
    clock, possible = _clock(parts)
    real = possible & ~_among(parts["hour"], "")
    return np.where(real, clock.astype("timedelta64[ms]"), np.timedelta64("NaT", "ms"))


def _parts(cells: pa.ChunkedArray, pattern: str) -> dict[str, pa.Array]:
    found = pc.extract_regex(pc.utf8_lower(cells), pattern).combine_chunks()
    return {field.name: part.fill_null("") for field, part in zip(found.type, found.flatten(), strict=True)}


def as_times(times: pa.ChunkedArray) -> Column:
    return np.asarray(times.to_numpy()).astype("datetime64[ms]")


def from_serials(days: Column) -> Column:
    """A spreadsheet counts days from the end of 1899. Its sums are good to about a second."""
    times: Column = np.datetime64("1899-12-30", "ms") + np.round(days * 86400).astype("timedelta64[s]")
    return times


def _ints(part: pa.Array) -> Ints:
    coded = part.dictionary_encode()
    values = [int(_MONTHS.get(text, text) or 0) for text in coded.dictionary.to_pylist()]
    return np.array(values, dtype=np.int64)[np.asarray(coded.indices, dtype=np.intp)]


def _among(part: pa.Array, *texts: str) -> NDArray[np.bool_]:
    return np.asarray(pc.is_in(part, pa.array(texts)))


def _calendar(parts: dict[str, pa.Array], cells: pa.ChunkedArray) -> tuple[Ints, Ints, Ints]:
    first, second, third = (_ints(parts[name]) for name in ("first", "second", "third"))
    year_first = first > 999
    month_first = _among(parts["first"], *_MONTHS)
    day_first = _among(parts["second"], *_MONTHS) | _among(parts["mark"], ".")
    unsettled = (first > 0) & ~(year_first | month_first | day_first)
    # With a short year, 24/01/31 proves nothing: it may be year first too.
    shows_day_first = np.any(unsettled & (first > 12) & (second <= 12) & (third > 999))
    shows_month_first = np.any(unsettled & (second > 12) & (first <= 12))
    doubtful = unsettled & ((first != second) | (third < 999))
    if shows_day_first == shows_month_first and doubtful.any():
        raise MillsideError(
            f"{cells[int(doubtful.argmax())].as_py().strip()!r} can be read as more than one date, and the "
            "others do not settle the order of day and month. Write dates like 2024-01-31, or save as xlsx."
        )
    month_first = month_first | (unsettled & shows_month_first)
    year = np.where(year_first, first, third)
    year = np.where(year < 70, year + 2000, year)
    year = np.where(year < 100, year + 1900, year)
    day = np.where(month_first, second, first)
    day = np.where(year_first, third, day)
    return year, np.where(month_first, first, second), day


def _clock(parts: dict[str, pa.Array]) -> tuple[Ints, NDArray[np.bool_]]:
    """Milliseconds since midnight, and whether a clock can show that time."""
    hour, minute, seconds = (_ints(parts[name]) for name in ("hour", "minute", "seconds"))
    possible = (hour <= 24) & (minute < 60) & (seconds <= 60)
    hour = np.where(_among(parts["half"], "am"), hour % 12, hour)
    hour = np.where(_among(parts["half"], "pm"), hour % 12 + 12, hour)
    zone = _ints(parts["zone"]) * 60 + _ints(parts["zone_minute"])
    zone = np.where(_among(parts["sign"], "-"), -zone, zone)
    part = _ints(pc.utf8_slice_codeunits(pc.utf8_rpad(parts["part"], 3, "0"), 0, 3))
    return ((hour * 60 + minute - zone) * 60 + seconds) * 1000 + part, possible
