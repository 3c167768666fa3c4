"""Puts refitted keys into a line file's setpoint section."""

from pathlib import Path
from typing import Any

import yaml

from millside.errors import MillsideError
from millside.linefile import Place, load_line
from millside.linefile.editing import read_text, with_values
from millside.system.files import write_atomically


def as_yaml(keys: dict[str, Any]) -> str:
    return yaml.safe_dump(keys, sort_keys=False, allow_unicode=True)


def update_line(path: Path, keys: dict[str, Any]) -> None:
    path = path.resolve()
    changes: dict[Place, Any] = {("setpoint", key): value for key, value in keys.items()}
    if load_line(path).law.formula:  # it may have been edited while the model trained
        fitted = changes.pop(("setpoint", "formula"), {})  # its other keys stay as they are written
        changes |= {("setpoint", "formula", key): value for key, value in fitted.items()}
    try:
        text = with_values(read_text(path), changes)
    except MillsideError as error:
        raise MillsideError(f"{path} is unchanged, so copy formula.yaml into it. {error}") from None
    write_atomically(path, text.encode(), path.stat().st_mode & 0o777)
