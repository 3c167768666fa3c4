"""Opens a file of any supported kind as a sheet."""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain, islice, zip_longest
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from millside.errors import MillsideError
from millside.system.encoding import decode
from millside_compile.tables.cells import STORED_NUMBER
from millside_compile.tables.layout import TOP_ROWS, Sheet, find_heading
from millside_compile.tables.percents import column_number, percent_cells

MAX_BYTES = 2 * 2**30
MAX_COLUMNS = 2000
MAX_CELLS = 500_000_000
MAX_SHEET_CELLS = 80_000_000
MAX_LINE = 2**20
MOST_FOOTER_LINES = 100
_BLANK = " \t\r\n;,|`\0\x1a"  # a line of these alone holds nothing
_WINCC_EVENT = re.compile(rb"(?<![^\r\n])[^\r\n$]*\$RT_\w+\$[^\r\n]*")  # such as $RT_OFF$ or $RT_COUNT$
_ZIP, _XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def open_sheet(path: Path) -> Sheet:
    """The kind of file is told by its first bytes, as exports often carry the wrong extension."""
    check_limit(path.stat().st_size, MAX_BYTES, "bytes")
    data = path.read_bytes()
    if data.startswith(b"PAR1") and b"\0" in data:
        return _parquet(data)
    if data.startswith((_ZIP, _XLS)):
        return _workbook(data)
    return _delimited(decode(data).encode())


def check_limit(count: int, most: int, what: str) -> None:
    if count > most:
        raise MillsideError(f"it has {count:,} {what}, and the limit for one file is {most:,}.")


def _parquet(data: bytes) -> Sheet:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(pa.BufferReader(data))
    check_limit(file.metadata.num_columns, MAX_COLUMNS, "columns")
    check_limit(file.metadata.num_columns * file.metadata.num_rows, MAX_CELLS, "cells")
    table, sheet = file.read(), Sheet([])
    for name, cells in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_nested(cells.type) or "binary" in str(cells.type):
            sheet.notes.append(f"column {name!r}: skipped, as it holds {cells.type}")
        elif not name.startswith("__index_level_"):
            sheet.names.append(name)
            sheet.columns.append(_plain(cells))
    return sheet


def _plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A Parquet column as numbers, times or strings."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if pa.types.is_duration(cells.type):
        return pa.chunked_array([cells.to_numpy() / np.timedelta64(1, "s")])
    if pa.types.is_decimal(cells.type) and cells.type.scale:
        return cells.cast(pa.string()).cast(pa.float64())
    if pa.types.is_integer(cells.type) and (pc.max(cells).as_py() or 0) > 2**53:
        return cells.cast(pa.string())
    keeps = (pa.types.is_floating, pa.types.is_integer, pa.types.is_timestamp, pa.types.is_date)
    return cells if any(test(cells.type) for test in keeps) else cells.cast(pa.string())


def _workbook(data: bytes) -> Sheet:
    from python_calamine import CalamineWorkbook

    percents = defaultdict[int, set[int]](set)  # each column's rows
    try:
        archive = _checked_archive(data) if data.startswith(_ZIP) else None
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        pages = [book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names]
        page, *others = sorted(pages, key=lambda page: -page.height * page.width)
        _, left = page.start or (0, 0)
        for number, column in percent_cells(data, archive, page.name):
            percents[column - left].add(number)
    except MillsideError:
        raise
    except Exception as error:  # each library has its own
        raise MillsideError(f"it cannot be opened as a workbook ({error}). Save it as xlsx or CSV.") from None
    check_limit(page.width, MAX_COLUMNS, "columns")
    if twins := [other.name for other in others if other.width == page.width and other.height > 1]:
        raise MillsideError(
            f"sheets {page.name!r} and {twins[0]!r} both look like the table. Save each in its own file."
        )
    rows = (
        [cell_text(cell, number in percents.get(at, ())) for at, cell in enumerate(row)]
        for number, row in enumerate(page.iter_rows() if page.height else ())
    )
    top = dict(islice(((at, row) for at, row in enumerate(rows) if any(row)), TOP_ROWS))
    sheet, data_rows = find_heading(top)
    sheet.columns = text_columns(chain((top[at] for at in data_rows), rows))
    sheet.units |= dict.fromkeys(percents, "%")
    if any(other.height for other in others):
        sheet.notes.append(f"read sheet {page.name!r}, the largest")
    return sheet


def _checked_archive(data: bytes) -> ZipFile:
    """A sheet is loaded as a full rectangle, so one stray cell far away can take all memory."""
    archive = ZipFile(io.BytesIO(data))
    check_limit(sum(part.file_size for part in archive.infolist()), 2 * MAX_BYTES, "bytes unpacked")
    for name in archive.namelist():
        if corner := re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', archive.open(name).read(4096)):
            width = column_number(corner[1].decode())
            check_limit(width * int(corner[2]), MAX_SHEET_CELLS, "cells up to the last one in use")
    return archive


def cell_text(cell: object, in_percent: bool = False) -> str:
    """A cell that shows 10.5 % holds 0.105. Saved as text it would be 10.5, and so it is here."""
    if cell is None or isinstance(cell, bytes | memoryview):
        return ""
    if in_percent and isinstance(cell, int | float):
        cell = round(cell * 100, 12)
    if isinstance(cell, Decimal) and cell.as_tuple().exponent != 0:
        cell = float(cell)
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e18 else f"{cell!r}{STORED_NUMBER}"
    return str(cell)


def text_columns(rows: Iterator[list[str]]) -> list[pa.ChunkedArray]:
    chunks: list[list[pa.Array]] = []
    while batch := list(islice(rows, 10_000)):
        check_limit(10_000 * len(chunks) * len(batch[0]), MAX_CELLS, "cells or more")
        columns = zip_longest(*batch)
        chunks.append([pa.array([cell or None for cell in cells], pa.string()) for cells in columns])
    return [pa.chunked_array(parts) for parts in zip(*chunks, strict=True)]


def _delimited(data: bytes) -> Sheet:
    data, events = _WINCC_EVENT.subn(b"", data) if b"$RT_" in data else (data, 0)
    numbered = enumerate(io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""))
    filled = ((at, line) for at, line in numbered if line.replace('""', "").strip(_BLANK))
    lines = dict(islice(filled, TOP_ROWS))
    check_limit(max(map(len, lines.values()), default=0), MAX_LINE, "bytes in one line")
    splits = {delimiter: dict(_split(lines, delimiter)) for delimiter in "\t;|,"}  # commas lose a tie
    delimiter = max(splits, key=lambda delimiter: _rows_alike(splits[delimiter]))
    top = splits[delimiter]
    check_limit(max(map(len, top.values()), default=0), MAX_COLUMNS, "columns")
    sheet, data_rows = find_heading(top)
    if events:
        sheet.notes.append(f"skipped {events:,} of WinCC's $RT_...$ lines")
    if widths := Counter(len(top[at]) for at in data_rows):
        # Of equally common widths, the header's is the right one.
        width = max(widths, key=lambda width: (widths[width], width == len(sheet.names)))
        sheet.columns = _parse(data, data_rows[0], delimiter, width, sheet.notes)
        sheet.mark = "," if delimiter == ";" else "."
    return sheet


def _split(lines: dict[int, str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the number of the line where it starts."""
    reader = csv.reader(lines.values(), delimiter=delimiter, skipinitialspace=True)
    while reader.line_num < len(lines):
        yield list(lines)[reader.line_num], next(reader)


def _rows_alike(rows: dict[int, list[str]]) -> int:
    """The most rows that have one number of fields."""
    return max(Counter(len(row) for row in rows.values() if len(row) > 1).values(), default=0)


def _parse(data: bytes, start: int, delimiter: str, width: int, notes: list[str]) -> list[pa.ChunkedArray]:
    """Short lines at the end are skipped. In any other of the wrong width, a value's column is a guess."""
    ragged: list[str] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(_BLANK):
            ragged.append(row.text)
        return "skip"

    names, quoted = [str(at) for at in range(width)], b'"' in data
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(skip_rows=start, column_names=names, block_size=8 * MAX_LINE),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=quoted, invalid_row_handler=on_ragged
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        ),
    )
    last = [line for line in data[-MAX_LINE:].decode(errors="ignore").splitlines() if line.strip(_BLANK)]
    for line in reversed(last[-MOST_FOOTER_LINES:]):
        if line not in ragged or line.count(delimiter) >= width - 1:
            break
        ragged.remove(line)
        notes.append(f"skipped a short line at the end: {line[:40]!r}")
    if ragged:
        number = data.splitlines().index(ragged[0].encode().splitlines()[0], start) + 1
        raise MillsideError(
            f"line {number} does not have the {width} fields of the other rows: {ragged[0][:60]!r}. "
            "Look there for a missing or extra separator or an unclosed quote."
        )
    # A stray quote swallows whole rows into one cell, and the row may still have the right width.
    swallowed = rf"[\r\n]([^\r\n{delimiter}]*[{delimiter}]){{{min(width - 1, 100)}}}"
    for column in table.columns if quoted else ():
        if len(cells := column.filter(pc.match_substring_regex(column, swallowed))):
            raise MillsideError(f"a quote is opened and not closed before {cells[0].as_py()[:40]!r}.")
    return list(table.columns)
