"""A table of the plant's own formula: the first row that fits a coil gives the value."""

import heapq
import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from millside.config.expression import NamedValues, as_written
from millside.config.fields import File, Section
from millside.text import category_text, name_key, number_in

ANY = "*"
UP_TO = "<="  # before a band's end, if the band holds it
MAX_ROWS = 10_000


@dataclass(frozen=True, slots=True)
class Band:
    start: float
    end: float
    holds_end: bool

    def __str__(self) -> str:
        if math.isinf(self.end):
            return f"{self.start:g} and above"
        start = "up" if math.isinf(self.start) else f"{self.start:g}"
        return f"{start} to {'' if self.holds_end else 'below '}{self.end:g}"


Cell = Band | str | None  # None fits any value


@dataclass(frozen=True, slots=True)
class TableRow:
    number: int  # from 1
    cells: tuple[Cell, ...]
    keys: tuple[Cell, ...]  # the same, with each value in the form in which it is compared
    value: str

    def __str__(self) -> str:
        cells = ", ".join(ANY if cell is None else str(cell) for cell in self.cells)
        return f"row {self.number} ({cells}) gave {self.value}"


class FormulaTable(Section):
    by: Annotated[list[str], Field(min_length=1, max_length=8)]
    """The inputs, or other tables, that choose the row."""
    rows: Annotated[list[list[Any]], Field(max_length=MAX_ROWS)] = []
    """A cell for each of `by`, then the value. A cell is a value, a band [from, below], or "*" for any."""
    file: File | None = None
    """A CSV file with the rows, in place of `rows`."""

    @model_validator(mode="after")
    def _rows_are_sound(self) -> Self:
        if not self.parsed:
            raise ValueError("needs `rows`, or a `file` with rows")
        return self

    @cached_property
    def parsed(self) -> list[TableRow]:
        return [self._row(number, row) for number, row in enumerate(self.rows, 1)]

    @cached_property
    def banded(self) -> list[str]:
        """Those of `by` that it reads as quantities."""
        columns = zip(*(row.cells for row in self.parsed), strict=True)
        named = zip(self.by, columns, strict=True)
        return [name for name, cells in named if any(isinstance(cell, Band) for cell in cells)]

    @cached_property
    def named(self) -> list[tuple[str, str]]:
        """Each cell that names one value, after its column's name."""
        cells = (pair for row in self.parsed for pair in zip(self.by, row.cells, strict=True))
        return [(name, cell) for name, cell in cells if isinstance(cell, str)]

    def find(self, values: NamedValues) -> TableRow | None:
        words = [_key(values.text(name)) for name in self.by]
        amounts = [_amount(values, name) if name in self.banded else math.nan for name in self.by]
        named, others = self._by_first_cell.get(words[0], ()), self._by_first_cell.get(None, ())
        for row in heapq.merge(named, others, key=lambda row: row.number):
            if all(map(_fits, row.keys, words, amounts)):
                return row
        return None

    @cached_property
    def _by_first_cell(self) -> dict[str | None, list[TableRow]]:
        """So that a coil is not tried on the rows whose first cell names another value."""
        index = defaultdict(list)
        for row in self.parsed:
            first = row.keys[0]
            index[first if isinstance(first, str) else None].append(row)
        return index

    def _row(self, number: int, written: list[Any]) -> TableRow:
        if len(written) != len(self.by) + 1:
            raise ValueError(
                f"row {number} needs a cell for each of {', '.join(self.by)}, and then the value"
            )
        *conditions, value = written
        try:
            cells = tuple(map(_cell, conditions))
            keys = tuple(_key(cell) if isinstance(cell, str) else cell for cell in cells)
            return TableRow(number, cells, keys, _text(value))
        except ValueError as error:
            raise ValueError(f"row {number}: {error}") from None


def _cell(written: Any) -> Cell:
    if not isinstance(written, list | tuple):
        text = _text(written)
        return None if text == ANY else text
    ends = [_text(end) for end in written]
    if len(ends) == 2:
        start = -math.inf if ends[0] == ANY else number_in(ends[0])
        end = math.inf if ends[1] == ANY else number_in(ends[1].removeprefix(UP_TO))
        holds_end = ends[1].startswith(UP_TO)
        if start is not None and end is not None and (start <= end if holds_end else start < end):
            return Band(start, end, holds_end)
    raise ValueError(
        f'[{", ".join(ends)}] is no band: that is [from, below], rising, with "*" for an open end'
    )


def _text(written: Any) -> str:
    if not isinstance(written, str | int | float) or not str(written).strip():
        raise ValueError('a cell is empty or holds more than one value; "*" fits any')
    return str(written).strip()


def _key(text: str) -> str:
    """So that 0.80 in a table is the 0.8 of a tag."""
    number = number_in(text)
    return name_key(text if number is None else category_text(as_written(number)))


def _fits(cell: Cell, word: str, amount: float) -> bool:
    if isinstance(cell, Band):
        return cell.start <= amount < cell.end or (cell.holds_end and cell.start <= amount == cell.end)
    return cell is None or cell == word


def _amount(values: NamedValues, name: str) -> float:
    """A band may also hold codes, such as the grades from 1000 to below 2000."""
    number = number_in(values.text(name))
    return as_written(values.number(name) if number is None else number)
