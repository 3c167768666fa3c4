"""How users' names and categories are compared and spelled."""

import math
import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache

_WHOLE = re.compile(r"^(\d+)[.,]0+$")
_NUMBER = re.compile(r"[-+]?(\d+\.?|\d*\.\d+|0,\d+|\d+,(\d\d?|\d{4,}))([eE][-+]?\d+)?")  # 1,250 may be 1250
# What gauges and databases write for "no reading". A high one may also be a true force or length.
LOW_CODES = (-999, -999.25, -999.9, -999.99, -9999, -9999.9, -9999.99, -32767, -32768, -99999, -999999)
HIGH_CODES = (9999, 9999.9, 9999.99, 32767, 65535, 99999, 999999)
# The label of a row that sums up a table, as a bare name.
TOTAL = "(grand|sub)?totals?|sum(me)?|gesamt(summe)?|average|avg|mittelwert|合计|总计|平均值?"
_GOOD = {"1", "true", "wahr", "yes", "ja", "ok", "io", "good", "gut", "pass", "合格"}
_NOT_GOOD = {"0", "false", "falsch", "no", "nein", "nok", "nio", "ng", "bad", "schlecht", "fail", "不合格"}


@lru_cache(maxsize=4096)
def name_key(text: str) -> str:
    """The form in which names and categories are compared: case, width and stray spaces do not count."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def bare_name(text: str) -> str:
    """The key without spaces and underscores, which exports and LightGBM put into names as they like."""
    return name_key(text).replace(" ", "").replace("_", "")


def find_name(name: str, known: Collection[str]) -> str | None:
    """The one known name that `name` means. The closest spelling wins, which keeps `T` and `t` apart."""
    if name in known:
        return name
    for key in (name_key, bare_name):
        wanted = key(name)
        alike = [own for own in known if key(own) == wanted]
        if len(alike) == 1:
            return alike[0]
    return None


def category_text(value: float | str) -> str:
    """A category as text, so that class 3 is the same whether it comes as 3.0, "3" or "3.0"."""
    return _WHOLE.sub(r"\1", value.strip()) if isinstance(value, str) else f"{value:.15g}"


def truth_of(value: float | str) -> bool | None:
    """Whether a cell says that a coil was good, as 1 and `i.O.` do. None if it says neither."""
    word = bare_name(category_text(value)).replace(".", "") if isinstance(value, str) else f"{value:g}"
    return word in _GOOD if word in _GOOD or word in _NOT_GOOD else None


def number_in(text: str) -> float | None:
    """The finite number that a line file's text is, if it is one."""
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def written_number(text: str) -> float | None:
    """The number in a single cell, with either decimal mark, unless that could also group its digits."""
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def same_unit(one: str, other: str) -> bool:
    def plain(unit: str) -> str:  # letter case stays: mN is not MN
        text = "".join(unicodedata.normalize("NFKC", unit).split())
        return text.replace("deg", "°").replace("μ", "u").replace("^", "").strip("[]")

    return plain(one) == plain(other)
