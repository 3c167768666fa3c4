"""Numbers as they are spelled around the world, and the codes that only look like numbers."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from millside.errors import MillsideError
from millside.text import HIGH_CODES, LOW_CODES
from millside_compile.tables.cells import STORED_NUMBER, TRUTH, tidy

Floats = NDArray[np.float64]

ENDLESS = 1e38  # infinity, or the largest REAL of a PLC
_SIGNED = re.compile(r"\((.+)\)|(.+)-|-(.+)|\+?(.+)")  # every group but the last is negative
_SPELLINGS = {
    mark: re.compile(rf"(\d+|[1-9]\d{{0,2}}([{group} '’]\d{{3}})+|(?=[{mark}]\d))([{mark}]\d*)?(e[-+]?\d+)?")  # noqa: RUF001
    for mark, group in (".,", ",.")
}


def readings(cell: str) -> dict[str, float]:
    """The cell's value for each decimal mark with which it is a number: "1,234" has two, "1,5" has one."""
    if cell.endswith(STORED_NUMBER):
        with suppress(ValueError):
            return dict.fromkeys(_SPELLINGS, float(cell[:-1]))
    text = unicodedata.normalize("NFKC", tidy(cell)).lower().replace("\N{MINUS SIGN}", "-")
    if text in TRUTH:
        return dict.fromkeys(_SPELLINGS, TRUTH[text])
    if len(text) > 400 or not (signed := _SIGNED.fullmatch(text)):
        return {}
    digits, sign = signed[signed.lastindex or 0], 1 if signed.lastindex == 4 else -1
    return {
        mark: sign * float(re.sub(rf"[^\de+{mark}-]", "", digits).replace(",", "."))
        for mark, spelling in _SPELLINGS.items()
        if spelling.fullmatch(digits)
    }


def commoner_mark(votes: Iterable[str | None]) -> str | None:
    cast = list(votes)
    lead = cast.count(".") - cast.count(",")
    if lead == 0:
        return None
    return "." if lead > 0 else ","


def decimal_mark(sample: Iterable[str]) -> str | None:
    """The mark that these cells show to be the decimal one, if they do."""
    marked = (readings(cell) for cell in sample if "." in cell or "," in cell)
    return commoner_mark(next(iter(values)) for values in marked if len(values) == 1)


def parse_number(cell: str, mark: str | None) -> float:
    """The cell's value, or NaN. `mark` decides only where the cell itself leaves it open."""
    values = readings(cell)
    if len(set(values.values())) < 2:
        return next(iter(values.values()), math.nan)
    if mark is None:
        low, high = sorted(values.values(), key=abs)
        raise MillsideError(
            f"{cell.strip()!r} may be {low:g} or {high:g}, and no other number in the file tells which. "
            "Save the file without thousands separators and with decimal points, or as xlsx."
        )
    return values[mark]


def parse_numbers(cells: pa.ChunkedArray, mark: str | None) -> Floats:
    """The values of a column, NaN where a cell is no number. Python sees only the unusual cells."""
    return np.concatenate([_parse_chunk(chunk, mark) for chunk in cells.chunks])


def _parse_chunk(cells: pa.Array, mark: str | None) -> Floats:
    plain = cells if mark == "." else pc.replace_substring(cells, ".", "?")  # Arrow must not read such points
    if mark == ",":
        plain = pc.replace_substring(plain, ",", ".")
    with suppress(pa.ArrowInvalid):
        return np.asarray(plain.cast(pa.float64()))
    plain = pc.ascii_trim_whitespace(plain)
    usual = pc.match_substring_regex(plain, r"^-?\d+(\.\d+)?$")
    values = np.array(pc.if_else(usual, plain, None).cast(pa.float64()))
    unusual = pc.invert(usual.fill_null(True))
    odd = cells.filter(unusual).dictionary_encode()
    parsed = np.array([parse_number(cell, mark) for cell in odd.dictionary.to_pylist()])
    values[np.asarray(unusual)] = parsed[odd.indices.to_numpy()]
    return values


def blank_codes(values: Floats) -> dict[str, int]:
    """Turns codes for "no reading", such as -9999, into NaN in place, and counts them.

    Such a number is a code only where it stands alone: a force of 9999 kN among others of 8000 is a force.
    """
    if not (np.fmin.reduce(values) <= max(LOW_CODES) or np.fmax.reduce(values) >= min(HIGH_CODES)):
        return {}
    suspect = np.isin(values, LOW_CODES + HIGH_CODES) | (np.abs(values) >= ENDLESS)
    others = values[~suspect & ~np.isnan(values)]
    counts = {}
    for code in np.unique(values[suspect]):
        can_tell = code < 0 or len(others) >= 20
        if abs(code) >= ENDLESS or (can_tell and not np.any(others / code > 0.25)):
            found = values == code
            counts[f"{code:g}"] = int(found.sum())
            values[found] = np.nan
    return counts
