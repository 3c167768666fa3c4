"""Which columns a model gets, which of them are codes, and why the others are left out."""

import re
from collections.abc import Sequence

import numpy as np

from millside.core.line import Line
from millside.core.names import MISSED
from millside.errors import MillsideError
from millside.text import bare_name, find_name
from millside_compile.features.inputs import Indexes, as_text, distinct, is_missing, unit_of
from millside_compile.features.served import is_export
from millside_compile.tables.table import Column, Table
from millside_compile.tables.times import holds_dates
from millside_compile.training.options import Options
from millside_compile.training.splits import LATER_SHARE

_NUMBER = "-?(id|no|nr|number|nummer)"
ID_NAME = re.compile(
    f"campaign|(coil|slab|heat|lot|batch|order|bund|brammen?|schmelzen?|chargen?){_NUMBER}[.]?|卷号|炉号|批号"
)
CODE_NAME = re.compile(
    "(code|grade|class|family|group|type|kind|recipe|product|material|g(ü|ue)te|sorte|klasse|gruppe|werkstoff"
    f"|nuance|钢种|牌号|代码)({_NUMBER})?[.]?$"
)
MANY_IDS = 8
COUNTS_ALONG = 0.9  # the correlation of a heat's or a lot's rank with the row
ROWS_PER_CODE = 5
FEW_CODES = 30


def spelled(table: Table, names: Sequence[str]) -> list[str]:
    """The table's own spelling of columns that it must have."""
    for name in names:
        table.require(name)
    return list(dict.fromkeys(table.find(name) or name for name in names))


def choose_inputs(
    table: Table, target: str, line: Line | None, options: Options
) -> tuple[list[str], str | None]:
    """The inputs, and the column whose rows stay together. The table notes why the others are left out."""
    if line:
        reasons = _reasons_on_line(line, options.form if line.law.aim_input else "absolute")
        campaign = table.find(line.history_rules.campaign or "campaign")
        wanted = line.history.group or campaign or table.find("coil_id")
    else:
        reasons = {name: _reason(table, name) for name in table.columns}
        ids = {name: len(distinct(table.columns[name])[0]) for name in reasons if reasons[name] == "an id"}
        usable = [name for name in ids if ids[name] >= 5 and name != target]
        wanted = options.group or min(usable, key=ids.__getitem__, default=None)  # the campaign, not the coil
    group = spelled(table, [wanted])[0] if wanted else None
    if group and not line:
        reasons[group] = "an id"

    def own(chosen: Sequence[str]) -> list[str]:
        return [find_name(name, reasons) or spelled(table, [name])[0] for name in chosen]

    if options.inputs:
        if foreign := [name for name in own(options.inputs) if name not in reasons]:
            raise MillsideError(f"the agent cannot serve {', '.join(foreign)}: map it in plc.inputs")
        reasons = dict.fromkeys(own(options.inputs), "")
    reasons |= dict.fromkeys(own(options.ignore), "--ignore")
    reasons = {name: reason for name, reason in reasons.items() if table.find(name) != target}
    names = [name for name, reason in reasons.items() if not reason]
    require_all(table, names)
    for reason in filter(None, dict.fromkeys(reasons.values())):
        left_out = [name for name in reasons if reasons[name] == reason]
        table.notes.append(f"Not an input ({reason}): {', '.join(left_out)}.")
    if not names:
        raise MillsideError(
            f"no column is left as an input: name some with --inputs. {' '.join(table.notes)}"
        )
    return names, group


def _reasons_on_line(line: Line, form: str) -> dict[str, str]:
    """All that the agent can serve, each with the reason why no model gets it, if there is one."""
    rules, reasons = line.history_rules, dict.fromkeys([*line.inputs, *line.derived_inputs], "")
    if form == "absolute":
        reasons |= dict.fromkeys(rules.only_for_errors, "not in the paper's form")
    reasons |= rules.not_learned
    reasons |= {name: "model: false" for name, tag in line.inputs.items() if not tag.model}
    only_one = [name for name, allowed in line.law.only.items() if len(allowed) < 2]
    return reasons | dict.fromkeys(only_one, "it has one allowed value")


def _reason(table: Table, name: str) -> str:
    """Why a column cannot help on later rows, if so. The table is in time order."""
    early = table.columns[name][: max(2, round((1 - LATER_SHARE) * table.rows))]
    if name == table.time:
        return "it orders the rows"
    if name == table.find("origin"):
        return "it marks where the rows came from"
    if is_export(table) and (name.startswith("agent_") or name == MISSED):
        return "Millside's own record"
    if holds_dates(table, name):
        return "dates"
    if is_missing(early).all():
        return "empty"
    if name in table.doubts:  # as an input, it refuses the file and says why
        return ""
    return "an id" if ID_NAME.fullmatch(bare_name(name)) or _are_ids(early[~is_missing(early)]) else ""


def _are_ids(cells: Column) -> bool:
    """Names that seldom come again, or whole numbers that go on counting, though not always in step."""
    levels, ranks = np.unique(cells, return_inverse=True)
    if len(levels) < MANY_IDS:
        return False
    if cells.dtype.kind == "O":
        before, after = np.split(ranks, [round((1 - LATER_SHARE) * len(ranks))])
        return bool(np.isin(after, before).mean() < 0.5)
    return follows_the_rows(cells) and bool(np.all(levels == np.round(levels)))


def follows_the_rows(values: Column) -> bool:
    ranks = np.unique(values[~np.isnan(values)], return_inverse=True)[1]
    return bool(ranks.any() and abs(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]) > COUNTS_ALONG)


def with_codes_as_names(table: Table, inputs: list[str], line: Line | None, options: Options) -> Table:
    """Grade 4711 is no more than grade 4140. As text, a new code is not in between, and goes on probation."""
    asked = spelled(table, options.categories)
    settled = {*asked, *spelled(table, options.quantities), *(_quantities(line) if line else ())}
    named, doubtful = [], []
    for name in inputs:
        values = table.require(name)
        if name in settled or values.dtype.kind != "f" or unit_of(table, name):
            continue
        levels = np.unique(known := values[~np.isnan(values)])
        if not 0 < len(levels) <= len(known) / ROWS_PER_CODE or np.any(levels != np.round(levels)):
            continue
        if CODE_NAME.search(bare_name(name)):
            named.append(name)
        elif 2 < len(levels) <= FEW_CODES:
            doubtful.append(name)
    if named:
        overrule = "give it `category: false` in the line file" if line else "name it with --quantities"
        table.notes.append(
            f"Taken as codes by their names: {', '.join(named)}. If one is a quantity, {overrule}."
        )
    if doubtful:
        declare = "give it `category: true` in the line file" if line else "name it with --categories"
        table.notes.append(
            f"Few whole numbers, taken as quantities: {', '.join(doubtful)}. If one is a code, {declare}."
        )
    return table.with_columns({name: as_text(table.require(name)) for name in spelled(table, asked + named)})


def _quantities(line: Line) -> set[str]:
    """The inputs that the line file itself treats as quantities."""
    names = {name for name, rules in line.inputs.items() if rules.category is False or rules.map}
    names |= {name for name, rules in line.inputs.items() if rules.is_scaled or rules.column_scale}
    names |= set(line.law.formula.operands(line.inputs) if line.law.formula else ())
    return names.union(line.derived_inputs, line.history_rules.looked_back_on, *line.law.roles().values())


def group_codes(table: Table, name: str | None) -> Indexes:
    """A row with no id stays with the row before it."""
    if name is None or is_missing(table.require(name)).all():
        return np.arange(table.rows)
    column = as_text(table.require(name))
    return distinct(column)[1][np.maximum.accumulate(np.where(column == "", 0, np.arange(table.rows)))]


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
