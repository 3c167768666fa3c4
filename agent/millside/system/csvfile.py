"""Writes a table as CSV, row by row, so that its size does not matter."""

import codecs
import csv
import math
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from millside.system.files import replacing
from millside.system.outputs import STDOUT

Cell = float | str | None
# Where a spreadsheet may see a formula begin. Many split a line at semicolons or tabs, and not at commas.
_CELL_START, _FORMULA_SIGN = r"(?:^|(?<=[;\t\r\n]))", r'(?="*[-=+@\t\r])'
_FORMULA = re.compile(_CELL_START + _FORMULA_SIGN)
_GUARD = re.compile(f"{_CELL_START}'{_FORMULA_SIGN}")


def safe_cell(text: str) -> str:
    """Keeps users' text from running as a formula when the file is opened in a spreadsheet."""
    return _FORMULA.sub("'", text)


def plain_cell(text: str) -> str:
    """Undoes `safe_cell`."""
    return _GUARD.sub("", text) if "'" in text else text


def write_csv(out: Path, header: Sequence[str], rows: Iterable[Iterable[Cell]]) -> int:
    """Returns the number of rows. A file appears only once it is whole; `-` is standard output."""
    if out == STDOUT:
        return _write(sys.stdout.buffer, header, rows)
    with replacing(out) as file:
        return _write(file, header, rows)


def _write(file: BinaryIO, header: Sequence[str], rows: Iterable[Iterable[Cell]]) -> int:
    """Text beyond ASCII gets a byte-order mark, so that neither Excel nor `--encoding` can misread it."""
    with TemporaryFile() as draft:
        writer, count = csv.writer(codecs.getwriter("utf-8")(draft)), 0
        writer.writerow(map(safe_cell, header))
        for row in rows:
            writer.writerow(map(_text, row))
            count += 1
        draft.seek(0)
        if not all(line.isascii() for line in draft):
            file.write(codecs.BOM_UTF8)
        draft.seek(0)
        shutil.copyfileobj(draft, file)
    file.flush()
    return count


def _text(cell: Cell) -> str:
    if isinstance(cell, str):
        return safe_cell(cell)
    if cell is None or math.isnan(cell):
        return ""
    # Nine digits hold a PLC's REAL exactly. Larger numbers are ids, and keep all theirs.
    return f"{cell:.9g}" if -1e9 < cell < 1e9 else f"{cell:.15g}"
