"""Turns the bytes of a user's table into text."""

import codecs
import os

from millside.errors import MillsideError

VARIABLE = "MILLSIDE_ENCODING"  # `--encoding` sets it for one command


def decode_as(name: str, data: bytes) -> str:
    """A byte-order mark decides, else the named encoding. Nothing is guessed."""
    import webencodings

    return str(webencodings.decode(data, webencodings.Encoding(name, codecs.lookup(name)), "strict")[0])


def decode(data: bytes) -> str:
    """For a command that takes `--encoding`."""
    try:
        return decode_as(os.environ.get(VARIABLE) or "utf-8", data)
    except (UnicodeError, LookupError) as error:
        raise MillsideError(
            f"it is not text in the expected encoding ({error}). Save it as 'CSV UTF-8', or name its "
            "encoding: --encoding cp1252 (western Windows) or gbk (Chinese)."
        ) from None
