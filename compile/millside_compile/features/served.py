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
from millside_compile.features.inputs import Flags, Floats, as_text, distinct, known_values, optional, unit_of
from millside_compile.tables.table import Column, Table
from millside_compile.tables.times import timed

FEW_CODES = 5
FEW_VALUES, NEARLY_ALL = 20, 0.9  # outside a range. More than both are in another unit
STRAY_SHARE = 0.01  # so few unreadable cells are mishaps, and no code
UNIT_CURE = "Another unit needs a `column_scale` (tonnes: 9.81, or 19.62 a side). Convert °F and the like."


def is_export(table: Table) -> bool:
    return table.find(APPLIED) is not None


def in_time(table: Table, line: Line) -> Table:
    """With its time. An export has its own."""
    return table if table.time else timed(table, None if is_export(table) else line.history.time)


def as_served(table: Table, line: Line) -> Table:
    """Inputs get their line-file names and engineering units, and codes their meaning.

    What the agent would refuse is blank. The coil's id is `coil_id`, and `good` is 1, 0 or NaN.
    """
    table = replace(table, units=dict(table.units), notes=list(table.notes), doubts=dict(table.doubts))
    results, history = line.results, line.history
    parts = line.history_rules.result_columns
    rules = {column: results[part] for part, column in parts.items() if part in results} | dict(line.inputs)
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
    usual = {line.law.defaults.label: line.target, "good": history.good, "quality": history.quality}
    for old, name in usual.items():
        if is_export(table) and not table.find(name) and old in columns:
            columns[name] = columns.pop(old)
    table = replace(table, columns=columns | served)
    if own := table.find(history.coil_id) or table.find("coil_id"):
        table.columns["coil_id"] = _plain(as_text(table.require(own)))
    if (own := table.find(line.target)) and "measured" in results:  # the gate judges it, and not its range
        table.columns[own] = _checked(table, own, InputRules(column_scale=results["measured"].column_scale))
    if own := table.find(history.quality):
        table.columns[own] = _checked(table, own, results.get("quality", InputRules()))
    if own := table.find(history.good):
        table.columns[own] = good_flags(table, own, results.get("good", InputRules()))
    return table


def doubt_units(tables: list[Table], line: Line) -> None:
    """The agent cannot tell another unit from a new product, so the formula would take such values."""
    exports, presets = list(filter(is_export, tables)), line.law.roles().get("preset", [])
    unstated = [name for name, rules in line.inputs.items() if not rules.column_scale]
    low, high = line.law.outputs()["setpoint"].span
    for table in (table for table in tables if not is_export(table)):
        known = {name: known_values(table, name) for name in unstated}
        known = {name: values for name, values in known.items() if len(values)}
        unsure = [name for name in known if _is_unsure(name, known[name], line.inputs[name], exports)]
        # Tonnes fit a `range` in kN, but then the presets never leave the bottom of the actuators' span.
        means = [known[name].mean() for name in presets if name in known]
        if 0 < max(means, default=0) < max(low, 0) + (high - low) / 10:
            unsure += [name for name in presets if name in known and name not in unsure]
        said = f"the history may have {', '.join(unsure)} in another unit than the line. {UNIT_CURE}"
        table.doubts.update(dict.fromkeys(unsure, f"{said} For the line's own, say `column_scale: 1`."))


def _is_unsure(name: str, old: Floats, rules: InputRules, exports: list[Table]) -> bool:
    """Whether an export has values of another size, or these could as well be the tag's raw ones."""
    live = old * rules.scale + rules.offset
    for new in (known_values(export, name) for export in exports if rules.model):
        if len(new) >= FEW_VALUES and np.mean((new < old.min()) | (new > old.max())) > 0.2:
            less, more = np.sort(np.abs([np.median(old), np.median(new)]))
            if 0 < 1.5 * less < more:
                return True
    agent_refuses = rules.model and np.quantile(live, 0.95) < np.quantile(old, 0.05) / 2
    return bool(rules.is_scaled and not agent_refuses and _outside(live, rules).mean() < 0.5)


def unlike_twins(old: Table, new: Table, line: Line) -> dict[str, str]:
    """The same coils in the plant's files and in an export show another unit, or a wrong `column_scale`."""
    doubts = {}
    for name in (name for name, rules in line.inputs.items() if rules.model and len(known_values(old, name))):
        both = np.nan_to_num(old.columns[name] * new.columns[name]) != 0
        ratios = new.columns[name][both] / old.columns[name][both]
        if len(ratios) >= FEW_VALUES and max(np.mean(ratios > 1.05), np.mean(ratios < 0.95)) > NEARLY_ALL:
            said = f"for the same coils, the line's {name} is {np.median(ratios):.4g} times the history's."
            doubts[name] = f"{said} {UNIT_CURE}"
    return doubts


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
    if not is_export(table):  # an export has meanings and engineering values already
        if rules.map:
            column = _meanings(table, name, column, rules)
        elif column.dtype.kind == "f" and rules.column_scale:
            column, table.units[name] = column * rules.column_scale, ""
    if rules.range and column.dtype.kind == "f" and (outside := _outside(column, rules)).any():
        said = f"{outside.sum()} values of {name} are outside {rules.range[0]:g} to {rules.range[1]:g}"
        table.notes.append(f"{said}, and count as missing.")
        if outside.sum() > max(FEW_VALUES, NEARLY_ALL * np.isfinite(column).sum()):
            table.doubts[name] = f"{said}. {UNIT_CURE}"
        column = np.where(outside, np.nan, column)
    return as_text(column) if rules.category else column


def _outside(values: Floats, rules: InputRules) -> Flags:
    low, high = widened(*rules.range or (-np.inf, np.inf))
    return (values < low) | (values > high)


def _meanings(table: Table, name: str, column: Column, rules: InputRules) -> Column:
    """A history may hold the PLC's codes, or what they stand for."""
    possible = [meaning for code in rules.map or () if (meaning := rules.meaning(code)) is not None]
    known = {name_key(category_text(meaning)): meaning for meaning in possible}
    cells, codes = distinct(column)
    known |= {name_key(cell): meaning for cell in cells if (meaning := rules.meaning(cell)) is not None}
    meanings = [known.get(name_key(cell)) for cell in cells]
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
    return np.array(list(map(plain_cell, column)), dtype=object) if column.dtype.kind == "O" else column
