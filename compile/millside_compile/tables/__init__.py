"""The one reader of users' tables.

`files` opens a file as cells, `layout` finds the header among them, `trimming` drops what is not data,
`columns` gives each column its type with the help of `numbers` and `dates`, and `joining` makes one table of
several files. docs/tables.md has the rules.
"""

from millside_compile.tables.reading import read_table
from millside_compile.tables.table import Table

__all__ = ["Table", "read_table"]
