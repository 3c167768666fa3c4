"""How users' names and categories are compared and spelled."""

import re
import unicodedata

_WHOLE = re.compile(r"^(\d+)[.,]0+$")


def name_key(text: str) -> str:
    """The form in which names and categories are compared: case, width and stray spaces do not count."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def category_text(value: float | str) -> str:
    """A category as text, so that class 3 is the same whether it comes as 3.0, "3" or "3.0"."""
    return _WHOLE.sub(r"\1", value.strip()) if isinstance(value, str) else f"{value:.15g}"
