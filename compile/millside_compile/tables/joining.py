"""Joins the tables of several files, matching their columns by name."""

from collections.abc import Sequence

import numpy as np

from millside.errors import MillsideError
from millside.text import bare_name
from millside_compile.tables.table import Column, Table


def kind_of(table: Table, name: str) -> str:
    """numpy's letter for the column's type, or a space if there is nothing in it."""
    column = table.columns[name]
    empty = not column.any() if column.dtype == object else np.isnan(column).all()
    return " " if empty else column.dtype.kind


def join(tables: list[Table], paths: Sequence[str]) -> Table:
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
        units = {bare_name(unit): unit for at, own in owns.items() if (unit := tables[at].units.get(own))}
        kinds = {kind_of(tables[at], own) for at, own in owns.items()} - {" "}
        if len(units) > 1 or len(kinds) > 1:
            differing = " and ".join(units.values()) if len(units) > 1 else "numbers and dates"
            raise MillsideError(f"The files disagree on column {name!r}: it has both {differing}.")
        if units:
            joined.units[name] = units.popitem()[1]
        joined.notes.extend(f"{path}: no column {name!r}" for at, path in enumerate(paths) if at not in owns)
        if doubts := [tables[at].doubts[own] for at, own in owns.items() if own in tables[at].doubts]:
            joined.doubts[name] = doubts[0]
        joined.columns[name] = _join_column(tables, owns, kinds)
    return joined


def _join_column(tables: list[Table], owns: dict[int, str], kinds: set[str]) -> Column:
    gaps = {"f": np.array(np.nan), "O": np.array("", dtype=object), "M": np.array("NaT", "datetime64[ms]")}
    at, own = next(iter(owns.items()))
    gap = gaps[next(iter(kinds), tables[at].columns[own].dtype.kind)]
    filled = {at: own for at, own in owns.items() if kind_of(tables[at], own) != " "}
    return np.concatenate(
        [
            table.columns[filled[at]] if at in filled else np.full(table.rows, gap)
            for at, table in enumerate(tables)
        ]
    )
