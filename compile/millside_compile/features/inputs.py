"""A table's columns as a model's inputs. It needs only numpy, so that the base install can predict."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from millside.core.model_card import CardInput
from millside.core.records import Value
from millside.errors import MillsideError
from millside.laws import LAWS
from millside.text import bare_name, category_text, name_key
from millside_compile.tables import Table
from millside_compile.tables.layout import UNITS

Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]
Flags = NDArray[np.bool_]

DERIVED = {name for law in LAWS for name in law.derivable}  # no sensor gives these, and totals start from 0
STEADY_SPAN = 0.1  # of the input's size
STEADY_VALUES = 12
STEADY_ROWS = 20  # a short table has few values in every column, steady or not


def describe_inputs(table: Table, names: Sequence[str]) -> tuple[CardInput, ...]:
    """Each input's training range, or its categories."""
    return tuple(_describe(table, name) for name in names)


def encode(table: Table, inputs: Sequence[CardInput]) -> Floats:
    """The rows that the model takes. A missing value and an unknown category are both NaN."""
    rows = np.empty((table.rows, len(inputs)))
    for position, spec in enumerate(inputs):
        if spec.categories is None:
            rows[:, position] = numbers(table, spec.name)
        else:
            codes = {name_key(name): code for code, name in enumerate(spec.categories)}
            names, index = distinct(table.require(spec.name))
            rows[:, position] = np.array([codes.get(name_key(name), np.nan) for name in names])[index]
    return rows


def numbers(table: Table, name: str) -> Floats:
    column = table.require(name)
    if column.dtype.kind == "O" and not any(column):
        return np.full(table.rows, np.nan)
    if column.dtype.kind != "f":
        kind = "dates" if column.dtype.kind == "M" else f"text such as {next(filter(None, column))!r}"
        raise MillsideError(f"column {name!r} holds {kind}, and numbers are needed")
    return np.where(np.isfinite(column), column, np.nan)


def unit_of(table: Table, name: str) -> str:
    """From a row of units, or from a header such as `Width [mm]`."""
    own = table.find(name) or name
    bracket = re.search(r"[\[(]([^\[(]+)[\])]$", own)
    in_header = bracket[1] if bracket and UNITS.fullmatch(bare_name(bracket[1])) else ""
    return table.units.get(own, in_header)


def is_simulated(table: Table) -> bool:
    origins = distinct(table.require("origin"))[0] if table.find("origin") else []
    return "simulated" in map(name_key, origins)


def optional(table: Table, name: str | None) -> Floats:
    return numbers(table, name) if name and table.find(name) else np.full(table.rows, np.nan)


def good_cells(table: Table, wanted: list[str], rows: Indexes) -> Iterator[dict[str, Value]]:
    """Each row's filled cells, as the agent holds its good inputs.

    They become Python objects a block at a time, which keeps memory flat. Only NaN differs from itself.
    """
    present = [name for name in dict.fromkeys(wanted) if name in table.columns]
    for start in range(0, len(rows), 4096):
        block = rows[start : start + 4096]
        for _, *cells in zip(block, *(table.columns[name][block].tolist() for name in present), strict=True):
            yield {
                name: cell for name, cell in zip(present, cells, strict=True) if cell == cell and cell != ""
            }


def distinct(column: NDArray[np.generic]) -> tuple[list[str], Indexes]:
    """A column's values as categories ("" is missing), and each row's position among them."""
    positions: dict[str, int] = {}  # by folded name: spellings that the agent takes as equal are one
    names: list[str] = []
    cells = np.nan_to_num(column, nan=np.inf).tolist() if column.dtype.kind == "f" else column.tolist()
    seen = dict.fromkeys(cells, 0)
    for cell in seen:
        name = "" if cell == np.inf else category_text(cell)
        seen[cell] = positions.setdefault(name_key(name), len(names))
        if seen[cell] == len(names):
            names.append(name)
    return names, np.array([seen[cell] for cell in cells], dtype=np.intp)


def as_text(column: NDArray[np.generic]) -> NDArray[np.object_]:
    """Each cell as a name, in the one spelling by which the agent would know it."""
    names, codes = distinct(column.astype(str) if column.dtype.kind == "M" else column)
    return np.where(is_missing(column), "", np.array(names, dtype=object)[codes])


def is_missing(column: NDArray[np.generic]) -> Flags:
    return np.asarray(column == "" if column.dtype.kind == "O" else np.isnan(column))


def wide_gap(name: str, values: Floats) -> tuple[float, float] | None:
    """The widest stretch with no reading, if it is over a third of their span."""
    known = np.sort(values[~np.isnan(values)])
    at = np.diff(known, append=known[-1]).argmax()
    is_wide = np.ptp(known[at : at + 2]) > max(np.ptp(known) / 3, 0 if np.any(known % 1) else 1)
    return (known[at], known[at + 1]) if is_wide and name not in DERIVED else None


def spread(rows: int, most: int) -> Indexes:
    """Positions at even distances."""
    return np.linspace(0, rows - 1, min(rows, most)).round().astype(np.intp)


def known_values(table: Table, name: str) -> Floats:
    """None of a column that is absent, or holds no numbers."""
    column = table.columns.get(name, np.zeros(0))
    return column[np.isfinite(column)] if column.dtype.kind == "f" else np.zeros(0)


def known_mean(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else 0.0


def _describe(table: Table, name: str) -> CardInput:
    column = table.require(name)
    if column.dtype.kind == "O":
        return CardInput(name=name, categories=tuple(sorted(filter(None, distinct(column)[0]), key=name_key)))
    values = numbers(table, name)
    levels = np.unique(known := values[~np.isnan(values)])
    if not len(levels):
        return CardInput(name=name)
    low, high = float(levels[0]), float(levels[-1])
    steps = np.abs(np.diff(known))
    step = float(np.median(steps)) if len(steps) else None
    few = len(levels) <= min(STEADY_VALUES, max(1, len(values) // STEADY_ROWS))
    steady = few and high - low <= STEADY_SPAN * max(abs(low), abs(high))
    gap = None if steady else wide_gap(name, values)
    return CardInput(name=name, low=low, high=high, gap=gap, steady=steady, step=step)
