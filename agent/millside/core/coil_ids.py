"""When two spellings are one coil's id. The rule is the same for the PLC, the feeds and the lab's files."""

import re
from collections.abc import Collection
from functools import lru_cache

from millside.text import name_key

_WHOLE = re.compile(r"(\d+)[.,]00?")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,' ]\d{3})+")


@lru_cache(maxsize=1024)
def id_key(coil_id: str) -> str:
    """Letter case and padding do not count, nor what a spreadsheet does to an id that looks like a number."""
    key = name_key(coil_id.strip("\0").upper()).replace("\N{COMBINING DOT ABOVE}", "")
    if whole := _WHOLE.fullmatch(key):
        key = whole[1]
    elif _GROUPED.fullmatch(key):
        key = re.sub(r"\D", "", key)
    return key.lstrip("0")


def match_id(written: str, known: Collection[str]) -> str | None:
    """The known id that is meant. An exact match wins, and an ambiguous one matches nothing."""
    if written in known:
        return written
    key = id_key(written)
    alike = {coil_id for coil_id in known if id_key(coil_id) == key}
    return alike.pop() if len(alike) == 1 else None
