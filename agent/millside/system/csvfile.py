"""Writes a table as CSV, row by row, so that its size does not matter."""

import csv
import io
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

from millside.errors import MillsideError

Cell = float | str | None
RISKY = ("=", "+", "-", "@", "\t", "\r")


def safe_cell(text: str) -> str:
    """Keeps users' text from running as a formula when the file is opened in a spreadsheet."""
    return f"'{text}" if text.startswith(RISKY) else text


def write_csv(out: Path, header: Sequence[str], rows: Iterable[Iterable[Cell]]) -> int:
    """Returns the number of rows. A file appears only once it is whole; `-` is standard output."""
    if str(out) == "-":
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # the same bytes as in a file, whatever the locale
        return _write(sys.stdout, header, rows)
    if not out.parent.is_dir():
        raise MillsideError(f"there is no folder {out.parent} for {out.name}")
    if out.exists() and not out.is_file():
        raise MillsideError(f"{out} is not a plain file; `--out -` writes to standard output")
    draft = out.with_name(f".{out.name}.{os.getpid()}")
    try:
        with draft.open("w", encoding="utf-8", newline="") as file:
            count = _write(file, header, rows)
        draft.replace(out)
    finally:
        draft.unlink(missing_ok=True)
    return count


def _write(file: TextIO, header: Sequence[str], rows: Iterable[Iterable[Cell]]) -> int:
    writer, count = csv.writer(file), 0
    writer.writerow(map(safe_cell, header))
    for row in rows:
        # Only NaN differs from itself.
        writer.writerow(
            [safe_cell(c) if isinstance(c, str) else "" if c is None or c != c else _number(c) for c in row]
        )
        count += 1
    return count


def _number(value: float) -> str:
    """Nine digits hold a PLC's REAL exactly. Larger numbers are ids, and keep all theirs."""
    return f"{value:.9g}" if -1e9 < value < 1e9 else f"{value:.15g}"
