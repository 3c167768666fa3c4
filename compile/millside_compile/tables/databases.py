"""Opens an SQLite file, or the answer to an SQL query, as a sheet."""

import os
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from millside.errors import MillsideError
from millside.system.sql import Database, without_password
from millside_compile.tables.files import cell_text, text_columns
from millside_compile.tables.layout import Sheet

SQLITE_MARK = b"SQLite format 3\0"
PASSWORD_VARIABLE = "MILLSIDE_SQL_PASSWORD"


@dataclass(frozen=True)
class Query:
    source: str  # an SQLAlchemy URL, or the path of an SQLite file
    text: str

    def __str__(self) -> str:
        return without_password(self.source)


def sources(given: Sequence[str], query: str | None) -> list[Path | Query]:
    """What a command's arguments stand for. The query is put to each database among them."""
    databases = [name for name in given if "://" in name or (query and is_sqlite(Path(name)))]
    if databases and not query:
        raise MillsideError(f"say what to read from {without_password(databases[0])}: --query 'SELECT ...'")
    if query and not databases:
        raise MillsideError("--query needs a database: an SQLite file, or a URL such as postgresql://mes/db")
    return [Query(name, query) if query and name in databases else Path(name) for name in given]


def is_sqlite(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(SQLITE_MARK)) == SQLITE_MARK


def open_query(query: Query) -> Sheet:
    if "://" not in query.source:
        return open_sqlite(Path(query.source), query.text)
    database = Database(query.source, Path(), os.environ.get(PASSWORD_VARIABLE))
    with closing(database), database.select(query.text, {}) as (names, rows):
        return _sheet(names, rows)


def open_sqlite(path: Path, query: str | None = None) -> Sheet:
    """Without a query, the file must have one table."""
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as connection:
            cursor = connection.execute(query or _whole_table(connection))
            return _sheet([column[0] for column in cursor.description or ()], cursor)
    except sqlite3.Error as error:
        raise MillsideError(f"SQLite says: {error}.") from None


def _whole_table(connection: sqlite3.Connection) -> str:
    listing = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
    tables = [name for (name,) in connection.execute(listing)]
    if len(tables) != 1:
        listed = ", ".join(tables[:12]) or "none"
        raise MillsideError(
            f"it has {len(tables)} tables ({listed}). Choose with --query 'SELECT * FROM ...'."
        )
    return 'SELECT * FROM "{}"'.format(tables[0].replace('"', '""'))


def _sheet(names: Sequence[str], rows: Iterable[Sequence[object]]) -> Sheet:
    return Sheet(list(names), text_columns([cell_text(cell) for cell in row] for row in rows))
