"""Which rows of a history are learned from, and why the others are left out."""

import numpy as np

from millside.core.coil import Doubt
from millside.core.coil_ids import id_key
from millside.core.line import Line
from millside.core.names import APPLIED, TRIM_EFFECT
from millside.errors import MillsideError
from millside.journal.database import FILE, Journal
from millside.journal.old_and_new import ANY_TIME_ZONE_S
from millside.text import name_key
from millside_compile.features.inputs import Flags, Floats, as_text, distinct, numbers, optional
from millside_compile.features.labels import doubts_in
from millside_compile.features.served import counts_as_good
from millside_compile.tables import Table

COPIED_ROWS = 30


def copied_rows(table: Table) -> Flags:
    """Stretches that repeat earlier ones, as where exports overlap: a model would be scored on known rows.

    A few equal rows are no copy: in a table of coarse values they come by chance.
    """
    keys = np.zeros(table.rows, dtype=np.uint64)
    for column in table.columns.values():
        bits = np.fromiter(map(hash, column), np.int64) if column.dtype.kind == "O" else column
        keys = (keys ^ bits.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(32)
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    lag = np.arange(table.rows) - first[which]
    stretch = np.cumsum(np.diff(lag, prepend=0) != 0)
    return np.asarray((lag > 0) & (np.bincount(stretch)[stretch] >= COPIED_ROWS))


def unfit_rows(table: Table, target: str, label: Floats, line: Line | None) -> dict[str, Flags]:
    """The rows that teach nothing, or that the agent would not recommend for, under each reason."""
    unlabelled, applied = np.isnan(label), optional(table, APPLIED) == 1
    doubts = doubts_in(table)
    doubted = {f"are not believed, as {why}": doubts == why for why in sorted(set(doubts) - {""})}
    if line is None:
        return doubted | {
            f"have no {target}": unlabelled,
            "ran on Millside's own setpoint (with --config, their results can be used)": applied,
        }
    reasons = {}
    for name, allowed in line.law.only.items():
        values, codes = distinct(table.require(name))
        listed = np.isin([name_key(value) for value in values], [name_key(value) for value in allowed])
        reasons[f"have a {name} that gets no recommendation"] = ~listed[codes]
    for name, least in line.law.least_speeds().items():
        reasons[f"have a {name} too low for a recommendation"] = numbers(table, name) < least
    if aim := line.law.aim_input:
        reasons[f"have no {aim}"] = np.isnan(numbers(table, aim))
    good = counts_as_good(table, line)
    reasons |= doubted
    reasons[f"have no {target}"] = unlabelled & np.isnan(numbers(table, target))
    if line.law.quality:
        reasons[f"have no {line.history.quality}"] = unlabelled
    return reasons | {
        "are marked as not good": unlabelled & (good == 0),
        f"do not say whether they were good ({line.history.good} is empty)": unlabelled & np.isnan(good),
        "only report Millside's own setpoint back": unlabelled & applied,
        "do not say what would have been right": unlabelled,
    }


def check_believable(table: Table, label: Floats, line: Line) -> None:
    (low, high), answers = line.law.limits, label - np.nan_to_num(optional(table, line.law.aim_input))
    impossible = np.count_nonzero((doubts_in(table) == Doubt.IMPOSSIBLE) | (answers < low) | (answers > high))
    if impossible > table.rows / 2:
        name, key = (line.history.quality, "quality.good") if line.law.quality else (line.target, "limits")
        raise MillsideError(
            f"{impossible} rows have a {name} outside setpoint.{key}: "
            "is it the right column, in the right unit?"
        )


def steered_rows(table: Table, line: Line) -> Flags:
    """The coils in a plant's own file that Millside has set: a model must not learn its own answers."""
    steered = np.zeros(table.rows, bool)
    if any(map(table.find, (TRIM_EFFECT, *line.history_rules.trim_columns))):  # those are taken out
        return steered
    if not (line.state_dir / FILE).exists():
        if line.mode == "live":
            table.notes.append(
                "The line is live, and only its journal says which coils Millside has set. If these files "
                "hold any, put a copy of it into state_dir, or the model learns from its own answers."
            )
        return steered
    with Journal(line.state_dir) as journal:
        live = journal.live_coils()
    if live and table.find("coil_id"):
        ids = {id_key(coil_id) for coil_id, _ in live}
        steered = np.array([id_key(each) in ids for each in as_text(table.require("coil_id"))])
    if live and np.isfinite(table.seconds).any() and not table.ambiguous_time:
        since = table.seconds >= live[0][1] - ANY_TIME_ZONE_S
        return np.asarray(steered & since if (steered & since).any() else since)  # ids may be spelt otherwise
    return steered


def usable_rows(reasons: dict[str, Flags], notes: list[str]) -> Flags:
    """Each row that is left out counts under its first reason."""
    usable = np.ones_like(next(iter(reasons.values())))
    for reason, rows in reasons.items():
        if count := np.count_nonzero(usable & rows):
            notes.append(f"Left out {count} rows that {reason}.")
        usable &= ~rows
    return usable
