"""Which of a source's cells are the table: its header, its units, its columns and its rows of data."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from millside.errors import MillsideError
from millside.text import TOTAL, bare_name
from millside_compile.tables.cells import means_no_reading, means_nothing, tidy
from millside_compile.tables.dates import is_date
from millside_compile.tables.numbers import readings
from millside_compile.tables.table import Column

Cells = dict[str, pa.ChunkedArray]  # by the column's name

TOP_ROWS = 120  # the header is looked for in the upper half of these
MOST_SUMMARY_ROWS = 6

_UNIT = (
    r"[kmcdµμu]?m[23]?|[kmµμ]?(g|n|nm|w|wh|pa|v|a|s|hz|bar|j|l)|t|°[cf]?|deg[cf]?|[ckfh]|grad|(wt|mass)?\.?%|ppm"
    r"|sec|min|hr|rpm|mpm|gsm|u|in|ft|lb|psi|1|units?|text|einheit|单位|毫米|微米|米|秒|吨|度|千牛"
)
UNITS = re.compile(rf"[\[(].*[\])]|({_UNIT})([/*·]({_UNIT}|nm3))*")
_CHANNEL = re.compile(r"\[\d+[:.]\d+\]")  # iba's module and signal numbers
_SUMMARY = re.compile(rf"({TOTAL}|mean|min(imum)?|max(imum)?|count):?")


@dataclass
class Sheet:
    """A source's cells, column by column. Only Parquet brings types; the others give text."""

    names: list[str]  # empty if there is no header
    columns: list[pa.ChunkedArray] = field(default_factory=list)
    units: dict[int, str] = field(default_factory=dict)
    mark: str = "."  # the decimal mark that goes with this kind of file
    notes: list[str] = field(default_factory=list)


class _Row:
    """One of the top rows, with the positions of its numbers and dates (`values`) and of its other text."""

    def __init__(self, raw: Sequence[str]) -> None:
        self.cells = [tidy(cell) for cell in raw]
        self.values = {at for at, cell in enumerate(self.cells) if readings(cell) or is_date(cell)}
        is_gap = means_no_reading if self.values else means_nothing  # "error" and "x" are also names
        self.words = {at for at, cell in enumerate(self.cells) if at not in self.values and not is_gap(cell)}

    def distinct_words(self, among: set[int]) -> set[str]:
        return {self.cells[at] for at in self.words & among}

    def is_mostly(self, pattern: re.Pattern[str], among: set[int]) -> bool:
        cells = [bare_name(self.cells[at]) for at in self.words & among]
        return 2 * sum(bool(pattern.fullmatch(cell)) for cell in cells) > len(cells)

    def is_units(self, measured: set[int]) -> bool:
        if not self.words | self.values:
            return set(self.cells) <= {"", "-", "[-]"}
        return self.is_mostly(UNITS, measured) and len(self.values) <= len(self.words & measured) // 3

    def is_caption(self, measured: set[int]) -> bool:
        """More of the header, such as the names in a second language."""
        words = [word for word in self.distinct_words(measured) if not means_no_reading(word)]
        return not self.values and len(words) > 1


def find_heading(top: Mapping[int, Sequence[str]]) -> tuple[Sheet, list[int]]:
    """From the top rows by their line numbers: a sheet with no columns yet, and which rows are data."""
    rows = {at: _Row(raw) for at, raw in top.items() if "".join(raw).strip()}
    body = list(rows.values())[len(rows) // 2 :]
    valued = Counter(at for row in body for at in row.values)
    worded = Counter(at for row in body for at in row.words)
    used = {*valued, *worded}
    measured = {at for at in used if 2 * valued[at] >= worded[at]}
    wide = [at for at, row in rows.items() if 2 * len((row.values | row.words) & used) > len(used)]
    header = _find_header(rows, wide or list(rows), measured, used)
    if header is None:  # any words above the data are then a header that does not fit, and is refused
        start = min((at for at, row in rows.items() if row.values or at in wide), default=0)
        header = max((at for at, row in rows.items() if at < start and row.words), default=None)
    if header is None:
        note = "found no header, so the columns are named Column_0, Column_1 and so on"
        return Sheet([], notes=[note]), [at for at in rows if at >= start]
    sheet = Sheet(rows[header].cells)
    if len(sheet.names) > len(body[-1].cells) == sum(map(bool, sheet.names)):  # a doubled separator
        sheet.names = list(filter(None, sheet.names))
    data, details = [at for at in rows if at > header], _details(rows, header, measured)
    while data:
        row = rows[data[0]]
        if not sheet.units and row.is_units(measured):
            units = ("" if means_nothing(cell) else cell.strip("[]() ") for cell in row.cells)
            sheet.units = dict(enumerate(units))
        elif not row.is_caption(measured) and data[0] not in details:
            break
        del data[0]
    if skipped := len(rows) - len(data) - (2 if sheet.units else 1):
        sheet.notes.append(f"skipped {skipped} line(s) of text above the data")
    return sheet, data


def _details(rows: dict[int, _Row], header: int, measured: set[int]) -> set[int]:
    """Lines such as `frames;120` under the header: each has a word of its own where the rows have values."""
    keys = {at: row.cells[0] for at, row in rows.items() if at > header and 0 in row.words & measured}
    own = {at for at, key in keys.items() if [*keys.values()].count(key) == 1 and not re.search(r"\d", key)}
    return {at for at in own if len(own) > 2 or len(rows[at].cells) < len(rows[header].cells)}


def _find_header(rows: dict[int, _Row], wide: list[int], measured: set[int], used: set[int]) -> int | None:
    """The header is the row with the most different words above the columns that hold values."""
    if not wide:
        return None
    first = [cell for cell in rows[wide[0]].cells if cell]
    if not measured or (len(first) > 2 and first == [str(at) for at in range(len(first))]):
        return wide[0]  # nothing but text, or the numbered columns of a data frame
    candidates = [
        at
        for at in wide[: TOP_ROWS // 2]
        if len(rows[at].distinct_words(measured)) > (0 if at == wide[0] else len(measured) // 2)
        or (rows[at].words >= measured and at - 1 in rows and not rows[at - 1].values)
    ]

    def rank(at: int) -> tuple[bool, int, bool]:
        row = rows[at]
        named = not (row.is_mostly(_CHANNEL, used) or (at != wide[0] and row.is_mostly(UNITS, used)))
        return named, len(row.words) + len(row.distinct_words(row.words)), at + 1 in rows

    return max(candidates, key=rank, default=None)


def table_cells(sheet: Sheet) -> tuple[Cells, dict[str, str]]:
    """The rows of data in each column that has a name, and the units."""
    sheet.columns = sheet.columns or [pa.chunked_array([], pa.string()) for _ in sheet.names]
    names = _column_names(sheet)
    cells = {name: sheet.columns[at] for at, name in names.items()}
    units = {name: unit for at, name in names.items() if (unit := sheet.units.get(at))}
    if cells and all(pa.types.is_string(column.type) for column in cells.values()):
        other = _other_rows(sheet, list(names))
        cells = {name: column.filter(~other) for name, column in cells.items()} if other.any() else cells
    sheet.columns.clear()  # so that the text can be freed as the columns are typed
    return cells, units


def _column_names(sheet: Sheet) -> dict[int, str]:
    """By position. Columns that share a name are all renamed, so that it cannot get the wrong one."""
    columns = sheet.columns
    names = {at: " ".join(name.split()) for at, name in enumerate(sheet.names) if name.strip()}
    nameless = (at for at in range(len(columns)) if at not in names)
    unnamed = [at for at in nameless if "".join(sample_of(columns[at])).strip()]  # and not empty
    if not sheet.names:
        return {at: f"Column_{at}" for at in unnamed}
    if any(at >= len(columns) for at in names) or any(at >= len(sheet.names) for at in unnamed):
        raise MillsideError(f"the header has {len(sheet.names)} fields, but the rows have {len(columns)}.")
    sheet.notes += [f"skipped column {at + 1}, which has no name" for at in unnamed]
    for name in [name for name, count in Counter(names.values()).items() if count > 1]:
        first, *others = (at for at in names if names[at] == name)
        if not all(columns[at].equals(columns[first]) for at in others):  # exact copies are one column
            names |= {at: f"{name} (column {at + 1})" for at in (first, *others)}
            sheet.notes.append(f"several columns are named {name!r}; the first is now {names[first]!r}")
    return names


def _other_rows(sheet: Sheet, named: list[int]) -> Column:
    """Those that are empty or repeat the heading, as in files that were pasted together, and totals."""
    columns, names = [sheet.columns[at] for at in named], dict(enumerate(sheet.names))
    other = np.ones(len(columns[0]), dtype=bool)
    for at, cells in zip(named, columns, strict=True):
        heading = ["", names.get(at, "").strip("[]() "), sheet.units.get(at, "")]
        left = pc.utf8_trim(cells.filter(other).fill_null(""), " \t\xa0\ufeff[]()")
        other[other] = np.asarray(pc.is_in(left, pa.array(heading)))
        if not other.any():
            break
    if other.any():
        sheet.notes.append(f"skipped {other.sum():,} row(s) that are empty or repeat the header")
    for row in reversed(np.flatnonzero(~other)[-MOST_SUMMARY_ROWS:]):
        label = next(filter(None, (tidy(cells[row].as_py() or "") for cells in columns)), "")
        if not _SUMMARY.fullmatch(bare_name(label)):
            break
        if sum(pc.sum(pc.equal(cells, label)).as_py() or 0 for cells in columns) > 1:
            break  # a value that other rows have too
        sheet.notes.append(f"skipped the row {label!r} at the end")
        other[row] = True
    return other


def sample_of(cells: pa.ChunkedArray) -> list[str]:
    """Some of the filled cells, from the whole length of the column."""
    if not pa.types.is_string(cells.type) or cells.null_count == len(cells):
        return []
    filled = cells.drop_null()
    return [filled[at].as_py() for at in np.linspace(0, len(filled) - 1, min(200, len(filled)), dtype=int)]
