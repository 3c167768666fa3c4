"""Opens a file of any supported kind as Arrow columns. Only Parquet brings types; the others give text."""

import csv
import posixpath
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import TypeVar
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from millside.errors import MillsideError
from millside.system.encoding import decode
from millside_compile.tables.cells import STORED_NUMBER
from millside_compile.tables.layout import TOP_ROWS, Layout, find_layout

MAX_BYTES = 2 * 2**30
MAX_COLUMNS = 2000
MAX_CELLS = 500_000_000
MAX_SHEET_CELLS = 80_000_000
MAX_LINE = 2**20
_LINE = re.compile(rb"[^\r\n]+(\r\n?|\n)?|\r\n?|\n")
_WINCC_EVENT = re.compile(rb"(?<![^\r\n])[^\r\n$]*\$RT_\w+\$[^\r\n]*")  # such as $RT_OFF$ or $RT_COUNT$
_LINKS, _STYLES = "_rels/workbook.xml.rels", "xl/styles.xml"
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')  # in a number format. A % in there is only a label

Row = TypeVar("Row")


@dataclass
class Sheet:
    layout: Layout
    columns: list[pa.ChunkedArray]
    mark: str = "."  # the decimal mark that goes with this kind of file
    notes: list[str] = field(default_factory=list)
    percents: set[int] = field(default_factory=set)  # the columns with cells that a workbook shows in percent


def open_sheet(path: Path) -> Sheet:
    """The kind of file is told by its first bytes, as exports often carry the wrong extension."""
    check_limit(path.stat().st_size, MAX_BYTES, "bytes")
    data = path.read_bytes()
    if data.startswith(b"PAR1") and b"\0" in data:
        return _parquet(data)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _workbook(path)
    return _delimited(decode(data).encode())


def check_limit(count: int, most: int, what: str) -> None:
    if count > most:
        raise MillsideError(f"it has {count:,} {what}, and the limit for one file is {most:,}.")


def _parquet(data: bytes) -> Sheet:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(pa.BufferReader(data))
    check_limit(file.metadata.num_columns, MAX_COLUMNS, "columns")
    check_limit(file.metadata.num_columns * file.metadata.num_rows, MAX_CELLS, "cells")
    table = file.read()
    names = [" ".join(name.split()) for name in table.column_names]
    return Sheet(Layout(names, [], 0, 0), table.columns)


def _workbook(path: Path) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with ExitStack() as stack:
            archive = stack.enter_context(zipfile.ZipFile(path)) if zipfile.is_zipfile(path) else None
            if archive:
                _check_workbook_size(archive)
            book = CalamineWorkbook.from_filelike(stack.enter_context(path.open("rb")))
            sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names]
            sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
            is_xlsx = archive and "xl/workbook.xml" in archive.namelist()
            percents = (
                _percent_cells(archive, sheet.name, sheet.start or (0, 0)) if archive and is_xlsx else {}
            )
    except (CalamineError, zipfile.BadZipFile, KeyError, ValueError, ElementTree.ParseError) as error:
        raise MillsideError(f"it cannot be opened as a workbook ({error}). Save it as xlsx or CSV.") from None
    check_limit(sheet.width, MAX_COLUMNS, "columns")
    others = [other for other in sheets if other is not sheet and other.height]
    if twins := [other.name for other in others if other.width == sheet.width and other.height > 1]:
        raise MillsideError(
            f"sheets {sheet.name!r} and {twins[0]!r} both look like the table. Save each in its own file."
        )
    cells = enumerate(sheet.iter_rows() if sheet.height else (), 1)
    rows = (
        [_as_shown(cell, number in percents.get(at, ())) for at, cell in enumerate(row)]
        for number, row in cells
    )
    top = _top_rows(rows, any)
    layout = find_layout(top)
    notes = [f"read sheet {sheet.name!r}, the largest"] if others else []
    if not is_xlsx:
        notes.append("a cell that shows 10.5 % is read as 0.105, unless the file is saved as xlsx")
    return Sheet(layout, text_columns(chain(top[layout.start :], rows)), notes=notes, percents=set(percents))


def _as_shown(cell: object, in_percent: bool) -> str:
    """A cell that shows 10.5 % holds 0.105. Saved as text it would be 10.5, and so it is here."""
    return cell_text(round(cell * 100, 12) if in_percent and isinstance(cell, int | float) else cell)


def _percent_cells(archive: zipfile.ZipFile, sheet: str, start: tuple[int, int]) -> dict[int, set[int]]:
    """The row numbers of each column's cells in percent. The reader tells no formats, so it takes xlsx."""
    book, links = (ElementTree.XML(archive.read(f"xl/{part}")) for part in ("workbook.xml", _LINKS))
    styles = ElementTree.XML(archive.read(_STYLES) if _STYLES in archive.namelist() else "<none/>")
    codes = {each.get("numFmtId"): each.get("formatCode", "") for each in styles.iterfind("*/{*}numFmt")}
    formats = {"9", "10"} | {key for key, code in codes.items() if "%" in _LITERAL.sub("", code)}
    used = enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
    wanted = {str(at) for at, style in used if style.get("numFmtId") in formats}
    if not wanted:
        return {}
    entry = next(each for each in book.iterfind("*/{*}sheet") if each.get("name") == sheet)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    found: dict[int, set[int]] = {}
    for _, cell in ElementTree.iterparse(archive.open(posixpath.join("/xl", target)[1:])):
        if cell.get("s") in wanted and (place := re.fullmatch(r"([A-Z]+)(\d+)", cell.get("r", ""))):
            found.setdefault(_column_number(place[1]) - 1 - start[1], set()).add(int(place[2]))
        cell.clear()
    return found


def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**at for at, letter in enumerate(reversed(letters)))


def _top_rows(rows: Iterator[Row], is_filled: Callable[[Row], object]) -> list[Row]:
    """The rows that show the layout. A long run of empty ones is cut short, or it would fill them all."""
    top: list[Row] = []
    empty = 0
    for row in rows:
        empty = 0 if is_filled(row) else empty + 1
        if empty <= 10:
            top.append(row)
        if len(top) == TOP_ROWS:
            break
    return top


def text_columns(rows: Iterator[list[str]]) -> list[pa.ChunkedArray]:
    chunks: list[list[pa.Array]] = []
    while batch := list(islice(rows, 10_000)):
        check_limit(10_000 * len(chunks) * len(batch[0]), MAX_CELLS, "cells or more")
        columns = zip_longest(*batch)
        chunks.append([pa.array([cell or None for cell in cells], pa.string()) for cells in columns])
    return [pa.chunked_array(parts) for parts in zip(*chunks, strict=True)]


def _check_workbook_size(archive: zipfile.ZipFile) -> None:
    """A sheet is loaded as a full rectangle, so one stray cell far away can take all memory."""
    check_limit(sum(part.file_size for part in archive.infolist()), 2 * MAX_BYTES, "bytes unpacked")
    for name in archive.namelist():
        with archive.open(name) as part:
            corner = re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', part.read(4096))
        if corner:
            width = _column_number(corner[1].decode())
            check_limit(width * int(corner[2]), MAX_SHEET_CELLS, "cells up to the last one in use")


def cell_text(cell: object) -> str:
    if cell is None or isinstance(cell, bytes | memoryview):
        return ""
    if isinstance(cell, Decimal) and cell.as_tuple().exponent != 0:
        cell = float(cell)
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e18 else f"{cell!r}{STORED_NUMBER}"
    return str(cell)


def _delimited(data: bytes) -> Sheet:
    notes: list[str] = []
    if b"$RT_" in data:
        data, events = _WINCC_EVENT.subn(b"", data)
        notes.append(f"skipped {events:,} of WinCC's $RT_...$ lines")
    found = _top_rows(_LINE.finditer(data), lambda line: line[0].strip(b' \t\r\n;,|"'))
    lines = [line[0] for line in found]
    check_limit(max(map(len, lines), default=0), MAX_LINE, "bytes in one line")
    delimiter, width = _find_delimiter([line.decode() for line in lines])
    check_limit(width, MAX_COLUMNS, "columns")
    reader = csv.reader((line.decode() for line in lines), delimiter=delimiter, skipinitialspace=True)
    top = [(row, reader.line_num) for row in reader]
    layout = find_layout([row for row, _ in top])
    offset = found[top[layout.start - 1][1] - 1].end() if layout.start else 0
    widths = Counter(len(row) for row, _ in top[layout.start :] if "".join(row).strip())
    if not widths:
        return Sheet(layout, [])
    # Of equally common widths, the header's is the right one.
    width = max(widths, key=lambda width: (widths[width], width == len(layout.names)))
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
        if len(cells := column.filter(pc.match_substring_regex(column, swallowed))):
            raise MillsideError(f"a quote is opened and not closed before {cells[0].as_py()[:40]!r}.")
