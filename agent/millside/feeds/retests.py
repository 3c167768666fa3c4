"""Turns a source's rows into parts of results: one for each test of a coil.

Rows that lie apart in time are retests. Rows of one test, such as three positions or a row for each analyte,
may differ only if the line says what to make of them.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from statistics import fmean

from millside.config.feeds import ROW_RULE
from millside.config.inputs import InputRules
from millside.core.line import Line
from millside.core.records import Outcome, merge
from millside.core.results import read_result
from millside.errors import MillsideError
from millside.feeds.values import Row
from millside.text import category_text, find_name, name_key

ONE_TEST_S = 900  # within which rows that differ in another column are no retests


@dataclass(frozen=True)
class RowReader:
    line: Line
    origin: str
    wanted: Mapping[str, InputRules]
    rules: Sequence[str]  # as in a feed's `rows`

    def __post_init__(self) -> None:
        if unknown := [rule for rule in self.rules if not re.fullmatch(ROW_RULE, rule)]:
            raise MillsideError(f"{unknown[0]!r} must be mean, last, or a choice such as Analyte=Fe")

    def chooses(self, row: Row) -> bool:
        for column, _, value in (rule.partition("=") for rule in self.rules if "=" in rule):
            own = find_name(column.strip(), row.others)
            if own is None:
                raise MillsideError(f"there is no {column} to choose by, only {', '.join(row.others)[:200]}")
            if name_key(category_text(row.others[own])) != name_key(category_text(value)):
                return False
        return True

    def parts(self, rows: Sequence[Row]) -> list[Outcome]:
        """From the rows for one coil id. The latest test comes first, so that no earlier one is stored."""
        filled = [row for row in rows if row.has_result]
        parts = [self._part(test) for test in _tests(filled or rows[-1:])]
        given = {name for part in parts for name in part.values()}
        for part in parts:  # a retest that has no value yet takes back nothing
            part.withdrawn = [name for name in part.withdrawn if name not in given]
        if parts[0].tested is not None:
            return parts[::-1]
        return [replace(reduce(merge, parts), flaws=parts[-1].flaws)]

    def _part(self, test: list[Row]) -> Outcome:
        first, quality = test[0], self.line.law.quality
        part = Outcome(first.coil_id, origin=self.origin, tested=first.time if first.dated else None)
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


def by_coil(rows: Iterable[Row]) -> dict[str, list[Row]]:
    coils: dict[str, list[Row]] = {}
    for row in rows:
        coils.setdefault(row.coil_id, []).append(row)
    return coils


def _tests(rows: Sequence[Row]) -> list[list[Row]]:
    """Oldest first. Without times, nothing says which row is the retest."""
    if any(row.time is None for row in rows):
        return [list(rows)]
    tests: list[list[Row]] = []
    for row in sorted(rows, key=lambda row: row.time or 0):
        if tests and _are_one_test(tests[-1][-1], row):
            tests[-1].append(row)
        else:
            tests.append([row])
    return tests


def _are_one_test(earlier: Row, later: Row) -> bool:
    apart_s = (later.time or 0) - (earlier.time or 0)
    return apart_s == 0 or (apart_s < ONE_TEST_S and bool(_what_differs([earlier, later])))


def _what_differs(rows: list[Row]) -> list[str]:
    first = rows[0].others
    return [name for name, cell in first.items() if any(row.others.get(name, cell) != cell for row in rows)]


def _no_retests(name: str, test: list[Row]) -> str:
    cures = "`rows` in a feed, or `--rows` in an import, takes their `mean` or the `last`"
    if columns := _what_differs(test):
        cause = f"{len(test)} rows give {name}, and differ in {', '.join(columns[:3])}"
        return f"{cause}. {cures}, or chooses, as in `{columns[0]}={test[0].others[columns[0]]}`"
    return f"{len(test)} rows give {name}, and no time shows which is the retest. {cures}"
