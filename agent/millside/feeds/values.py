"""What a database row, a message or a file's row says about one coil."""

import re
from collections.abc import Mapping
from decimal import Decimal

from millside.config.inputs import InputRules
from millside.core.faults import Finding
from millside.core.inputs import result_value
from millside.core.records import Outcome, Value
from millside.text import category_text, find_name

# Raw values, by the line file's names. None is a NULL, and an absent value is left out.
Cells = dict[str, Value | None]

MAX_TEXT = 256
_NUMBER = re.compile(r"[-+]?(\d+|\d*\.\d+|0,\d+|\d+,(\d\d?|\d{4,}))([eE][-+]?\d+)?")  # 1,250 may be 1250


def columns_for(wanted: Mapping[str, InputRules], known: Mapping[str, object]) -> dict[str, str]:
    """The source's own spelling of each value that it has."""
    found = {}
    for name, rules in wanted.items():
        if column := find_name(rules.column or name, known) or find_name(name, known):
            found[name] = column
    return found


def pick(wanted: Mapping[str, InputRules], row: Mapping[str, object]) -> Cells:
    return {name: plain(row[column]) for name, column in columns_for(wanted, row).items()}


def plain(cell: object) -> Value | None:
    """A number or a short text, whatever type the driver or the JSON gave it."""
    if cell is None:
        return None
    if isinstance(cell, float | Decimal) or (isinstance(cell, int) and abs(cell) < 10**15):
        return float(cell)
    data = cell if isinstance(cell, bytes) else str(cell).encode(errors="backslashreplace")
    return data.decode(errors="backslashreplace").strip(" \t\r\n\0")[:MAX_TEXT] or None


def coil_id_in(row: Mapping[str, object], key: str) -> str:
    cell = plain(row.get(find_name(key, row) or key))
    return category_text(cell) if isinstance(cell, float) else cell or ""


def as_number(cell: Value | None) -> Value | None:
    """Databases and messages often hold a number as text."""
    return float(cell.replace(",", ".")) if isinstance(cell, str) and _NUMBER.fullmatch(cell) else cell


def raw_input(rules: InputRules, cell: Value | None) -> Value | None:
    """Text stays text unless the line file shows that this is a quantity: grade 007 is not 7."""
    quantity = rules.range or rules.category is False or rules.is_scaled
    return as_number(cell) if quantity and not rules.category else cell


def result_part(
    coil_id: str, origin: str, wanted: Mapping[str, InputRules], cells: Cells
) -> tuple[Outcome | None, list[str]]:
    """The part of a result that the cells hold, if any, and why the other cells cannot be used."""
    part, complaints = Outcome(coil_id, origin=origin), []
    for name, cell in cells.items():
        if cell is None or cell != cell:  # only NaN differs from itself
            continue
        value = result_value(name, wanted[name], cell if wanted[name].map else as_number(cell))
        if isinstance(value, Finding):
            complaints.append(f"coil {coil_id}: {value.detail}")
            part.unreadable.append(name)
        else:
            setattr(part, name, value)
    return part if part.values() else None, complaints
