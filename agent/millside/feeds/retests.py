"""Turns a source's rows into parts of results: one for each test of a coil.

Rows that lie apart in time are retests. Rows of one test, such as three positions or a row for each analyte,
may differ only if the line says what to make of them.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import reduce
from statistics import fmean

from millside.config.feeds import ROW_RULE
from millside.config.inputs import InputRules
from millside.core.coil_ids import id_key, match_id
from millside.core.line import Line
from millside.core.records import Outcome, merge
from millside.core.results import read_result
from millside.errors import MillsideError
from millside.feeds.values import Row
from millside.journal.intake import LeftOut
from millside.journal.reader import JournalReader
from millside.text import category_text, find_name, name_key, written_number

ONE_TEST_S = 900  # within which rows that differ in another text are no retests
IN_VAIN = 60  # coils or rows with nothing to take, which hint at a slip in the line file
_KIND = re.compile(
    r"(?i)(?<![a-z])(pos(?!t)|side|place)|seite|location|analyte|element|param|merkmal|位置|项目"
)


@dataclass
class RowReader:
    line: Line
    origin: str
    wanted: Mapping[str, InputRules]
    rules: Sequence[str]  # as in a feed's `rows`
    passed_over: int = 0  # rows, since the last that was chosen

    def __post_init__(self) -> None:
        if unknown := [rule for rule in self.rules if not re.fullmatch(ROW_RULE, rule)]:
            raise MillsideError(f"{unknown[0]!r} must be mean, last, or a choice such as Analyte=Fe")

    def choose(self, rows: Sequence[Row]) -> list[Row]:
        chosen = list(filter(self._chooses, rows))
        self.passed_over = 0 if chosen else self.passed_over + len(rows)
        return chosen

    def left_out(self, patience: int = IN_VAIN) -> list[LeftOut]:
        """Other analytes' rows are no loss, unless nothing else comes. Then the choice may be misspelt."""
        note = LeftOut("no row is chosen", ", ".join(self.rules), f"{self.origin} {date.today()}")
        return [note] if self.passed_over >= patience else []

    def _chooses(self, row: Row) -> bool:
        for column, _, value in (rule.partition("=") for rule in self.rules if "=" in rule):
            own = find_name(column.strip(), row.others)
            if own is None and not row.result:
                continue
            if own is None:
                raise MillsideError(f"there is no {column} to choose by, only {', '.join(row.others)[:200]}")
            if name_key(category_text(row.others[own])) != name_key(category_text(value)):
                return False
        return True

    def parts(self, rows: Sequence[Row]) -> list[Outcome]:
        """From the rows for one coil id. The latest test comes first, so that no earlier one is stored."""
        if not rows[0].coil_id:
            rows = [replace(row, coil_id="?", flaw=f"a row with no id has {row.result}") for row in rows]
        usable = [row for row in rows if not row.flaw]
        flawed = [row for row in rows if row.flaw and row.has_result]
        if usable and all(row.dated and row.time is not None for row in usable):
            parts = [self._part(test) for test in reversed(_tests(usable))]
        else:  # only the outcome of the whole series can be stored, and an empty row is a test to come
            filled = [row for row in usable if row.has_result] or usable[-1:]
            series = [replace(self._part(test), tested=None) for test in _tests(filled) if test]
            parts = [replace(reduce(merge, series), flaws=series[-1].flaws)] if series else []
        for part in parts:
            if part.withdrawn:
                part.withdrawn = [name for name in part.withdrawn if name not in part.values()]
                part.other_tests = [other.tested for other in parts if other is not part]
        return parts + [Outcome(row.coil_id, origin=self.origin, flaws=[row.flaw]) for row in flawed]

    def _part(self, test: list[Row]) -> Outcome:
        part = Outcome(test[-1].coil_id, origin=self.origin, tested=test[-1].time)
        quality = self.line.law.quality
        if len(test) == 1:
            return read_result(part, self.wanted, test[0].result, quality)
        read = [read_result(Outcome(row.coil_id), self.wanted, row.result, quality) for row in test]
        for name in dict.fromkeys(name for row in test for name in row.result):
            values = [each.values()[name] for each in read if name in each.values()]
            if len(set(values)) > 1 and not {"mean", "last"} & set(self.rules):
                part.flaws.append(_no_retests(name, test))
                part.unreadable.append(name)
            elif any(name in each.unreadable for each in read) and ("last" not in self.rules or not values):
                part.unreadable.append(name)
            elif values and "mean" in self.rules:
                setattr(part, name, all(values) if name == "good" else fmean(values))
            elif values:
                setattr(part, name, values[-1])
            if name not in part.values():
                part.withdrawn.append(name)
        part.flaws += [flaw for each in read for flaw in each.flaws]
        return part


def by_coil(rows: Iterable[Row], journal: JournalReader | None = None) -> dict[str, list[Row]]:
    """With the journal, two spellings of one coil's id come together."""
    listed = list(rows)
    spellings = Counter(map(id_key, {row.coil_id for row in listed}))
    coils: dict[str, list[Row]] = {}
    for row in listed:
        known = journal.requests_like(row.coil_id) if journal and spellings[id_key(row.coil_id)] > 1 else ()
        coils.setdefault(match_id(row.coil_id, known) or row.coil_id, []).append(row)
    return coils


def _tests(rows: Sequence[Row]) -> list[list[Row]]:
    """Oldest first. Without times, nothing says which row is the retest."""
    if any(row.time is None for row in rows):
        return [list(rows)]
    tests: list[list[Row]] = []
    for row in sorted(rows, key=lambda row: row.time or 0):
        if tests and _belongs_to(tests[-1], row):
            tests[-1].append(row)
        else:
            tests.append([row])
    return tests


def _belongs_to(test: list[Row], row: Row) -> bool:
    """A retest is of the same position or analyte as a row before it, and takes its time."""
    apart_s = (row.time or 0) - (test[-1].time or 0)
    is_new_kind = all(any(map(_KIND.search, _what_differs([row, other]))) for other in test)
    texts = [name for name in _what_differs([row, test[-1]]) if written_number(row.others[name]) is None]
    return is_new_kind or apart_s == 0 or (apart_s < ONE_TEST_S and bool(texts))


def _what_differs(rows: list[Row]) -> list[str]:
    first = rows[0].others
    return [name for name, cell in first.items() if any(row.others.get(name, cell) != cell for row in rows)]


def _no_retests(name: str, test: list[Row]) -> str:
    cures = "`rows` in a feed, or `--rows` in an import, takes their `mean` or the `last`"
    if columns := _what_differs(test):
        cause = f"{len(test)} rows give {name}, and differ in {', '.join(columns[:3])}"
        return f"{cause}. {cures}, or chooses, as in `{columns[0]}={test[0].others[columns[0]]}`"
    return f"{len(test)} rows give {name}, and no time shows which is the retest. {cures}"
