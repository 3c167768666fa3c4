"""Gives a column of cells its type: numbers, times or text."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from millside.errors import MillsideError
from millside.text import bare_name
from millside_compile.tables.cells import means_no_reading, means_nothing, tidy
from millside_compile.tables.dates import as_times, date_readings, from_digits, from_serials, is_date
from millside_compile.tables.layout import UNITS
from millside_compile.tables.numbers import blank_codes, parse_numbers, readings
from millside_compile.tables.table import Column, Table

_DATE_NAME = re.compile(r"(date)?time(stamp|ms)?|zeit(stempel)?|时间|.*date|.*datum|.*日期")
_TIME_WORD = re.compile(
    r"time|date|stamp|epoch|unix|utc|start|begin|created|zeit|datum|时间|日期|ende?d?$"
    r"|(\b|_)(t|ts|dt|tm|at|end|day|tag)(\b|_)"
)
_WITH_UNIT = re.compile(r"\s*-?[\d.,]+( [^\d\s]\S*|%|°[CF])")


def split_unit(cells: pa.ChunkedArray, sample: list[str]) -> tuple[pa.ChunkedArray, str]:
    """Takes off a unit that follows every number, as in "1.5 mm" or "12%", but not as in grade 304L."""
    filled = (cell for cell in sample if not means_no_reading(cell))
    found = _WITH_UNIT.fullmatch(next(filled, ""))
    unit = found[1].strip() if found else ""
    if not UNITS.fullmatch(bare_name(unit)) or not all(cell.endswith(unit) for cell in filled):
        return cells, ""
    return pc.replace_substring_regex(cells, rf"(\d) ?{re.escape(unit)}$", r"\1"), unit


def to_text(cells: pa.ChunkedArray) -> Column:
    coded = cells.cast(pa.large_string()).fill_null("").combine_chunks().dictionary_encode()
    # Most text starts and ends with a letter or digit, and the many cells of an id column then need no care.
    texts = np.array(coded.dictionary.to_pylist(), dtype=object)
    plain = np.asarray(pc.match_substring_regex(coded.dictionary, r"^\w[ -~]*\d$"))
    texts[~plain] = ["" if means_nothing(text) else text for text in map(tidy, texts[~plain])]
    return texts[np.asarray(coded.indices, dtype=np.intp)]


def add_column(table: Table, name: str, cells: pa.ChunkedArray, sample: list[str], mark: str | None) -> None:
    """In the type that its cells have, with what the user should know about it."""
    try:
        column, note = _typed(cells, sample, mark)
        table.columns[name] = _as_named(name, column)
    except MillsideError as error:
        table.columns[name], note = to_text(cells), "kept as text, as it can be read in two ways"
        table.doubts[name] = f"in column {name!r}, {error}"
    if note:
        table.notes.append(f"column {name!r}: {note}")


def _as_named(name: str, column: Column) -> Column:
    """Digits are times only under a name that says so."""
    times = None
    if column.dtype.kind == "f" and _DATE_NAME.fullmatch(bare_name(name)):
        times = from_serials(column / 1e6 if bare_name(name) == "timems" else column)  # as WinCC counts
    if times is None and column.dtype.kind != "M" and _TIME_WORD.search(name.lower()):
        times = from_digits(column)
    return column if times is None else times


def _typed(cells: pa.ChunkedArray, sample: list[str], mark: str | None) -> tuple[Column, str]:
    if pa.types.is_temporal(cells.type):
        return as_times(cells), ""
    if not pa.types.is_string(cells.type):
        numbers = cells.cast(pa.float64(), safe=False).to_numpy().copy()
        return numbers, _report(Counter(blank_codes(numbers)))
    filled = [cell for cell in map(tidy, sample) if not means_no_reading(cell)]
    if _are_ids(filled):
        return to_text(cells), "kept as text, as its digits look like ids"
    dated = 2 * sum(map(is_date, filled)) > len(filled)
    if not dated and len(filled) > 20 and not any(map(readings, filled)):
        return to_text(cells), ""
    values, *others = date_readings(cells) if dated else [parse_numbers(cells, mark)]
    if others:
        cell = cells[int(np.argmax(values.view(int) != others[0].view(int)))].as_py()
        raise MillsideError(
            f"{cell!r} can be read as more than one date, and the others do not settle the order of day and "
            "month. Write dates like 2024-01-31, or save as xlsx."
        )
    unread = _count(cells, np.isnan(values))
    if not _fits(values, unread):
        note = "kept as text, as too many of its cells are not values"
        return to_text(cells), note if np.isfinite(values).any() else ""
    if not dated:
        unread.update(blank_codes(values))
    return values, _report(unread)


def _are_ids(cells: list[str]) -> bool:
    """Digits that would change as a number. Short ones that repeat are padded numbers, such as 0950 mm."""
    if not all(cell.isdigit() for cell in cells):
        return False
    padded = [len(cell) for cell in cells if cell[0] == "0" and len(cell) > 1]
    is_padded = bool(padded) and (max(padded) > 4 or len(set(cells)) == len(cells))
    return is_padded or any(len(cell) > 15 for cell in cells)


def _count(cells: pa.ChunkedArray, chosen: Column) -> Counter[str]:
    counts: Counter[str] = Counter()
    if chosen.sum() > cells.null_count:
        found = cells.filter(chosen).drop_null().value_counts()
        for cell, count in zip(found.field(0).to_pylist(), found.field(1).to_pylist(), strict=True):
            counts[tidy(cell)] += count
    del counts[""]
    return counts


def _fits(values: Column, unread: Counter[str]) -> bool:
    """Whether it is a column of values with a few bad cells, and not of names such as 1008 and DX51."""
    words = [count for text, count in unread.items() if not means_no_reading(text)]
    if not words:
        return True
    good = values[~np.isnan(values)]
    if sum(words) <= min(len(good), max(2, len(good) // 10)):
        return True
    return len(np.unique(good)) > 5 * len(words) + 5


def _report(unread: Counter[str]) -> str:
    examples = ", ".join(f"{text[:20]!r} x {count}" for text, count in unread.most_common(3))
    return f"{unread.total():,} cell(s) treated as missing, such as {examples}" if unread else ""
