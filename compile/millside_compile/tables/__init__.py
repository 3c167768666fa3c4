"""The one reader of users' tables.

`files` and `databases` open a source as cells, `layout` finds the table among them, `archives` turns tags
into columns, `columns` gives each column its type with the help of `numbers` and `dates`, `times` orders the
rows, and `joining` makes one table of several. docs/reference/history-files.md has the rules.
"""

from millside_compile.tables.databases import Query, sources
from millside_compile.tables.reading import read_table
from millside_compile.tables.table import Table
from millside_compile.tables.times import timed

__all__ = ["Query", "Table", "read_table", "sources", "timed"]
