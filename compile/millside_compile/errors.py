"""Errors from the libraries that read users' model files."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from millside.errors import MillsideError


@contextmanager
def naming(file: Path) -> Iterator[None]:
    """Puts the file's name to whatever goes wrong in reading it. Each library has its own exceptions."""
    try:
        yield
    except MillsideError as error:
        raise MillsideError(f"cannot compile {file}: {error}") from error
    except (ImportError, OSError):
        raise
    except Exception as error:
        cause = re.sub(r"\[[\d:]+\] \S+ ", "", str(error).split("\nStack trace")[0]).strip()
        raise MillsideError(
            f"cannot compile {file}: it is damaged, or of an unknown kind: {cause}"
        ) from error
