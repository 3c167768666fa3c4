"""From files to one table."""

import csv
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

import pyarrow as pa

from millside.errors import MillsideError
from millside.text import bare_name
from millside_compile.tables.archives import spread_tags
from millside_compile.tables.columns import add_column, split_unit, to_text
from millside_compile.tables.databases import Query, is_sqlite, open_query, open_sqlite
from millside_compile.tables.files import open_sheet
from millside_compile.tables.joining import join, kind_of
from millside_compile.tables.layout import Sheet, sample_of, table_cells
from millside_compile.tables.numbers import commoner_mark, decimal_mark
from millside_compile.tables.table import Table
from millside_compile.tables.times import with_times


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
        add_column(joined, name, cells, sample, decimal_mark(sample))
    return with_times(joined) if mixed else joined


def check_sources(paths: Sequence[Path | Query]) -> None:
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
    cells, units = table_cells(sheet)
    cells = spread_tags(cells, sheet.notes)
    typed = {name for name in cells if bare_name(name) not in text and len(cells[name])}
    samples = {name: sample_of(column) for name, column in cells.items()}
    for name in typed:
        cells[name], unit = split_unit(cells[name], samples[name])
        if unit:
            units[name], samples[name] = unit, sample_of(cells[name])
    written = {name: to_text(column) for name, column in cells.items()} if as_written else None
    table = Table({}, units, sheet.notes, headerless=not sheet.names, written=written)
    marks = {name: decimal_mark(sample) for name, sample in samples.items()}
    for name, sample in samples.items():
        if name in typed:
            mark = marks[name] or _likely_mark(sheet.mark, marks.values(), sample)
            add_column(table, name, cells.pop(name), sample, mark)
        else:
            table.columns[name] = to_text(cells.pop(name))
    return table


def _likely_mark(own: str, shown: Collection[str | None], sample: list[str]) -> str | None:
    """The decimal mark of a column that shows none itself, by the vote of the other columns.

    The kind of file has a vote too, but only for reading its `own` mark as a decimal one.
    """
    other = "," if own == "." else "."
    return commoner_mark(shown if any(other in cell for cell in sample) else [*shown, own])
