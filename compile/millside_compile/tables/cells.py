"""What a single cell says: some text, or that there is no value."""

import re
import unicodedata

from millside.text import bare_name

# Ends a cell that a workbook stored as a number, whose point is a decimal point whatever the text cells use.
STORED_NUMBER = "\x1f"

_PADDING = re.compile(r"\x1b\[[0-9;]*m|[\x00\x1a\x1f\u200b\ufeff]")
_NOTHING = re.compile(
    r"|[-\u2013\u2014_.*#?/\\]+|#[a-z/0!?]+[!?]|#n/?[av]|n/a|n\.a\.|nan|nat|null|\\n|<(na|null)>|\(null\)"
)
_NO_READING = re.compile(
    r"na|n\.?v\.?|k\.?a\.?|nil|none|x+|missing|no(data|value|signal)|bad.*|err(or)?|invalid|fault|fail(ed)?"
    r"|(comm|scan|calc)(fail(ed)?|off)|i/otimeout|shutdown|offline|(over|under)(flow|range)|[-+]?(inf(inity)?|∞)"
    r"|-?1\.#(inf|ind|qnan)\d*|-nan.*|fehler|ungültig|无|空|无效|无数据|缺失|坏值|故障"
)
TRUTH = {"true": 1.0, "false": 0.0, "wahr": 1.0, "falsch": 0.0}


def tidy(cell: str) -> str:
    """The text without padding, and with each accent spelled one way."""
    text = unicodedata.normalize("NFC", _PADDING.sub("", cell)).strip()
    # The parser leaves the quotes on a field with a space before them, or with Excel's = for zeros.
    quoted = cell.startswith((' "', '="')) and text.endswith('"')
    return text[text.index('"') + 1 : -1].strip() if quoted else text


def means_nothing(text: str) -> bool:
    """True for the marks that stand for an empty cell in a column of any type."""
    return _NOTHING.fullmatch(bare_name(text)) is not None


def means_no_reading(text: str) -> bool:
    """True also for the words left in place of a number. In a text column, "Bad" may well be a value."""
    return means_nothing(text) or _NO_READING.fullmatch(bare_name(text)) is not None
