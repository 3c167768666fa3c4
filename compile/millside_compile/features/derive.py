"""A history table as the agent would have seen it, so that training and serving cannot differ."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from millside.core import names
from millside.core.coil import Coil
from millside.core.faults import Refusal
from millside.core.inputs import Inputs
from millside.core.line import Line
from millside.core.recent_coils import RecentCoils
from millside.core.records import Outcome
from millside.errors import MillsideError
from millside_compile.features.inputs import Floats, good_cells, numbers, optional
from millside_compile.features.labels import doubts_in, judge_rows
from millside_compile.features.served import counts_as_good, in_time
from millside_compile.tables.table import Table


def add_derived(table: Table, line: Line) -> Table:
    """The same rows of a table as served, with applied trims taken out of the label, and whatever the agent
    derives filled in where the table lacks it."""
    if not (line.derived_inputs or line.law.aim_input):
        return table
    table, effects = in_time(table, line).with_columns({}), trim_effects(table, line)
    if line.law.aim_input and table.find(line.target):  # the gate must see the readings as they were
        judge_rows(table, line, line.law, table.order, effects)
    if effects is not None:
        trims = {table.find(name) for name in (names.TRIM_EFFECT, *line.history_rules.trim_columns)}
        columns = {name: column for name, column in table.columns.items() if name not in trims}
        if target := table.find(line.target):
            columns[target] = numbers(table, target) - effects
        table = replace(table, columns=columns)
    lacking, derived = _lacking(table, line), set(line.derived_inputs)
    for source, inputs in lacking.items():
        if absent := [name for name in inputs if name in derived and name not in table.columns]:
            table.notes.append(f"With no column {source}, {absent[0]} and its like cannot be worked out.")
    wanted = sorted(derived.difference(*lacking.values()))
    known = {name: numbers(table, name) for name in wanted if name in table.columns}
    if line.law.result_lag:  # Level 2's own totals count bars that the agent will not have
        known = {name: column for name, column in known.items() if name in line.inputs}
    wanted = [name for name in wanted if name not in known or np.isnan(known[name]).any()]
    if not wanted:
        return table
    filled = {
        name: np.where(np.isnan(known[name]), column, known[name]) if name in known else column
        for name, column in zip(wanted, _derive(_with_campaigns(table, line), line, wanted).T, strict=True)
        if name in known or not np.isnan(column).all()
    }
    return table.with_columns(filled)


def trim_effects(table: Table, line: Line) -> Floats | None:
    """What each bar's trim did to its crown. Per-stand trims are priced at today's gains, which a step test
    may have corrected since."""
    rules = line.history_rules
    stands = rules.trim_columns
    if not stands:
        return None
    logged = np.nan_to_num(numbers(table, names.TRIM_EFFECT)) if table.find(names.TRIM_EFFECT) else None
    if not any(map(table.find, stands)):
        return logged
    trims = np.nan_to_num(np.column_stack([numbers(table, name) for name in stands]))
    effects = np.zeros(table.rows) if logged is None else logged
    trimmed = np.flatnonzero(trims.any(axis=1))
    for row, values in zip(trimmed, good_cells(table, rules.trim_inputs, trimmed), strict=True):
        try:
            effects[row] = line.law.trim_effect(Inputs(values), trims[row].tolist())
        except Refusal:
            effects[row] = effects[row] or np.nan  # a trim of unknown effect spoils the label
    return effects


def _with_campaigns(table: Table, line: Line) -> Table:
    """Where no column names them, a campaign begins whenever the count of its coils does."""
    campaign, count = line.history_rules.campaign, counter_column(table, line)
    if count is None:
        return table
    order = table.order
    steps = np.diff(numbers(table, count)[order], prepend=0)
    if np.mean(steps == -1) > 0.5:  # each bar would learn from the one after it
        raise MillsideError(f"{count} counts down: put the oldest bar first, or add a column of times")
    campaigns = np.cumsum(steps < 0, dtype=float)[np.argsort(order)]
    return table.with_columns({campaign: campaigns}) if campaign and not table.find(campaign) else table


def _derive(table: Table, line: Line, wanted: list[str]) -> Floats:
    """Tells the agent's own memory of the coils, one by one, as the PLC would have."""
    pause, memory, sequence = line.history_rules.pause, RecentCoils(line), 1
    missed, last = optional(table, names.MISSED) > 0, None
    derived, values = np.empty((table.rows, len(wanted))), list[float]()
    for row, coil, outcome in _coils(table, line):
        key = coil.id, coil.steady, dict(coil.values)
        if coil.id and key == last:  # exported twice, and rolled once
            derived[row] = values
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
        last, values = key, [situation.derived.get(name, np.nan) for name in wanted]
        derived[row] = values
    return derived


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


def _lacking(table: Table, line: Line) -> dict[str, Sequence[str]]:
    """Each absent column, and the inputs that cannot be worked out without it."""
    rules = line.history_rules
    sources: dict[str, Sequence[str]] = dict(rules.sources)
    if rules.campaign and counter_column(table, line):  # the count starts anew with each campaign
        del sources[rules.campaign]
    has_times = np.isfinite(table.seconds).any() and not table.ambiguous_time
    can_be_timed = has_times and table.find(rules.result_columns.get("rolling_time", ""))
    if rules.pause and (table.find(rules.pause) or can_be_timed):
        del sources[rules.result_columns["gap"]]
    return {column: inputs for column, inputs in sources.items() if not table.find(column)}


def counter_column(table: Table, line: Line) -> str | None:
    """The column that counts the coils of each campaign."""
    return next(filter(None, map(table.find, line.history_rules.counters)), None)
