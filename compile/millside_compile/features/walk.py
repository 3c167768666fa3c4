"""Tells the agent's own memory of a history table's coils, one by one, as the PLC would have."""

import math
from collections.abc import Iterator

import numpy as np

from millside.core import names
from millside.core.coil import Coil
from millside.core.line import Line
from millside.core.recent_coils import RecentCoils
from millside.core.records import Outcome, Situation
from millside_compile.features.inputs import good_cells, optional
from millside_compile.features.labels import doubts_in
from millside_compile.features.served import counts_as_good
from millside_compile.tables import Table


def walk(table: Table, line: Line) -> Iterator[tuple[int, Coil, Situation]]:
    """Each row in time order, with what the agent would have known when it came. The table must be
    as served, and have its time."""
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


def _coils(table: Table, line: Line) -> Iterator[tuple[int, Coil, Outcome]]:
    order, seconds, rules = table.order, table.seconds, line.history_rules
    ids = table.columns.get("coil_id", np.full(table.rows, "", dtype=object))
    parts = [rules.result_columns.get(part) for part in ("length", "rolling_time", "gap")]
    results = np.column_stack([seconds, *(optional(table, name) for name in (line.target, *parts))])
    good = (counts_as_good(table, line) == 1) & (doubts_in(table) == "")
    for row, values in zip(order.tolist(), good_cells(table, rules.looked_back_on, order), strict=True):
        cells = [None if math.isnan(cell) else cell for cell in results[row].tolist()]
        asked, measured, length, rolling_s, gap = cells
        end_is_known = rolling_s is not None or measured is None  # a cobble ends at once
        ended = None
        if rules.lead_time_s is not None and asked is not None and end_is_known:
            ended = asked + rules.lead_time_s + (rolling_s or 0)
        outcome = Outcome(ids[row], None, ended, measured, bool(good[row]), length, rolling_s, gap)
        yield row, Coil(ids[row], values, asked), outcome
