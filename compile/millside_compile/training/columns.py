"""Which columns a model gets, and why the others are left out."""

from collections.abc import Sequence

import numpy as np

from millside.core.line import Line
from millside.core.names import MISSED
from millside.errors import MillsideError
from millside_compile.features.inputs import Indexes, distinct, is_missing
from millside_compile.features.served import is_export
from millside_compile.tables import Table
from millside_compile.tables.dates import is_date
from millside_compile.training.splits import LATER_SHARE

ID_NAMES = ("campaign", "coil_id")
MANY_IDS = 8


def spelled(table: Table, names: Sequence[str]) -> list[str]:
    """The table's own spelling of columns that it must have."""
    for name in names:
        table.require(name)
    return list(dict.fromkeys(table.find(name) or name for name in names))


def unfit_columns(table: Table) -> dict[str, str]:
    """The columns of a table in time order that cannot help on later rows, each with the reason."""
    early = table.take(slice(0, max(2, round((1 - LATER_SHARE) * table.rows))))
    reasons = {name: _reason(early, name) for name in table.columns}
    reasons |= {table.find(name) or "": "an id" for name in ID_NAMES}
    reasons[table.find("origin") or ""] = "it marks where the rows came from"
    if is_export(table):
        own = [name for name in table.columns if name.startswith("agent_") or name == MISSED]
        reasons |= dict.fromkeys(own, "Millside's own record")
    return {name: reason for name, reason in reasons.items() if name and reason}


def _reason(table: Table, name: str) -> str | None:
    column = table.columns[name]
    if column.dtype.kind == "M" or (name in table.doubts and any(map(is_date, column[:100]))):
        return "dates"
    if name in table.doubts:  # as an input, it refuses the file and says why
        return None
    if column.dtype.kind == "O":
        names, codes = distinct(column)
        if not any(names):
            return "empty"
        before, after = np.split(codes, [round((1 - LATER_SHARE) * len(codes))])
        return "an id" if len(names) >= MANY_IDS and np.isin(after, before).mean() < 0.5 else None
    known = column[~np.isnan(column)]
    if not len(known):
        return "empty"
    steps = np.diff(known)
    counts = np.all(steps >= 0) and np.count_nonzero(steps) >= MANY_IDS
    return "an id" if counts and np.all(known == np.round(known)) else None


def coarsest(table: Table, ids: Sequence[str]) -> str | None:
    """Of several id columns, the one whose groups are largest: the campaign, not the coil."""
    counts = {name: len(distinct(table.columns[name])[0]) for name in ids}
    return min((name for name in ids if counts[name] >= 5), key=counts.__getitem__, default=None)


def group_codes(table: Table, name: str | None) -> Indexes:
    """A row with no id stays with the row before it."""
    if name is None or is_missing(table.require(name)).all():
        return np.arange(table.rows)
    column = table.require(name)
    latest_known = np.maximum.accumulate(np.where(is_missing(column), 0, np.arange(table.rows)))
    return distinct(column.astype(str) if column.dtype.kind == "M" else column)[1][latest_known]


def line_inputs(table: Table, line: Line, form: str) -> tuple[list[str], dict[str, str]]:
    """What the agent can serve to a model, and the reason for each mapped input that is left out."""
    reasons = {name: "model: false" for name, tag in line.inputs.items() if not tag.model}
    reasons |= {name: "it has one allowed value" for name, only in line.law.only.items() if len(only) < 2}
    rules = line.history_rules
    reasons = rules.not_learned | reasons
    if form == "absolute":
        reasons = dict.fromkeys(rules.only_for_errors, "not in the paper's form") | reasons
    names = [name for name in dict.fromkeys([*line.inputs, *line.derived_inputs]) if name not in reasons]
    return names, reasons


def quantities(line: Line) -> set[str]:
    """The inputs that the line file itself treats as quantities."""
    names = {name for name, rules in line.inputs.items() if rules.category is False or rules.map}
    names |= {name for name, rules in line.inputs.items() if rules.is_scaled}
    names |= set(line.law.formula.operands(line.inputs) if line.law.formula else ())
    return names.union(line.derived_inputs, line.history_rules.looked_back_on, *line.law.roles().values())


def require_all(table: Table, names: Sequence[str]) -> None:
    """Names every absent input at once."""
    absent = [name for name in names if table.find(name) is None]
    if len(absent) == 1 and not table.notes:
        table.require(absent[0])
    if absent:
        causes = "".join(f" {note}" for note in table.notes)  # they say why an input could not be derived
        raise MillsideError(
            f"the history has no column for {', '.join(absent)}.{causes} Give a mapped input its "
            "`column:` in the line file, or leave inputs out with `model: false` or --ignore"
        )
