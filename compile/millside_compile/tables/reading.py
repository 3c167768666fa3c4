"""From files to one table."""

import csv
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from millside.errors import MillsideError
from millside.text import bare_name
from millside_compile.tables.archives import spread_tags
from millside_compile.tables.columns import sample_of, split_unit, to_column, to_text
from millside_compile.tables.databases import Query, is_sqlite, open_query, open_sqlite
from millside_compile.tables.files import Sheet, open_sheet
from millside_compile.tables.joining import join, kind_of
from millside_compile.tables.numbers import commoner_mark, decimal_mark
from millside_compile.tables.table import Table
from millside_compile.tables.times import with_times
from millside_compile.tables.trimming import drop_other_rows, name_columns


def read_table(
    paths: Sequence[Path | Query], *, text: Collection[str] = (), as_written: bool = False
) -> Table:
    """Reads the files, in the order given, as one table. The columns named in `text` stay text.

    With `as_written`, one file's table keeps its cells, and may have only a header.
    """
    check_sources(paths)
    forced = set(map(bare_name, text))
    tables = [_read_file(path, forced, as_written) for path in paths]
    if len(tables) == 1:
        return tables[0]
    # A column that is text in only some files is judged again as a whole: 1008 may be a grade or a length.
    kinds = {(bare_name(name), kind_of(table, name)) for table in tables for name in table.columns}
    mixed = {name for name, kind in kinds if kind in "fM" and (name, "O") in kinds}
    if mixed:
        tables = [_read_file(path, forced | mixed, as_written) for path in paths]
    joined = join(tables)
    for path, table in zip(paths, tables, strict=True):
        if 2 * sum(tables[0].find(name) is not None for name in table.columns) <= len(table.columns):
            raise MillsideError(f"{path} does not have the columns of {paths[0]}.")
        absent = [name for name in joined.columns if table.find(name) is None]
        joined.notes.extend(f"{short_name(path)}: no column {name!r}" for name in absent)
    for name in (name for name in joined.columns if bare_name(name) in mixed):
        cells = pa.chunked_array([pa.array(joined.columns[name], mask=joined.columns[name] == "")])
        sample = sample_of(cells)
        _add_column(joined, name, cells, sample, decimal_mark(sample))
    return with_times(joined) if mixed else joined


def check_sources(paths: Sequence[Path | Query]) -> None:
    if not paths:
        raise MillsideError("No table was given.")
    files = Counter(path.resolve() for path in paths if isinstance(path, Path))
    if twice := [path for path, count in files.items() if count > 1]:
        raise MillsideError(f"{twice[0]} is given twice.")


def short_name(path: Path | Query) -> str:
    return path.name if isinstance(path, Path) else str(path)


def _open(path: Path | Query) -> Sheet:
    if isinstance(path, Query):
        return open_query(path)
    return open_sqlite(path) if is_sqlite(path) else open_sheet(path)


def _read_file(path: Path | Query, text: set[str], as_written: bool) -> Table:
    try:
        table = with_times(_convert(_open(path), text, as_written))
        if not table.columns or not (table.rows or as_written):
            raise MillsideError("it has no rows of data.")
    except OSError as error:
        raise MillsideError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (MillsideError, pa.ArrowException, csv.Error) as error:
        raise MillsideError(f"Cannot read {path}: {error}") from None
    table.notes[:] = [f"{short_name(path)}: {note}" for note in table.notes]
    table.doubts.update({name: f"Cannot read {path}: {why}" for name, why in table.doubts.items()})
    return table


def _convert(sheet: Sheet, text: set[str], as_written: bool) -> Table:
    layout = sheet.layout
    table = Table({}, notes=sheet.notes, headerless=not layout.names, written={} if as_written else None)
    table.notes.extend(layout.notes())
    names = name_columns(sheet)
    drop_other_rows(sheet, names)
    if not any(len(sheet.columns[at]) for at in names):
        table.columns.update({name: np.empty(0, object) for name in names.values()})
        return table
    names = spread_tags(sheet, names)
    samples = {at: sample_of(sheet.columns[at]) for at in names}
    units = dict(enumerate(sheet.layout.units)) | dict.fromkeys(sheet.percents, "%")
    for at in (at for at, name in names.items() if bare_name(name) not in text):
        sheet.columns[at], unit = split_unit(sheet.columns[at], samples[at])
        if unit:
            units[at], samples[at] = unit, sample_of(sheet.columns[at])
    table.units.update({name: units[at] for at, name in names.items() if units.get(at)})
    marks = {at: decimal_mark(sample) for at, sample in samples.items()}
    for at, name in names.items():
        cells, sheet.columns[at] = sheet.columns[at], None  # the text is freed as the columns are made
        if table.written is not None:
            table.written[name] = to_text(cells)
        mark = marks[at] or _likely_mark(sheet.mark, marks.values(), samples[at])
        if bare_name(name) in text:
            table.columns[name] = to_text(cells)
        else:
            _add_column(table, name, cells, samples[at], mark)
    return table


def _add_column(table: Table, name: str, cells: pa.ChunkedArray, sample: list[str], mark: str | None) -> None:
    try:
        table.columns[name], note = to_column(name, cells, sample, mark)
    except MillsideError as error:
        table.columns[name], note = to_text(cells), "kept as text, as it can be read in two ways"
        table.doubts[name] = f"in column {name!r}, {error}"
    if note:
        table.notes.append(f"column {name!r}: {note}")


def _likely_mark(own: str, shown: Collection[str | None], sample: list[str]) -> str | None:
    """The decimal mark of a column that shows none itself, by the vote of the other columns.

    The kind of file has a vote too, but only for reading its `own` mark as a decimal one.
    """
    other = "," if own == "." else "."
    return commoner_mark(shown if any(other in cell for cell in sample) else [*shown, own])
