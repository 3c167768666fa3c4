"""Takes the results in a plant's table into the journal. It needs only the base install."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from millside.config.inputs import InputRules
from millside.core.coil import Doubt
from millside.core.line import Line
from millside.core.records import Outcome, merge
from millside.core.results import with_the_rest_unknown
from millside.errors import MillsideError
from millside.feeds.retests import RowReader, by_coil
from millside.feeds.values import Row, as_text, plain
from millside.journal.database import Journal
from millside.journal.intake import BATCH, FILES, UNREADABLE, FeedBatch, LeftOut
from millside.journal.matching import match_result
from millside.journal.queries import as_coil
from millside.system.csvfile import plain_cell
from millside_compile.features.served import is_export
from millside_compile.tables import Table
from millside_compile.tables.lab_times import lab_times

PAUSE_S = 0.002  # after each write, so that a running agent gets the journal's lock in time
SHOWN = 5
FEWEST_TO_REFUSE = 3  # results that are all impossible


@dataclass
class ImportReport:
    added: int = 0
    known: int = 0
    empty: int = 0
    unmatched: list[str] = field(default_factory=list)
    why_unmatched: dict[str, list[str]] = field(default_factory=dict)
    unusable: list[str] = field(default_factory=list)
    withdrawn: list[str] = field(default_factory=list)
    not_believed: list[str] = field(default_factory=list)  # they are kept all the same

    def __str__(self) -> str:
        lines = [f"{self.added} new, {self.known} known already, {self.empty} with no value."]
        lines += [f"Left out, {complaint}" for complaint in self.unusable[:SHOWN]]
        if len(self.unusable) > SHOWN:
            lines.append(f"{len(self.unusable) - SHOWN} more are left out. --json lists them.")
        if self.not_believed:
            lines.append(f"Kept, but not believed, as {Doubt.IMPOSSIBLE}: {', '.join(self.not_believed)}")
        if self.withdrawn:
            lines.append(f"Taken back: {', '.join(self.withdrawn)}")
        for why, ids in self.why_unmatched.items():
            lines.append(f"{len(ids)} match no coil in the journal, as {why}: {', '.join(ids)}")
        return "\n".join(lines)


def id_columns(line: Line) -> list[str]:
    return [line.history.coil_id, "coil_id"]


def import_results(
    journal: Journal,
    line: Line,
    table: Table,
    origin: str,
    rules: Sequence[str] = (),
    time_name: str | None = None,
) -> ImportReport:
    columns = _result_columns(table, line)
    wanted = {name: _as_in_a_history(line.results.get(name, InputRules()), table) for name in columns}
    reader = RowReader(line, origin, wanted, rules)
    chosen = reader.choose(_rows(table, line, columns, time_name))
    passed_over = reader.left_out(patience=1)
    journal.take(FeedBatch(FILES, left_out=passed_over), durable=False)  # it then knows the latest coils too
    coils = by_coil(chosen, journal)
    parts = [with_the_rest_unknown(part, line) for rows in coils.values() for part in reader.parts(rows)]
    report = ImportReport(unusable=[f"coil {part.coil_id}: {flaw}" for part in parts for flaw in part.flaws])
    report.unusable += [f"{note.why} by {note.example}" for note in passed_over]
    report.not_believed = _impossible(journal, line, parts, origin)
    parts.sort(key=lambda part: part.request or 0)  # as the coils were made
    added: set[int | None] = set()
    known: set[int | None] = set()
    for start in range(0, len(parts), BATCH):
        end = start + BATCH
        taken = journal.take(FeedBatch(FILES, parts[start:end]), durable=end >= len(parts))
        added |= {part.request for part in taken.new if part.values()}
        known |= {part.request for part in taken.known}
        report.withdrawn += [part.coil_id for part in taken.new if part.withdrawn]
        report.empty += taken.empty
        for part, why in taken.unmatched:
            report.unmatched.append(part.coil_id)
            report.why_unmatched.setdefault(why.value, []).append(part.coil_id)
        time.sleep(PAUSE_S)
    report.added, report.known = len(added), len(known - added)
    return report


def _impossible(journal: Journal, line: Line, parts: list[Outcome], origin: str) -> list[str]:
    """The coils whose result no coil can have. If that is all of them, the file is refused."""
    matched = [part for part in parts if part.values() and not match_result(journal, part)]
    impossible = []
    for part in matched:
        entry = journal.entry(part.request or 0)
        coil = entry and as_coil(line, replace(entry, outcome=merge(entry.outcome, part)))
        if coil and coil.doubt is Doubt.IMPOSSIBLE:
            impossible.append(part.coil_id)
    if len(impossible) == len(matched) >= FEWEST_TO_REFUSE:
        example = f"{origin} is refused: no coil can have any of its {len(matched)} results"
        journal.take(FeedBatch(FILES, left_out=[LeftOut.now(UNREADABLE, example)]))
        raise MillsideError(f"{example}. Are they in another unit, such as a fraction for a percentage?")
    return impossible


def _as_in_a_history(rules: InputRules, table: Table) -> InputRules:
    """A table has the history's units, and not the tag's. An export has engineering values."""
    return InputRules(range=rules.range, scale=1 if is_export(table) else rules.column_scale or 1)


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


def _rows(table: Table, line: Line, columns: dict[str, str], time_name: str | None) -> list[Row]:
    id_column = next(filter(None, map(table.find, id_columns(line))), line.history.coil_id)
    rows = [Row(plain_cell(text)) for text in table.require(id_column).tolist()]
    named = time_name or line.history.time
    if not time_name and not all(map(table.find, named if isinstance(named, tuple) else [named or ""])):
        named = None  # a lab's file has times of its own
    texts = table.written or table.columns
    times, dated, time_columns = lab_times(table, named)
    for row, seconds in zip(rows, times, strict=True):
        row.time, row.dated = None if math.isnan(seconds) else seconds, dated
        if dated and row.time is None and row.coil_id:
            row.flaw = "the row has no time that can be read"
    for name, column in columns.items():
        rules = line.results.get(name) or InputRules()
        for row, value, written in zip(rows, table.require(column).tolist(), texts[column], strict=True):
            cell = plain(value if value == value else written)  # only NaN differs from itself
            meaning = None if cell is None else rules.meaning(cell)
            row.result[name] = cell if meaning is None else meaning
    read = {id_column, *time_columns, *columns.values()}
    for column in (column for column in table.columns if column not in read):
        for row, written in zip(rows, texts[column], strict=True):
            row.others[column] = as_text(written)
    return rows
