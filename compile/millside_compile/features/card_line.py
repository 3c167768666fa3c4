"""What a model's card keeps of its line file: all that reading a history takes, and no link or address."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from millside.config.inputs import InputRules
from millside.core.line import Line
from millside.linefile import parse_line

NO_PLC = {"url": "modbus://unused", "trigger": "coil:0", "coil_id": "holding:0:DINT"}
NO_DATABASE = {"sql": "unused://unused", "query": ":coil_id"}


def history_settings(line: Line) -> dict[str, Any]:
    parts, formula = {"line", "setpoint", "history"}, {"setpoint": {"formula"}}
    settings = line.model_dump(mode="json", include=parts, exclude=formula, exclude_none=True)
    feed = NO_DATABASE | {"inputs": _rules(line.inputs), "result": _rules(line.results)}
    return settings | {"feeds": {"history": feed}}


def history_line(settings: dict[str, Any]) -> Line:
    """The cards of earlier releases bring their own `plc`."""
    return parse_line({"plc": NO_PLC} | settings, Path())


def _rules(mapped: Mapping[str, InputRules]) -> dict[str, Any]:
    keys = set(InputRules.model_fields)
    return {
        name: each.model_dump(mode="json", include=keys, exclude_none=True) for name, each in mapped.items()
    }
