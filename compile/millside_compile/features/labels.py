"""What would have been right for each row of a history: the law says, as it does for the running agent."""

import math

import numpy as np

from millside.core.coil import Coil
from millside.core.law import Law
from millside.core.line import Line
from millside.core.names import APPLIED, OWN_ANSWER, OWN_SETPOINT
from millside.core.records import Ack, Decision, Outcome, Request, Situation
from millside_compile.features.inputs import Floats, numbers, optional
from millside_compile.features.served import counts_as_good
from millside_compile.tables import Table


def right_labels(table: Table, line: Line) -> Floats:
    """NaN where the row teaches nothing."""
    law, used, good = line.law, numbers(table, line.target), counts_as_good(table, line)
    if law.aim_input:  # the label is a measurement, from which the agent's trims have been taken out
        return np.where(good == 1, used, np.nan)
    own = np.where(optional(table, APPLIED) == 1, optional(table, OWN_ANSWER), np.nan)
    own = np.where(optional(table, OWN_SETPOINT) == 1, used, own)  # a law may convert its prediction
    quality = optional(table, line.history.quality if law.quality else None)
    cells = np.column_stack([used, good, quality, own])
    labels = _right_values(law, cells)
    if law.quality:
        unmeasured = np.flatnonzero(np.isnan(quality))
        plain = _right_values(law.model_copy(update={"quality": None}), cells[unmeasured])
        count = np.isfinite(plain).sum()
        if count > np.isfinite(labels).sum():  # most of the history would be lost
            labels[unmeasured] = plain
            table.notes.append(
                f"{count} good rows have no {line.history.quality} (the column that history.quality names), "
                "so their label is the plant's own setpoint."
            )
    return labels


def _right_values(law: Law, cells: Floats) -> Floats:
    coils = (_coil(*(None if math.isnan(cell) else cell for cell in row.tolist())) for row in cells)
    return np.array([law.right_value(coil) for coil in coils], dtype=float)


def _coil(used: float | None, good: float | None, quality: float | None, own: float | None) -> Coil:
    """`own` is the agent's setpoint, if the PLC applied it."""
    outcome = Outcome("", measured=used, quality=quality)
    if good is None:
        outcome.unreadable.append("good")
    else:
        outcome.good = bool(good)
    if own is None:
        return Coil("", {}, outcome=outcome)
    decision = Decision(Request("", None, 0, 0, {}), Situation(), "live", "model", setpoint=own, model=own)
    return Coil("", {}, outcome=outcome, decision=decision, ack=Ack("", None, accepted=True))
