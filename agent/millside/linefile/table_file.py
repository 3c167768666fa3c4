"""Reads a formula's table from a CSV file, as a spreadsheet saves it."""

import csv
import re
from pathlib import Path
from typing import Any

from millside.config.table import ANY, MAX_ROWS
from millside.system.encoding import decode_as
from millside.text import find_name

MAX_BYTES = 1 << 20
SEPARATORS = (";", "\t", ",", "|")
STARTS, ENDS = ("from", "min"), ("below", "to", "max")
NUMBER = r"[-+]?\d+(?:[.,]\d+)?"
END = rf"{NUMBER}|\*"
BANDS = (
    rf"[\[(]\s*(?P<start>{END})\s*(?:;|, |,(?=\*)|(?<=\*),|,(?=[^,]*$))\s*(?P<below>{END})\s*[\])]",
    rf"(?P<start>{END})\s*(?:\.{{2,3}}|-|\N{{EN DASH}}|to)\s*<?\s*(?P<below>{END})",
    rf"<\s*(?P<below>{NUMBER})",
    rf"(?:>=|≥)\s*(?P<start>{NUMBER})",
)

Columns = list[int]  # of one cell: one column, or two for the ends of a band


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
        if not any(cells):
            continue
        if len(cells) != width:
            raise ValueError(f"line {number} has another number of cells than the header")
        *conditions, value = ([cells[at] for at in place] for place in columns)
        if not all(map(any, [*conditions, value])):  # merged cells are saved so
            raise ValueError(f"line {number} has an empty cell: fill it in, or write * for any value")
        rows.append([*map(_condition, conditions), *value])
        if len(rows) > MAX_ROWS:
            raise ValueError(f"it has more than {MAX_ROWS} rows")
    return _with_decimal_points(rows, separator)


def _find_header(lines: list[str], name: str, by: list[str]) -> tuple[int, str, list[Columns]]:
    """The first line that names all the columns, so a title may stand above it."""
    for top, line in enumerate(lines[:20]):
        for separator in SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator), [])
            header = [re.sub(r"\s*[\[(].*[\])]", "", cell).strip() for cell in cells]  # without units
            columns = [_columns(wanted, header) for wanted in by]
            if all(columns):
                taken = {at for place in columns for at in place}
                others = [at for at, title in enumerate(header) if title and at not in taken]
                value = _column([name, "value"], header) or others
                if len(value) != 1:
                    raise ValueError(f"name the column with the values {name}")
                return top, separator, [*columns, value]
    raise ValueError(f"it needs a header with the columns {', '.join(by)} and {name}")


def _columns(name: str, header: list[str]) -> Columns:
    start = _column([f"{name} {word}" for word in STARTS], header)
    below = _column([f"{name} {word}" for word in ENDS], header)
    return start + below if start and below else _column([name], header)


def _column(names: list[str], header: list[str]) -> Columns:
    for name in names:
        if title := find_name(name, header):
            return [header.index(title)]
    return []


def _condition(cells: list[str]) -> str | list[str]:
    if len(cells) == 2:
        return [end or ANY for end in cells]
    [cell] = cells
    for pattern in BANDS:
        if band := re.fullmatch(pattern, cell):
            return [band.groupdict().get(end) or ANY for end in ("start", "below")]
    if re.fullmatch(rf"(<=|≤|>)\s*{NUMBER}", cell):
        raise ValueError(f"a band holds its start and not its end, so write {cell!r} with < or >=")
    return cell


def _with_decimal_points(rows: list[list[Any]], separator: str) -> list[list[Any]]:
    """1.250 is a decimal only where another number shows that the file writes its decimals so."""
    texts = [text for row in rows for cell in row for text in (cell if isinstance(cell, list) else [cell])]
    marked = [text for text in texts if re.fullmatch(r"[-+]?\d+[.,]\d+", text)]
    unclear = [text for text in marked if re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", text)]
    marks = {_mark(text) for text in set(marked).difference(unclear)}
    if len(marks) > 1:
        raise ValueError("it has both decimal points and decimal commas")
    if not marks and separator == ",":
        marks = {"."}
    if doubtful := [text for text in unclear if _mark(text) not in marks]:
        raise ValueError(f"{doubtful[0]} may have a thousands separator: write numbers without one")

    def pointed(cell: Any) -> Any:
        if isinstance(cell, list):
            return [pointed(end) for end in cell]
        return cell.replace(",", ".") if re.fullmatch(NUMBER, cell) else cell

    return [pointed(row) for row in rows]


def _mark(number: str) -> str:
    return "," if "," in number else "."
