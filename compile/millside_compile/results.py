"""Takes the results in a plant's table into the journal. It needs only the base install."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from millside.config.inputs import InputRules
from millside.core.coil import Doubt
from millside.core.line import Line
from millside.core.records import Outcome, merge
from millside.errors import MillsideError
from millside.feeds.values import Cells, plain, result_part
from millside.journal.database import Entry, Journal
from millside.journal.matching import SAME_ID
from millside.journal.queries import as_coil
from millside.system.csvfile import plain_cell
from millside_compile.tables import Table
from millside_compile.tables.times import time_column, time_order, with_time

PAUSE_S = 0.002  # after each write, so that a running agent gets the journal's lock in time
FEWEST_TO_REFUSE = 3  # results that are all impossible
_WHOLE_NUMBER = re.compile(r"[0-9]+|[0-9]{1,3}([.,'\s][0-9]{3})+")


@dataclass
class ImportReport:
    added: int = 0
    known: int = 0
    empty: int = 0
    unmatched: list[str] = field(default_factory=list)
    unusable: list[str] = field(default_factory=list)
    not_believed: list[str] = field(default_factory=list)  # they are kept all the same


def id_columns(line: Line) -> list[str]:
    return [line.history.coil_id, "coil_id"]


def import_results(journal: Journal, line: Line, table: Table, origin: str) -> ImportReport:
    report, new = ImportReport(), []
    columns = _result_columns(table, line)
    rules = {name: _without_scale(line.results.get(name)) for name in columns}
    for coil_id, cells in _coils(table, line, columns).items():
        entries = _requests(journal, coil_id)
        if not entries:
            report.unmatched.append(coil_id)
            continue
        part, complaints = result_part(entries[0].decision.request.coil_id, origin, rules, cells)
        report.unusable += complaints
        if part is None:
            report.empty += 1
        elif _is_known(part, entries):
            report.known += 1
        else:
            new.append((entries[0].id, part))
            with_result = replace(entries[0], outcome=merge(entries[0].outcome, part))
            if as_coil(line, with_result).doubt is Doubt.IMPOSSIBLE:
                report.not_believed.append(part.coil_id)
    if len(report.not_believed) == len(new) >= FEWEST_TO_REFUSE and not report.known:
        raise MillsideError(
            f"{origin} is refused: no coil can have any of its {len(new)} results. Are they in another unit, "
            "such as a fraction for a percentage?"
        )
    new.sort(key=lambda item: item[0])  # as the coils were made
    for number, (_, part) in enumerate(new, 1):
        if journal.append(part, durable=number == len(new)):
            report.added += 1
        elif part.request:
            report.known += 1
        else:
            report.unmatched.append(part.coil_id)
        time.sleep(PAUSE_S)
    return report


def _requests(journal: Journal, written: str) -> list[Entry]:
    """Newest first. A spreadsheet takes an id for a number: it groups the digits, and drops first zeros."""
    spellings = [written]
    if _WHOLE_NUMBER.fullmatch(written):
        digits = re.sub(r"\D", "", written)
        latest = journal.entries(newest_first=True, limit=1)
        spellings += [digits, *(digits.zfill(len(entry.decision.request.coil_id)) for entry in latest)]
    for spelling in dict.fromkeys(spellings):
        entries = list(journal.entries(coil_id=spelling, newest_first=True, limit=SAME_ID))
        if len({entry.decision.request.coil_id for entry in entries}) == 1:  # its letter case may differ
            return entries
        if entries:
            return [entry for entry in entries if entry.decision.request.coil_id == spelling]
    return []


def _is_known(part: Outcome, entries: Sequence[Entry]) -> bool:
    """The coil has it already, or an earlier coil with the same id had, and the lab still lists that."""
    latest, *earlier = entries
    if latest.outcome and merge(latest.outcome, part).values() == latest.outcome.values():
        return True
    return any(old.values() == part.values() for entry in earlier for old in entry.parts)


def _without_scale(rules: InputRules | None) -> InputRules:
    """A table holds engineering values, as a history does."""
    return InputRules(range=rules.range) if rules else InputRules()


def _result_columns(table: Table, line: Line) -> dict[str, str]:
    history = line.history
    headers = {"measured": line.target, "quality": history.quality, "good": history.good}
    headers |= line.history_rules.result_columns
    columns = {}
    for name, header in headers.items():
        own = line.results[name].column if name in line.results else None
        if found := next(filter(None, map(table.find, (header, own or name, name))), None):
            columns[name] = found
    if not columns:
        raise MillsideError(
            f"the table has none of the result columns {', '.join(headers.values())}, only "
            f"{', '.join(list(table.columns)[:12])}. `history` in the line file names them"
        )
    return columns


def _coils(table: Table, line: Line, columns: dict[str, str]) -> dict[str, Cells]:
    """Where a coil has several rows, its latest values count."""
    id_column = next(filter(table.find, id_columns(line)), line.history.coil_id)
    ids = [re.sub(r"^(\d+)[.,]00?$", r"\1", plain_cell(text)) for text in table.require(id_column).tolist()]
    order = list(range(table.rows))
    if len(set(ids) - {""}) < table.rows - ids.count(""):
        order = _oldest_first(table, line)
    values = {name: table.require(column).tolist() for name, column in columns.items()}
    coils: dict[str, Cells] = {coil_id: {} for coil_id in ids if coil_id}
    for row, name in product(order, values):
        cell = values[name][row]
        if ids[row] and cell != "" and cell == cell:  # only NaN differs from itself
            meaning = line.results[name].meaning(cell) if name in line.results else None
            coils[ids[row]][name] = plain(cell) if meaning is None else meaning
    return coils


def _oldest_first(table: Table, line: Line) -> list[int]:
    named = line.history.time
    parts = named if isinstance(named, tuple) else [named or ""]
    if not all(map(table.find, parts)):  # a lab's file has times of its own
        named = None
    table = with_time(table, named)
    return list(time_order(table, time_column(table, named)))
