"""From files to one table."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from millside.core.errors import MillsideError
from millside_compile.tables.cells import tidy
from millside_compile.tables.columns import plain_cells, sample_of, to_column, to_text
from millside_compile.tables.files import Sheet, open_sheet
from millside_compile.tables.numbers import commoner_mark, decimal_mark
from millside_compile.tables.table import Column, Table, fold

_SUMMARY = re.compile(
    r"((grand|sub)?totals?|sum(me)?|gesamt(summe)?|average|avg|mean|mittelwert|min(imum)?|max(imum)?|count"
    r"|合计|总计|平均值?):?"
)


def read_table(paths: Sequence[Path], *, text: Collection[str] = ()) -> Table:
    """Reads the files, in the order given, as one table. The columns named in `text` stay text."""
    if not paths:
        raise MillsideError("No table was given.")
    if twice := [path for path, count in Counter(path.resolve() for path in paths).items() if count > 1]:
        raise MillsideError(f"{twice[0]} is given twice.")
    forced = set(map(fold, text))
    tables = [_read_file(path, forced) for path in paths]
    if len(tables) == 1:
        return tables[0]
    # Grades such as 1008 are numbers in a file that has no other kind, and must be text in all.
    forced |= {fold(name) for table in tables for name in table.columns if _kind(table, name) == "O"}
    for at, table in enumerate(tables):
        if any(fold(name) in forced and _kind(table, name) not in "O " for name in table.columns):
            tables[at] = _read_file(paths[at], forced)
    return _join(tables, paths)


def _read_file(path: Path, text: set[str]) -> Table:
    try:
        table = _convert(open_sheet(path), text)
    except OSError as error:
        raise MillsideError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (MillsideError, pa.ArrowException, csv.Error) as error:
        raise MillsideError(f"Cannot read {path}: {error}") from None
    table.notes[:] = [f"{path.name}: {note}" for note in table.notes]
    return table


def _convert(sheet: Sheet, text: set[str]) -> Table:
    layout = sheet.layout
    table = Table({}, notes=sheet.notes, headerless=not layout.names)
    if layout.header:
        table.notes.append(f"skipped {layout.header} line(s) above the table")
    if table.headerless:
        table.notes.append("found no header, so the columns are named Column_0, Column_1 and so on")
    elif layout.start - layout.header > 1 + bool(layout.units):
        table.notes.append("skipped the lines of text between the header and the data")
    names = _name_columns(sheet)
    _drop_other_rows(sheet, names)
    samples = {at: sample_of(sheet.columns[at]) for at in names}
    marks = {at: decimal_mark(sample) for at, sample in samples.items()}
    usual = commoner_mark(marks.values())
    for at, name in names.items():
        cells, sheet.columns[at] = sheet.columns[at], None  # the text is freed as the columns are made
        mark = marks[at] or usual or _assumed_mark(sheet, samples[at])
        try:
            column, note = (
                (to_text(cells), "") if fold(name) in text else to_column(name, cells, samples[at], mark)
            )
        except MillsideError as error:
            raise MillsideError(f"in column {name!r}, {error}") from None
        table.columns[name] = column
        if note:
            table.notes.append(f"column {name!r}: {note}")
        if at < len(layout.units) and layout.units[at]:
            table.units[name] = layout.units[at]
    return table


def _assumed_mark(sheet: Sheet, sample: list[str]) -> str | None:
    """With nothing to go by, 1.234 between commas and 1,234 between semicolons are decimals."""
    other = "," if sheet.mark == "." else "."
    return None if any(other in cell for cell in sample) else sheet.mark


def _name_columns(sheet: Sheet) -> dict[int, str]:
    """The name of each column to keep, by position."""
    given = sheet.layout.names
    if not sheet.columns or not len(sheet.columns[0]):
        raise MillsideError("it has no rows of data.")
    if any(given[len(sheet.columns) :]):
        raise MillsideError(f"the header has {len(given)} fields, but the rows have {len(sheet.columns)}.")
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
            raise MillsideError(
                f"the header has {len(given)} fields, but the rows have {len(sheet.columns)}."
            )
    if not names:
        raise MillsideError("it has no columns of data.")
    return _tell_apart(sheet, names)


def _tell_apart(sheet: Sheet, names: dict[int, str]) -> dict[int, str]:
    """Of differing columns with one name none keeps it, so that asking for it cannot get the wrong one."""
    for name in [name for name, count in Counter(names.values()).items() if count > 1]:
        first, *others = (at for at in names if names[at] == name)
        if all(sheet.columns[at].equals(sheet.columns[first]) for at in others):
            names = {at: own for at, own in names.items() if at not in others}
            sheet.notes.append(f"column {name!r}: skipped its exact copies")
        else:
            names |= {at: f"{name} (column {at + 1})" for at in (first, *others)}
            sheet.notes.append(f"several columns are named {name!r}; the first is now {names[first]!r}")
    return names


def _drop_other_rows(sheet: Sheet, names: dict[int, str]) -> None:
    """Drops empty rows, the headers that pasting files together leaves, and totals at the end."""
    columns = [sheet.columns[at] for at in names]
    if not all(pa.types.is_string(cells.type) for cells in columns):
        return
    layout = sheet.layout
    drop = _rows_like(columns, [""] * len(columns))
    for heading in filter(None, (layout.names, layout.units)):
        repeats = _rows_like(columns, [heading[at] if at < len(heading) else "" for at in names])
        if repeats.any():
            sheet.notes.append(f"skipped {repeats.sum():,} repeat(s) of the header")
            drop |= repeats
    for row in np.flatnonzero(~drop)[:-7:-1]:
        label = next(filter(None, (tidy(cells[row].as_py() or "") for cells in columns)), "")
        if (
            not _SUMMARY.fullmatch(fold(label))
            or sum(pc.sum(pc.equal(c, label)).as_py() or 0 for c in columns) > 1
        ):
            break
        sheet.notes.append(f"skipped the row {label!r} at the end")
        drop[row] = True
    if drop.all():
        raise MillsideError("it has no rows of data.")
    del columns
    for at in names if drop.any() else ():
        sheet.columns[at] = sheet.columns[at].filter(~drop)


def _rows_like(columns: list[pa.ChunkedArray], row: list[str]) -> Column:
    alike = np.ones(len(columns[0]), dtype=bool)
    for cells, text in zip(columns, row, strict=True):
        if alike.any():
            left = pc.utf8_trim(cells.filter(alike).fill_null(""), " \t\xa0\ufeff[]()")
            alike[alike] = np.asarray(pc.equal(left, text.strip("[]() ")))
    return alike


def _kind(table: Table, name: str) -> str:
    """numpy's letter for the column's type, or a space if there is nothing in it."""
    column = table.columns[name]
    empty = not column.any() if column.dtype == object else np.isnan(column).all()
    return " " if empty else column.dtype.kind


def _join(tables: list[Table], paths: Sequence[Path]) -> Table:
    joined = Table({}, notes=[note for t in tables for note in t.notes], headerless=tables[0].headerless)
    parts: dict[str, dict[int, str]] = {name: {} for name in tables[0].columns}
    for at, table in enumerate(tables):
        known = Table(dict.fromkeys(parts, np.empty(0)))
        found = {name: known.find(name) for name in table.columns}
        if 2 * sum(name is not None for name in found.values()) <= len(found):
            raise MillsideError(f"{paths[at]} does not have the columns of {paths[0]}.")
        for own, name in found.items():
            taken = name is None or (name != own and name in table.columns)
            parts.setdefault(own if taken or name is None else name, {})[at] = own
    for name, owns in parts.items():
        units = {fold(unit): unit for at, own in owns.items() if (unit := tables[at].units.get(own))}
        kinds = {_kind(tables[at], own) for at, own in owns.items()} - {" "}
        if len(units) > 1 or len(kinds) > 1:
            differing = " and ".join(units.values()) if len(units) > 1 else "numbers and dates"
            raise MillsideError(f"The files disagree on column {name!r}: it has both {differing}.")
        joined.units.update({name: unit for unit in units.values()})
        joined.notes.extend(f"{p.name}: no column {name!r}" for at, p in enumerate(paths) if at not in owns)
        joined.columns[name] = _join_column(tables, owns, kinds)
    return joined


def _join_column(tables: list[Table], owns: dict[int, str], kinds: set[str]) -> Column:
    gaps = {"f": np.array(np.nan), "O": np.array("", dtype=object), "M": np.array("NaT", "datetime64[ms]")}
    at, own = next(iter(owns.items()))
    gap = gaps[next(iter(kinds), tables[at].columns[own].dtype.kind)]
    filled = {at: own for at, own in owns.items() if _kind(tables[at], own) != " "}
    return np.concatenate(
        [
            table.columns[filled[at]] if at in filled else np.full(table.rows, gap)
            for at, table in enumerate(tables)
        ]
    )
