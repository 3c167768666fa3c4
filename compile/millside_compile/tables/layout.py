"""Finds the header, the units and the first row of data among the top rows of a file."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from millside.text import bare_name
from millside_compile.tables.cells import means_no_reading, means_nothing, tidy
from millside_compile.tables.dates import is_date
from millside_compile.tables.numbers import readings

TOP_ROWS = 120  # the header is looked for in the upper half of these

_UNIT = (
    r"[kmcdµμu]?m[23]?|[kmµμ]?(g|n|nm|w|wh|pa|v|a|s|hz|bar|j|l)|t|°[cf]?|deg[cf]?|[ckfh]|grad|(wt|mass)?\.?%|ppm"
    r"|sec|min|hr|rpm|mpm|gsm|u|in|ft|lb|psi|1|units?|text|einheit|单位|毫米|微米|米|秒|吨|度|千牛"
)
UNITS = re.compile(rf"[\[(].*[\])]|({_UNIT})([/*·]({_UNIT}|nm3))*")
_CHANNEL = re.compile(r"\[\d+[:.]\d+\]")  # iba's module and signal numbers


@dataclass(frozen=True)
class Layout:
    names: list[str]  # empty if there is no header
    units: list[str]
    header: int  # rows above the header
    start: int  # rows above the data

    def notes(self) -> Iterator[str]:
        if self.header:
            yield f"skipped {self.header} line(s) above the table"
        heading_rows = 2 if self.units else 1
        if not self.names:
            yield "found no header, so the columns are named Column_0, Column_1 and so on"
        elif self.start - self.header > heading_rows:
            yield "skipped the lines of text between the header and the data"


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    values: set[int]  # the positions of numbers and dates
    words: set[int]  # the positions of other text

    @classmethod
    def of(cls, raw: Sequence[str]) -> "_Row":
        cells = [tidy(cell) for cell in raw]
        values = {at for at, cell in enumerate(cells) if readings(cell) or is_date(cell)}
        is_gap = means_no_reading if values else means_nothing  # "error" and "x" are also names of columns
        words = {at for at, cell in enumerate(cells) if at not in values and not is_gap(cell)}
        return cls(cells, values, words)

    def is_mostly(self, pattern: re.Pattern[str], among: set[int]) -> bool:
        cells = [bare_name(self.cells[at]) for at in self.words & among]
        return 2 * sum(bool(pattern.fullmatch(cell)) for cell in cells) > len(cells)

    def is_units(self, measured: set[int]) -> bool:
        if not self.words | self.values:
            return set(self.cells) <= {"", "-", "[-]"}
        return self.is_mostly(UNITS, measured) and len(self.values) <= len(self.words & measured) // 3

    def is_caption(self, measured: set[int]) -> bool:
        """More of the header, such as the names in a second language."""
        words = {self.cells[at] for at in self.words & measured if not means_no_reading(self.cells[at])}
        return not self.values and len(words) > 1

    def distinct_words(self, among: set[int]) -> int:
        return len({self.cells[at] for at in self.words & among})


def find_layout(top: Sequence[Sequence[str]]) -> Layout:
    rows = {at: _Row.of(raw) for at, raw in enumerate(top) if any(cell.strip() for cell in raw)}
    body = list(rows.values())[len(rows) // 2 :]
    used = {at for row in body for at in row.values | row.words}
    measured = {
        at for at in used if 2 * sum(at in r.values for r in body) >= sum(at in r.words for r in body)
    }
    wide = [at for at, row in rows.items() if 2 * len((row.values | row.words) & used) > len(used)]
    header = _find_header(rows, wide or list(rows), measured, used)
    if header is None:
        start = min((at for at, row in rows.items() if row.values or at in wide), default=0)
        above = [at for at, row in rows.items() if at < start and row.words]
        if not above:
            return Layout([], [], start, start)
        header = above[-1]  # it does not fit the rows, which is for the caller to report
    units: list[str] = []
    start, details = header + 1, _details(rows, header, measured)
    for at in (at for at in rows if at > header):
        row = rows[at]
        if not units and row.is_units(measured):
            units = ["" if means_nothing(cell) else cell.strip("[]() ") for cell in row.cells]
        elif not row.is_caption(measured) and at not in details:
            break
        start = at + 1
    names = [" ".join(cell.split()) for cell in rows[header].cells]
    if len(names) > len(body[-1].cells) == sum(map(bool, names)):  # a doubled separator
        names = list(filter(None, names))
    return Layout(names, units, header, start)


def _details(rows: dict[int, _Row], header: int, measured: set[int]) -> set[int]:
    """Lines such as `frames;120` under the header: each has a word of its own where the rows have values."""
    keys = {at: row.cells[0] for at, row in rows.items() if at > header and 0 in row.words & measured}
    own = {at for at, key in keys.items() if [*keys.values()].count(key) == 1 and not re.search(r"\d", key)}
    return {at for at in own if len(own) > 2 or len(rows[at].cells) < len(rows[header].cells)}


def _find_header(rows: dict[int, _Row], wide: list[int], measured: set[int], used: set[int]) -> int | None:
    """The header is the row with the most different words above the columns that hold values."""
    if not wide:
        return None
    first = [cell for cell in rows[wide[0]].cells if cell]
    if not measured or (len(first) > 2 and first == [str(at) for at in range(len(first))]):
        return wide[0]  # nothing but text, or the numbered columns of a data frame
    candidates = [
        at
        for at in wide[: TOP_ROWS // 2]
        if rows[at].distinct_words(measured) > (0 if at == wide[0] else len(measured) // 2)
        or (rows[at].words >= measured and at - 1 in rows and not rows[at - 1].values)
    ]

    def rank(at: int) -> tuple[bool, int, bool]:
        row = rows[at]
        named = not (row.is_mostly(_CHANNEL, used) or (at != wide[0] and row.is_mostly(UNITS, used)))
        return named, len(row.words) + row.distinct_words(row.words), at + 1 in rows

    return max(candidates, key=rank, default=None)
