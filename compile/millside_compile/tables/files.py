"""Opens a file of any supported kind as Arrow columns. Only Parquet brings types; the others give text."""

import csv
import os
import re
import zipfile
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from millside.errors import MillsideError
from millside_compile.tables.cells import STORED_NUMBER
from millside_compile.tables.layout import TOP_ROWS, Layout, find_layout

MAX_BYTES = 2 * 2**30
MAX_COLUMNS = 2000
MAX_CELLS = 500_000_000
MAX_SHEET_CELLS = 80_000_000
MAX_LINE = 2**20


@dataclass
class Sheet:
    layout: Layout
    columns: list[pa.ChunkedArray]
    mark: str = "."  # the decimal mark that goes with this kind of file
    notes: list[str] = field(default_factory=list)


def open_sheet(path: Path) -> Sheet:
    """The kind of file is told by its first bytes, as exports often carry the wrong extension."""
    _limit(path.stat().st_size, MAX_BYTES, "bytes")
    data = path.read_bytes()
    if data.startswith(b"PAR1") and b"\0" in data:
        return _parquet(data)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _workbook(path)
    encoding = os.environ.get("MILLSIDE_ENCODING") or "utf-8-sig"
    try:
        data = data.decode(encoding).encode()
    except (UnicodeError, LookupError) as error:
        raise MillsideError(
            f"it is not xlsx, Parquet or text in the expected encoding ({error}). Save it as 'CSV UTF-8', "
            "or name its encoding: MILLSIDE_ENCODING=cp1252 (western Windows), gbk (Chinese) or utf-16."
        ) from None
    return _delimited(data)


def _limit(count: int, most: int, what: str) -> None:
    if count > most:
        raise MillsideError(f"it has {count:,} {what}, and the limit for one file is {most:,}.")


def _parquet(data: bytes) -> Sheet:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(pa.BufferReader(data))
    _limit(file.metadata.num_columns, MAX_COLUMNS, "columns")
    _limit(file.metadata.num_columns * file.metadata.num_rows, MAX_CELLS, "cells")
    table = file.read()
    names = [" ".join(name.split()) for name in table.column_names]
    return Sheet(Layout(names, [], 0, 0), table.columns)


def _workbook(path: Path) -> Sheet:
    try:
        from python_calamine import CalamineError, CalamineWorkbook
    except ImportError:
        raise MillsideError("reading a workbook needs millside[compile]. Or save it as CSV.") from None
    try:
        _check_workbook_size(path)
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names]
        sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    except (CalamineError, zipfile.BadZipFile, ValueError) as error:
        raise MillsideError(f"it cannot be opened as a workbook ({error}).") from None
    _limit(sheet.width, MAX_COLUMNS, "columns")
    others = [other for other in sheets if other is not sheet and other.height]
    if twins := [other.name for other in others if other.width == sheet.width and other.height > 1]:
        raise MillsideError(
            f"sheets {sheet.name!r} and {twins[0]!r} both look like the table. Save each in its own file."
        )
    rows = ([_cell_text(cell) for cell in row] for row in (sheet.iter_rows() if sheet.height else ()))
    batch = list(islice(rows, TOP_ROWS))
    layout = find_layout(batch)
    batch = batch[layout.start :]
    chunks = []
    while batch:
        chunks.append(
            [pa.array([cell or None for cell in cells], pa.string()) for cells in zip_longest(*batch)]
        )
        batch = list(islice(rows, 10_000))
    notes = [f"read sheet {sheet.name!r}, the largest"] if others else []
    return Sheet(layout, [pa.chunked_array(parts) for parts in zip(*chunks, strict=True)], notes=notes)


def _check_workbook_size(path: Path) -> None:
    """A sheet is loaded as a full rectangle, so one stray cell far away can take all memory."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        _limit(sum(part.file_size for part in archive.infolist()), 2 * MAX_BYTES, "bytes unpacked")
        for name in archive.namelist():
            with archive.open(name) as part:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', part.read(4096))
            if corner:
                width = sum((letter - 64) * 26**at for at, letter in enumerate(reversed(corner[1])))
                _limit(width * int(corner[2]), MAX_SHEET_CELLS, "cells up to the last one in use")


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e18 else f"{cell!r}{STORED_NUMBER}"
    return str(cell)


def _delimited(data: bytes) -> Sheet:
    lines = [line[0] for line in islice(re.finditer(rb"[^\r\n]+(\r\n?|\n)?|\r\n?|\n", data), TOP_ROWS)]
    _limit(max(map(len, lines), default=0), MAX_LINE, "bytes in one line")
    delimiter, width = _find_delimiter([line.decode() for line in lines])
    _limit(width, MAX_COLUMNS, "columns")
    reader = csv.reader((line.decode() for line in lines), delimiter=delimiter, skipinitialspace=True)
    top = [(row, reader.line_num) for row in reader]
    layout = find_layout([row for row, _ in top])
    offset = sum(map(len, lines[: top[layout.start - 1][1]])) if layout.start else 0
    widths = Counter(len(row) for row, _ in top[layout.start :] if "".join(row).strip())
    if not widths:
        return Sheet(layout, [])
    # Of equally common widths, the header's is the right one.
    width = max(widths, key=lambda width: (widths[width], width == len(layout.names)))
    notes: list[str] = []
    columns = _parse(data, offset, delimiter, width, notes)
    return Sheet(layout, columns, "," if delimiter == ";" else ".", notes)


def _find_delimiter(lines: list[str]) -> tuple[str, int]:
    """The delimiter that splits the most rows alike, and into how many fields. Commas lose a tie."""

    def agreement(delimiter: str) -> tuple[int, int]:
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 1))

    found = {delimiter: agreement(delimiter) for delimiter in "\t;|,"}
    best = max(found, key=lambda delimiter: found[delimiter][0])
    return best, found[best][1]


def _parse(data: bytes, offset: int, delimiter: str, width: int, notes: list[str]) -> list[pa.ChunkedArray]:
    ragged: list[str] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f"{delimiter} \t`\0\x1a"):
            ragged.append(row.text)
        return "skip" if len(ragged) < 100 else "error"

    names, quoted = [str(at) for at in range(width)], b'"' in data
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)[offset:]),
            pyarrow.csv.ReadOptions(column_names=names, block_size=8 * MAX_LINE),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=quoted, invalid_row_handler=on_ragged
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        )
    except pa.ArrowInvalid:
        _refuse_ragged(data, offset, ragged, width)
        raise
    for line in reversed(data[-MAX_LINE:].decode(errors="ignore").splitlines()):
        if line in ragged and line.count(delimiter) < width - 1:
            ragged.remove(line)
            notes.append(f"skipped a short line at the end: {line[:40]!r}")
        elif line.strip(f"{delimiter} \t`\0\x1a"):
            break
    _refuse_ragged(data, offset, ragged, width)
    if quoted:
        _refuse_open_quotes(table.columns, delimiter)
    return list(table.columns)


def _refuse_ragged(data: bytes, offset: int, ragged: list[str], width: int) -> None:
    """Which value of such a row belongs to which column is anyone's guess."""
    if ragged:
        whole_line = re.compile(rb"(?<![^\r\n])%s(?![^\r\n])" % re.escape(ragged[0][:2000].encode()))
        at = found.start() if (found := whole_line.search(data, offset)) else data.find(ragged[0].encode())
        line = max(data.count(b"\n", 0, at), data.count(b"\r", 0, at)) + 1
        raise MillsideError(
            f"line {line} does not have the {width} fields of the other rows: {ragged[0][:60]!r}. "
            "Look there for a missing or extra separator or an unclosed quote."
        )


def _refuse_open_quotes(columns: list[pa.ChunkedArray], delimiter: str) -> None:
    """A stray quote swallows whole rows into one cell, and the row may still have the right width."""
    swallowed = rf"[\r\n]([^\r\n{delimiter}]*[{delimiter}]){{{min(len(columns) - 1, 100)}}}"
    for column in columns:
        for chunk in column.chunks:
            text = chunk.buffers()[2].to_pybytes()
            if b"\n" in text or b"\r" in text:
                for cell in chunk.drop_null().to_pylist():
                    if re.search(swallowed, cell):
                        raise MillsideError(f"a quote is opened and not closed before {cell[:40]!r}.")
