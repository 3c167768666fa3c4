"""Joins the tables of several files, matching their columns by name."""

import numpy as np

from millside.errors import MillsideError
from millside.text import bare_name, find_name
from millside_compile.tables.table import Table

_GAPS = {"f": np.array(np.nan), "O": np.array("", dtype=object), "M": np.array("NaT", "datetime64[ms]")}


def kind_of(table: Table, name: str) -> str:
    """numpy's letter for the column's type, or a space if there is nothing in it."""
    column = table.columns[name]
    empty = not column.any() if column.dtype == object else np.isnan(column).all()
    return " " if empty else column.dtype.kind


def join(tables: list[Table]) -> Table:
    """A column that a table lacks is empty there."""
    joined = Table({}, notes=[note for t in tables for note in t.notes], headerless=tables[0].headerless)
    parts: dict[str, dict[int, str]] = {}  # each column's own name in each table that has it
    for at, table in enumerate(tables):
        others = parts.keys() - table.columns.keys()
        for own in table.columns:
            parts.setdefault(own if own in parts else find_name(own, others) or own, {})[at] = own
    for name, owns in parts.items():
        units = {bare_name(unit): unit for at, own in owns.items() if (unit := tables[at].units.get(own))}
        filled = {at: tables[at].columns[own] for at, own in owns.items() if kind_of(tables[at], own) != " "}
        kinds = {column.dtype.kind for column in filled.values()}
        if len(units) > 1 or len(kinds) > 1:
            differing = " and ".join(units.values()) if len(units) > 1 else "numbers and dates"
            raise MillsideError(f"The files disagree on column {name!r}: it has both {differing}.")
        if units:
            joined.units[name] = units.popitem()[1]
        if doubts := [tables[at].doubts[own] for at, own in owns.items() if own in tables[at].doubts]:
            joined.doubts[name] = doubts[0]
        gap = _GAPS[kinds.pop() if kinds else tables[min(owns)].columns[name].dtype.kind]
        pieces = [filled.get(at, np.full(table.rows, gap)) for at, table in enumerate(tables)]
        joined.columns[name] = np.concatenate(pieces)
    return joined
