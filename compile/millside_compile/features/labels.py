"""What would have been right for each row of a history: the law and the gate say, as they do on a line."""

import math

import numpy as np

from millside.core.coil import Coil
from millside.core.gate import first_guess, through_the_gate
from millside.core.law import Law
from millside.core.line import Line
from millside.core.names import APPLIED, NOT_BELIEVED, OWN_ANSWER, OWN_SETPOINT
from millside.core.records import Ack, Decision, Outcome, Request, Situation, UsualSteps
from millside_compile.features.inputs import Floats, Indexes, as_text, numbers, optional
from millside_compile.features.served import counts_as_good
from millside_compile.tables.table import Column, Table


def doubts_in(table: Table) -> Column:
    """Why each row's result is not believed, as far as the table says. Empty for one that is."""
    return as_text(table.columns.get(table.find(NOT_BELIEVED) or "", np.full(table.rows, "", object)))


def right_labels(table: Table, line: Line, order: Indexes) -> Floats:
    """NaN where the row teaches nothing. The table learns the gate's verdicts. `order` is oldest first."""
    law = line.law
    if law.aim_input:  # the label is a measurement. `add_derived` has judged it, and taken out the trims
        believed = (counts_as_good(table, line) == 1) & (doubts_in(table) == "")
        return np.where(believed, numbers(table, line.target), np.nan)
    labels = judge_rows(table, line, law, order)
    if law.quality:
        unmeasured = order[np.isnan(optional(table, line.history.quality))[order]]
        if len(unmeasured) > np.isfinite(labels).sum():  # most of the history would be lost
            plain = judge_rows(table, line, law.model_copy(update={"quality": None}), unmeasured)
            labels[unmeasured] = plain[unmeasured]
            table.notes.append(
                f"{np.isfinite(plain).sum()} good rows have no {line.history.quality} (the column that "
                "history.quality names), so their label is the plant's own setpoint."
            )
    return labels


def judge_rows(
    table: Table, line: Line, law: Law, rows: Indexes, trim_effects: Floats | None = None
) -> Floats:
    """Passes these rows through the gate, notes its verdicts in the table, and gives each right value."""
    used = optional(table, line.target)
    own = np.where(optional(table, APPLIED) == 1, optional(table, OWN_ANSWER), np.nan)
    own = np.where(optional(table, OWN_SETPOINT) == 1, used, own)  # a law may convert its prediction
    quality = optional(table, line.history.quality if law.quality else None)
    effects = np.zeros(table.rows) if trim_effects is None else trim_effects
    columns = [used, counts_as_good(table, line), quality, own, optional(table, law.aim_input), effects]
    rights, doubts = np.full(table.rows, np.nan), doubts_in(table).copy()
    cells = np.column_stack(columns)
    coils = ((row, _coil(law, cells[row])) for row in rows.tolist())
    for row, coil in through_the_gate(law, coils, usual_steps(table, line, law, rows)):
        doubts[row] = doubts[row] or str(coil.doubt or "")
        if coil.claimed is not None and not doubts[row]:
            rights[row] = coil.claimed
    table.columns[table.find(NOT_BELIEVED) or NOT_BELIEVED] = doubts
    return rights


def usual_steps(table: Table, line: Line, law: Law, rows: Indexes | slice) -> UsualSteps:
    readings = optional(table, line.history.quality if law.quality else line.target)[rows]
    return first_guess(law, readings[~np.isnan(readings)].tolist())


def _coil(law: Law, cells: Floats) -> Coil:
    """`own` is the agent's setpoint, if the PLC applied it."""
    used, good, quality, own, aim, trim_effect = (
        None if math.isnan(cell) else cell for cell in cells.tolist()
    )
    outcome = Outcome("", measured=used, quality=quality)
    if good is None:
        outcome.unreadable.append("good")
    else:
        outcome.good = bool(good)
    coil = Coil("", {law.aim_input: aim} if law.aim_input and aim else {}, outcome=outcome)
    coil.trim_effect = trim_effect or 0.0
    if own is not None:
        coil.decision = Decision(
            Request("", None, 0, 0, {}), Situation(), "live", "model", setpoint=own, model=own
        )
        coil.ack = Ack("", None, accepted=True)
    coil.claimed = law.right_value(coil)
    return coil
