"""Tells the agent's own memory of a history table's coils, one by one, as the PLC would have."""

from collections.abc import Iterator

import numpy as np

from millside.core import names
from millside.core.coil import Coil
from millside.core.line import Line
from millside.core.recent_coils import RecentCoils
from millside.core.records import Outcome, Situation, Value
from millside.errors import MillsideError
from millside.text import category_text
from millside_compile.features.inputs import Floats, Indexes, numbers
from millside_compile.tables import Table


def walk(table: Table, line: Line) -> Iterator[tuple[int, Coil, Situation]]:
    """Each row in time order, with what the agent would have known when it came. Its inputs must have their
    line-file names."""
    pause, memory, sequence = line.history_rules.pause, RecentCoils(line), 1
    missed, last = optional(table, names.MISSED) > 0, None
    for row, coil, outcome in _coils(table, line):
        key = coil.id, coil.steady, dict(coil.values)
        if last and coil.id and key == last[0]:  # exported twice, and rolled once
            yield row, *last[1]
            continue
        coil.id = outcome.coil_id = coil.id or f"row {row + 1}"
        sequence += 2 if missed[row] else 1
        if pause and outcome.gap is not None:
            coil.values.setdefault(pause, outcome.gap)
        if outcome.steady is None and outcome.measured is not None:
            coil.steady = None  # with no end to count from, the next pause cannot be timed
        situation = memory.situation(coil.id, coil.values, sequence, key[1])
        coil.gap = situation.gap
        memory.note(coil, sequence)
        if (outcome.measured, outcome.length, outcome.rolling_time) != (None, None, None):
            memory.note_follow_up(outcome)
        last = key, (coil, situation)
        yield row, coil, situation


def time_column(table: Table, name: str | None) -> str | None:
    if name is None:
        return next((name for name, column in table.columns.items() if column.dtype.kind == "M"), None)
    if table.require(name).dtype.kind == "O":
        raise MillsideError(f"column {name!r} holds neither dates nor numbers, so it cannot order the rows")
    return table.find(name)


def time_order(table: Table, time: str | None) -> Indexes:
    """A row with no time stays beside the row before it."""
    rows = np.arange(table.rows)
    if time is None:
        return rows
    column = table.columns[time]
    return np.argsort(column[np.maximum.accumulate(np.where(np.isnan(column), 0, rows))], kind="stable")


def optional(table: Table, name: str | None) -> Floats:
    return numbers(table, name) if name and table.find(name) else np.full(table.rows, np.nan)


def good_cells(table: Table, wanted: list[str], rows: Indexes) -> Iterator[dict[str, Value]]:
    """They become Python objects a block at a time, which keeps memory flat. Only NaN differs from itself."""
    present = [name for name in dict.fromkeys(wanted) if name in table.columns]
    for start in range(0, len(rows), 4096):
        block = rows[start : start + 4096]
        for _, *cells in zip(block, *(table.columns[name][block].tolist() for name in present), strict=True):
            yield {
                name: cell for name, cell in zip(present, cells, strict=True) if cell == cell and cell != ""
            }


def _coils(table: Table, line: Line) -> Iterator[tuple[int, Coil, Outcome]]:
    time = time_column(table, line.history.time)
    order, rules = time_order(table, time), line.history_rules
    seconds = optional(table, None)
    if time and table.columns[time].dtype.kind == "M":
        seconds = (table.columns[time] - np.datetime64(0, "ms")) / np.timedelta64(1, "s")
    ids = table.require("coil_id") if table.find("coil_id") else optional(table, None)
    columns = (
        line.target,
        line.history.good,
        *map(rules.result_columns.get, ("length", "rolling_time", "gap")),
    )
    results = np.column_stack([seconds, *(optional(table, name) for name in columns)])
    for row, values in zip(order.tolist(), good_cells(table, rules.looked_back_on, order), strict=True):
        asked, measured, good, length, rolling_s, gap = [x if x == x else None for x in results[row].tolist()]
        coil = Coil(category_text(ids[row]) if ids[row] == ids[row] else "", values, asked)
        ended = None
        if (
            rules.lead_time_s is not None
            and asked is not None
            and (rolling_s is not None or measured is None)
        ):
            ended = asked + rules.lead_time_s + (rolling_s or 0)
        yield row, coil, Outcome(coil.id, None, ended, measured, good != 0, length, rolling_s, gap)
