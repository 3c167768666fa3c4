"""Decides which of a sheet's columns and rows are the table."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from millside.errors import MillsideError
from millside.text import TOTAL, bare_name
from millside_compile.tables.cells import tidy
from millside_compile.tables.columns import plain_cells, sample_of
from millside_compile.tables.files import Sheet
from millside_compile.tables.table import Column

MOST_SUMMARY_ROWS = 6
_SUMMARY = re.compile(rf"({TOTAL}|mean|min(imum)?|max(imum)?|count):?")


def name_columns(sheet: Sheet) -> dict[int, str]:
    """The name of each column to keep, by position."""
    given = sheet.layout.names
    sheet.columns = sheet.columns or [pa.chunked_array([], pa.string()) for _ in given]
    mismatch = f"the header has {len(given)} fields, but the rows have {len(sheet.columns)}."
    if any(given[len(sheet.columns) :]):
        raise MillsideError(mismatch)
    names = {}
    for at, cells in enumerate(sheet.columns):
        name = given[at] if at < len(given) else ""
        if pa.types.is_nested(cells.type) or "binary" in str(cells.type):
            sheet.notes.append(f"column {name!r}: skipped, as it holds {cells.type}")
        elif name and not name.startswith("__index_level_"):
            names[at], sheet.columns[at] = name, plain_cells(cells)
        elif name or not any(cell.strip() for cell in sample_of(cells)):
            continue
        elif not given:
            names[at] = f"Column_{at}"
        elif at < len(given):
            sheet.notes.append(f"skipped column {at + 1}, which has no name")
        else:
            raise MillsideError(mismatch)
    return _tell_apart(sheet, names)


def _tell_apart(sheet: Sheet, names: dict[int, str]) -> dict[int, str]:
    """Renames all columns that share a name, so that asking for that name cannot get the wrong one."""
    for name in [name for name, count in Counter(names.values()).items() if count > 1]:
        first, *others = (at for at in names if names[at] == name)
        if all(sheet.columns[at].equals(sheet.columns[first]) for at in others):
            names = {at: own for at, own in names.items() if at not in others}
            sheet.notes.append(f"column {name!r}: skipped its exact copies")
        else:
            names |= {at: f"{name} (column {at + 1})" for at in (first, *others)}
            sheet.notes.append(f"several columns are named {name!r}; the first is now {names[first]!r}")
    return names


def drop_other_rows(sheet: Sheet, names: dict[int, str]) -> None:
    """Drops empty rows, the headers that pasting files together leaves, and totals at the end."""
    columns = [sheet.columns[at] for at in names]
    if not columns or not all(pa.types.is_string(cells.type) for cells in columns):
        return
    layout = sheet.layout
    drop = _rows_like(columns, [""] * len(columns))
    for heading in filter(None, (layout.names, layout.units)):
        repeats = _rows_like(columns, [heading[at] if at < len(heading) else "" for at in names])
        if repeats.any():
            sheet.notes.append(f"skipped {repeats.sum():,} repeat(s) of the header")
            drop |= repeats
    for row in reversed(np.flatnonzero(~drop)[-MOST_SUMMARY_ROWS:]):
        label = next(filter(None, (tidy(cells[row].as_py() or "") for cells in columns)), "")
        if not _SUMMARY.fullmatch(bare_name(label)):
            break
        if sum(pc.sum(pc.equal(cells, label)).as_py() or 0 for cells in columns) > 1:
            break  # a value that other rows have too
        sheet.notes.append(f"skipped the row {label!r} at the end")
        drop[row] = True
    del columns
    if drop.any():
        for at in names:
            sheet.columns[at] = sheet.columns[at].filter(~drop)


def _rows_like(columns: list[pa.ChunkedArray], row: list[str]) -> Column:
    alike = np.ones(len(columns[0]), dtype=bool)
    for cells, text in zip(columns, row, strict=True):
        if alike.any():
            left = pc.utf8_trim(cells.filter(alike).fill_null(""), " \t\xa0\ufeff[]()")
            alike[alike] = np.asarray(pc.equal(left, text.strip("[]() ")))
    return alike
