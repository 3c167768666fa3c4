"""A history table under the line file's names, with the values that the agent would have taken."""

from dataclasses import replace

import numpy as np

from millside.config.inputs import InputRules
from millside.core.inputs import widened
from millside.core.line import Line
from millside.core.names import APPLIED
from millside.errors import MillsideError
from millside.system.csvfile import plain_cell
from millside.text import category_text, name_key, truth_of
from millside_compile.features.inputs import Floats, as_text, distinct, optional, unit_of
from millside_compile.tables.table import Column, Table
from millside_compile.tables.times import with_time

FEW_CODES = 5
STRAY_SHARE = 0.01  # so few unreadable cells are mishaps, and no code


def is_export(table: Table) -> bool:
    return table.find(APPLIED) is not None


def as_served(table: Table, line: Line) -> Table:
    """Inputs get their line-file names and codes their meaning. What the agent would refuse is blank.

    The coil's id is `coil_id`, and `good` is 1, 0 or NaN.
    """
    table = replace(table, units=dict(table.units), notes=list(table.notes), doubts=dict(table.doubts))
    table = with_time(table, None if is_export(table) else line.history.time)
    results, history = line.results, line.history
    rules = {
        column: results[part] for part, column in line.history_rules.result_columns.items() if part in results
    }
    rules |= line.inputs
    headers = {name: each.column for name, each in line.inputs.items()}
    columns, served = dict(table.columns), {}
    for name in dict.fromkeys([*rules, *line.derived_inputs]):
        own = table.find(headers.get(name) or name) or table.find(name)
        if own is None or (own != name and own in rules and not headers.get(name)):
            continue  # `b` is not `B` where the line file has both
        served[name] = _checked(table, own, rules.get(name, InputRules()))
        columns.pop(own, None)
        table.units[name] = unit_of(table, own)
        if own in table.doubts:
            table.doubts[name] = table.doubts.pop(own)
    # An export may be older than the line file's `history` section, and then has the usual names.
    for name, usual in (
        (line.target, line.law.defaults.label),
        (history.good, "good"),
        (history.quality, "quality"),
    ):
        if is_export(table) and not table.find(name) and usual in columns:
            columns[name] = columns.pop(usual)
    table = replace(table, columns=columns | served)
    if own := table.find(history.coil_id) or table.find("coil_id"):
        table.columns["coil_id"] = _plain(as_text(table.require(own)))
    if own := table.find(history.quality):
        table.columns[own] = _checked(table, own, results.get("quality", InputRules()))
    if own := table.find(history.good):
        table.columns[own] = good_flags(table, own, results.get("good", InputRules()))
    return table


def counts_as_good(table: Table, line: Line) -> Floats:
    """1, 0 or NaN for unknown. If the table says it of no coil, every coil counts as good."""
    good = optional(table, line.history.good)
    return np.ones(table.rows) if np.isnan(good).all() else good


def good_flags(table: Table, name: str, rules: InputRules) -> Floats:
    """1 for a good coil, 0 for a bad one, and NaN where the cell does not say."""
    cells, codes = distinct(table.require(name))
    meanings = [cell if (meaning := rules.meaning(cell)) is None else meaning for cell in cells]
    flags = np.array([truth_of(meaning) for meaning in meanings], dtype=float)
    unread = [at for at, cell in enumerate(cells) if cell and np.isnan(flags[at])]
    if not unread:
        return flags[codes]
    shown = ", ".join(cells[at] for at in unread[:FEW_CODES])
    said = f"column {name!r} holds {shown}, which is neither good (1) nor bad (0)"
    if len(unread) > FEW_CODES and table.require(name).dtype.kind == "f":
        table.notes.append(f"The {said}, so it is not used.")  # a quantity that is only called good
        return np.full(table.rows, np.nan)
    if not rules.map and np.isin(codes, unread).mean() > STRAY_SHARE:
        raise MillsideError(f"{said}: give the result's `good` a map, such as {{1: true, 2: false}}")
    table.notes.append(f"The {said}, so it counts as unknown.")
    return flags[codes]


def _checked(table: Table, name: str, rules: InputRules) -> Column:
    column = _plain(table.columns[name])
    if rules.map and not is_export(table):  # an export has the meanings already
        column = _meanings(table, name, column, rules)
    if rules.range and column.dtype.kind == "f":
        low, high = widened(*rules.range)
        if wild := np.count_nonzero(outside := (column < low) | (column > high)):
            table.notes.append(
                f"{wild} values of {name} are outside {low:g} to {high:g}, and count as missing."
            )
            column = np.where(outside, np.nan, column)
    return as_text(column) if rules.category else column


def _meanings(table: Table, name: str, column: Column, rules: InputRules) -> Column:
    """A history may hold the PLC's codes, or what they stand for."""
    possible = [meaning for code in rules.map or () if (meaning := rules.meaning(code)) is not None]
    known = {name_key(category_text(meaning)): meaning for meaning in possible}
    cells, codes = distinct(column)
    meanings = [
        known.get(name_key(cell)) if rules.meaning(cell) is None else rules.meaning(cell) for cell in cells
    ]
    if unlisted := [cell for cell, meaning in zip(cells, meanings, strict=True) if cell and meaning is None]:
        listed = ", ".join(unlisted[:FEW_CODES])
        table.notes.append(
            f"{name} has codes that its `map` does not list, which count as missing: {listed}."
        )
    if isinstance(possible[0], str):
        return np.array([meaning or "" for meaning in meanings], dtype=object)[codes]
    return np.array(meanings, dtype=float)[codes]


def _plain(column: Column) -> Column:
    """Undoes what `export` does to text, for the sake of spreadsheets."""
    return (
        np.array([plain_cell(cell) for cell in column], dtype=object) if column.dtype.kind == "O" else column
    )
