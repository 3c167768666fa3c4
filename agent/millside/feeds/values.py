"""What a database's row or a message says about one coil."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from functools import lru_cache

from dateutil.parser import parse

from millside.config.feeds import FeedSettings
from millside.config.inputs import InputRules
from millside.core.records import Value
from millside.text import find_name, written_number

# Raw values, by the line file's names. None is a NULL, and an absent value is left out.
Cells = dict[str, Value | None]

MAX_TEXT = 256
TIME_NAMES = ("time", "timestamp", "ts")
_YEAR_FIRST = re.compile(r"20\d\d([-/.]\d\d?[-/.]\d|\d{4}(\d{6}|\b|T))")
_YEAR_LAST = re.compile(r"\w+[-/. ]\w+[-/., ]+\d\d")
_EPOCHS = 1e9, 4e9  # 2001 to 2096


@dataclass
class Row:
    coil_id: str  # as it is written
    result: Cells = field(default_factory=dict)
    inputs: Cells = field(default_factory=dict)
    time: float | None = None  # s
    dated: bool = True  # whether `time` counts from 1970. Else it only orders a coil's rows
    came_after: float = math.inf  # a time at which a message had not yet come
    id_is_number: bool = False  # then it cannot say how the id is spelt
    flaw: str = ""  # why its result cannot be used
    others: dict[str, str] = field(default_factory=dict)  # the cells that may tell a coil's rows apart

    @property
    def has_result(self) -> bool:
        return any(cell is not None for cell in self.result.values())


def read_row(settings: FeedSettings, cells: Mapping[str, object]) -> Row:
    names = tuple(cells)
    inputs, results = columns_for(settings.inputs, names), columns_for(settings.results, names)
    id_column = column_named((settings.coil_id,), names)
    time_names = TIME_NAMES if settings.time is None else (settings.time,)
    time_column = column_named(time_names, names)
    coil_id = cells[id_column] if id_column else ""
    row = Row(as_text(coil_id), id_is_number=not isinstance(coil_id, str))
    row.inputs = {name: plain(cells[column]) for name, column in inputs.items()}
    row.result = {name: plain(cells[column]) for name, column in results.items()}
    if time_column and time_column not in (*inputs.values(), *results.values()):
        written = as_text(cells[time_column])
        row.time = seconds_in(written)
        if written and row.time is None:
            row.flaw = f"{time_column} is {written!r}, and no time like 2027-01-31 14:05:00"
    read = {id_column, time_column, *inputs.values(), *results.values()}
    row.others = {name: as_text(cell) for name, cell in cells.items() if name not in read}
    return row


def columns_for(wanted: Mapping[str, InputRules], known: tuple[str, ...]) -> dict[str, str]:
    """The source's own spelling of each value that it has."""
    found = {name: column_named((rules.column or name, name), known) for name, rules in wanted.items()}
    return {name: column for name, column in found.items() if column}


@lru_cache(maxsize=256)
def column_named(names: tuple[str, ...], known: tuple[str, ...]) -> str | None:
    return next(filter(None, (find_name(name, known) for name in names)), None)


def plain(cell: object) -> Value | None:
    """A number, a truth or a short text, whatever type the driver or the JSON gave it."""
    if cell is None or isinstance(cell, bool):
        return cell
    if cell in (b"\0", b"\1"):  # a BIT
        return cell == b"\1"
    if isinstance(cell, float) or (isinstance(cell, int | Decimal) and len(str(cell).partition(".")[0]) < 16):
        return float(cell)
    return as_text(cell) or None


def as_text(cell: object) -> str:
    """A whole number keeps all its digits, and gets no decimals."""
    if isinstance(cell, float | Decimal) and abs(float(cell)) < 1e40 and cell == int(cell):
        cell = int(cell)
    data = cell if isinstance(cell, bytes) else str("" if cell is None else cell).encode(errors="replace")
    return data.decode(errors="backslashreplace").strip(" \t\r\n\0")[:MAX_TEXT]


def seconds_in(text: str) -> float | None:
    """A time with no zone is this machine's. Of two readings of a date, the nearer to now is meant."""
    count = written_number(text) or 0
    readings = [count / per_second for per_second in (1, 1e3, 1e6, 1e9)]
    with suppress(ValueError, ArithmeticError):
        if _YEAR_FIRST.match(text):
            readings = [end_of_a_bare_day(parse(text))]
        elif _YEAR_LAST.match(text):
            readings = [end_of_a_bare_day(parse(text, dayfirst=first)) for first in (True, text[2] == ".")]
    possible = [seconds for seconds in readings if _EPOCHS[0] < seconds < _EPOCHS[1]]
    return min(possible, key=lambda seconds: abs(seconds - time.time()), default=None)


def end_of_a_bare_day(when: datetime) -> float:
    is_bare = when.tzinfo is None and when.time() == datetime.min.time()
    return when.timestamp() + (86399 if is_bare else 0)


def raw_input(rules: InputRules, cell: Value | None) -> Value | None:
    """Text stays text unless the line file shows that this is a quantity: grade 007 is not 7."""
    is_quantity = (rules.range or rules.category is False or rules.is_scaled) and not rules.category
    if isinstance(cell, bool):
        return str(cell).lower() if is_quantity and rules.range != (0, 1) else float(cell)
    number = written_number(cell) if is_quantity and isinstance(cell, str) else None
    return cell if number is None else number
