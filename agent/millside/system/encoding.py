"""Turns the bytes of a user's table into text."""

import codecs
import os

from millside.errors import MillsideError

VARIABLE = "MILLSIDE_ENCODING"  # `--encoding` sets it for one command


def decode(data: bytes) -> str:
    """A byte-order mark decides, else the named encoding, else UTF-8. Nothing is guessed."""
    import webencodings

    name = os.environ.get(VARIABLE) or "utf-8"
    try:
        text: str = webencodings.decode(data, webencodings.Encoding(name, codecs.lookup(name)), "strict")[0]
    except (UnicodeError, LookupError) as error:
        raise MillsideError(
            f"it is not text in the expected encoding ({error}). Save it as 'CSV UTF-8', or name its "
            "encoding: --encoding cp1252 (western Windows) or gbk (Chinese)."
        ) from None
    return text
