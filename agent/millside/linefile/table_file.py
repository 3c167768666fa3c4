"""Reads a formula's table from a CSV file, as a spreadsheet saves it."""

import csv
import re
from bisect import bisect_left
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from millside.config.table import ANY, UP_TO
from millside.system.encoding import decode_as
from millside.text import TOTAL, bare_name, find_name

MAX_BYTES = 1 << 20
SEPARATORS = (";", "\t", ",", "|")
NUMBER = r"[-+]?\d+(?:[.,]\d+)?(?:[eE][-+]\d\d?)?"
END = rf"{NUMBER}|\*"
BANDS = (
    rf"[\[(]\s*(?P<start>{END})\s*(?:;|, |,(?=\*)|(?<=\*),|,(?=[^,]*$))\s*(?P<below>{END})\s*[\])]",
    rf"(?P<start>{END})\s*(?:\.{{2,3}}\s*<?|(?:-|\N{{EN DASH}}|to)\s*<)\s*(?P<below>{END})",
    rf"(?P<start>{END})\s*(?:-|\N{{EN DASH}}|to)\s*(?P<to>{END})",
    rf"<\s*(?P<below>{NUMBER})",
    rf"(?:>=|≥)\s*(?P<start>{NUMBER})",
)

Columns = dict[str, int]  # of one cell: its `value`, or a band's `start` with its `below` or its `to`


def with_rows(folder: Path, name: str, table: Any) -> Any:
    """A table's section with its file's rows put in. Other slips in it are left for the schema to name."""
    if not isinstance(table, dict) or not table.get("file") or not isinstance(table.get("by"), list):
        return table
    if table.get("rows"):
        raise ValueError(f"{name} has both `rows` and a `file`")
    path = folder / str(table["file"])
    try:
        return table | {"rows": _rows(path, name, [str(each) for each in table["by"]])}
    except OSError as error:
        raise ValueError(f"{name}: cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise ValueError(f"{name}: {path.name} is not UTF-8: save it as 'CSV UTF-8'") from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{name}: {path.name}: {error}") from None


def _rows(path: Path, name: str, by: list[str]) -> list[list[Any]]:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError("it is larger than 1 MB")
    text = decode_as("utf-8", path.read_bytes())  # not by --encoding, or `train` and the agent would differ
    lines = text.replace("\N{MINUS SIGN}", "-").replace("\0", "").splitlines(keepends=True)
    top, separator, columns = _find_header(lines, name, by)
    width = len(next(csv.reader([lines[top]], delimiter=separator)))
    rows = []
    for number, cells in enumerate(csv.reader(lines[top + 1 :], delimiter=separator), top + 2):
        cells = [cell.strip() for cell in cells]
        if not any(cells) or re.fullmatch(f"({TOTAL}):?", bare_name(next(filter(None, cells)))):
            continue
        if len(cells) != width:
            raise ValueError(f"line {number} has another number of cells than the header")
        parts = [{part: cells[at] for part, at in place.items()} for place in columns]
        if not all(any(cell.values()) for cell in parts):  # merged cells are saved so
            raise ValueError(f"line {number} has an empty cell: fill it in, or write * for any value")
        rows.append([*map(_as_band, parts[:-1]), parts[-1]])
    _use_decimal_points([cell for row in rows for cell in row], separator)
    starts = [_starts(column) for column in zip(*rows, strict=True)]
    return [list(map(_written, row, starts)) for row in rows]


def _find_header(lines: list[str], name: str, by: list[str]) -> tuple[int, str, list[Columns]]:
    """The first line that names all the columns, so a title may stand above it."""
    for top, line in enumerate(lines[:20]):
        for separator in SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator), [])
            header = [re.sub(r"\s*[\[(].*[\])]", "", cell).strip() for cell in cells]  # without units
            columns = [_columns(wanted, header) for wanted in by]
            if all(columns):
                taken = {at for place in columns for at in place.values()}
                others = [at for at, title in enumerate(header) if title and at not in taken]
                value = _found([name, "value"], header)[:1] or others
                if len(value) != 1:
                    raise ValueError(f"name the column with the values {name}")
                return top, separator, [*columns, {"value": value[0]}]
    raise ValueError(f"it needs a header with the columns {', '.join(by)} and {name}")


def _columns(name: str, header: list[str]) -> Columns:
    start = _found([f"{name} from", f"{name} min"], header)
    for part, words in ("below", ["below"]), ("to", ["to", "max"]):
        if start and (end := _found([f"{name} {word}" for word in words], header)):
            return {"start": start[0], part: end[0]}
    return {"value": found[0]} if (found := _found([name], header)) else {}


def _found(names: list[str], header: list[str]) -> list[int]:
    return [header.index(title) for name in names if (title := find_name(name, header))]


def _as_band(cell: dict[str, str]) -> dict[str, str]:
    """Any other cell stays as it is."""
    text = cell.get("value", "")
    if re.fullmatch(rf"(<=|≤|>)\s*{NUMBER}", text):
        raise ValueError(f"such a band holds its start and not its end, so write {text!r} with < or >=")
    bands = (re.fullmatch(pattern, text) for pattern in BANDS)
    return next((band.groupdict() for band in bands if band), cell)


def _starts(column: Sequence[dict[str, str]]) -> list[Decimal]:
    return sorted(Decimal(cell["start"]) for cell in column if re.fullmatch(NUMBER, cell.get("start", "")))


def _written(cell: dict[str, str], starts: list[Decimal]) -> str | list[str]:
    """As in a line file's `rows`. `starts` are those of its column's bands."""
    if "value" in cell:
        return cell["value"]
    start, end = cell.get("start") or ANY, cell.get("below") or cell.get("to") or ANY
    if "to" not in cell or not re.fullmatch(NUMBER, end):
        return [start, end]
    # Before a band from 1.00, one to 0.99 holds 0.995 too. Between 2 and 3, the gap may be meant.
    last = Decimal(end)
    gap = starts[min(bisect_left(starts, last), len(starts) - 1)] - last if starts else Decimal(0)
    is_last_digit = gap.normalize().as_tuple().digits == (1,) and gap <= 1 and 0 < 5 * gap <= abs(last)
    return [start, str(last + gap) if is_last_digit else UP_TO + end]


def _use_decimal_points(cells: list[dict[str, str]], separator: str) -> None:
    """1.250 is a decimal only where another number shows that the file writes its decimals so."""
    marked = [text for cell in cells for text in cell.values() if re.fullmatch(r"[-+]?\d+[.,]\d+", text)]
    unclear = [text for text in marked if re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", text)]
    marks = {"," if "," in text else "." for text in set(marked).difference(unclear)}
    if len(marks) > 1:
        raise ValueError("it has both decimal points and decimal commas")
    if not marks and separator == ",":
        marks = {"."}
    if doubtful := [text for text in unclear if text[-4] not in marks]:
        raise ValueError(f"{doubtful[0]} may have a thousands separator: write numbers without one")
    for cell in cells:
        for part, text in cell.items():
            if re.fullmatch(NUMBER, text):
                cell[part] = text.replace(",", ".")
