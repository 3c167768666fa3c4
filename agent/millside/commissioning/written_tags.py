"""A line file as written, which need not be complete: how to reach its PLC, and where its nodes stand."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from millside.config.fields import expand
from millside.core.line import Line
from millside.errors import MillsideError
from millside.linefile import Place, load_line, parse_line
from millside.plc.layout import SIGNALS
from millside.plc.opcua.settings import OWN_KEYS
from millside.plc.protocols import ADDRESSED

SECTIONS = ("inputs", "outputs", "result", "ack")


@dataclass
class WantedTag:
    """A node in the line file."""

    section: str  # under `plc`, such as inputs. Empty for the trigger and its like
    name: str  # such as Fb{1..7}
    place: Place
    node: str
    numbers: list[int]  # of a pattern
    elements: int  # that it needs of an array; 0 for a single value

    @property
    def key(self) -> str:
        return f"{self.section}.{self.name}" if self.section else self.name


def wanted_tags(settings: dict[str, Any]) -> Iterator[WantedTag]:
    plc, law = settings["plc"], settings.get("setpoint")
    stands = len(law.get("ranges") or ()) if isinstance(law, dict) else 0
    sections = {"": {name: plc[name] for name in SIGNALS if name in plc}}
    sections |= {name: plc[name] for name in SECTIONS if isinstance(plc.get(name), dict)}
    for section, tags in sections.items():
        for name, tag in tags.items():
            place: Place = ("plc", section, name) if section else ("plc", name)
            node, index = tag, ""
            if isinstance(tag, dict):
                node, index, place = tag.get("node"), str(tag.get("index")), (*place, "node")
            numbers = [number for number in expand(name).values() if number is not None]
            if section == "outputs" and name in ("setpoint", "preset", "trim"):
                numbers = list(range(1, stands + 1))
            elements = int(index) + (len(numbers) or 1) if index.isdecimal() else len(numbers)
            if isinstance(node, str):
                yield WantedTag(section, name, place, node, numbers, elements)


def read_draft(path: Path, text: str) -> tuple[dict[str, Any], Line]:
    """The settings as they stand, and their line. That of an incomplete file can only reach the PLC."""
    settings = yaml.load(text, yaml.BaseLoader)
    if not isinstance(plc := settings.get("plc"), dict):
        raise MillsideError(f"{path} needs at least plc.url; `millside init` writes a file to start from")
    if str(plc.get("url")).partition(":")[0] in ADDRESSED:
        raise MillsideError("only OPC UA has names to browse: take the addresses from the PLC's program")
    with suppress(MillsideError, OSError):
        return settings, load_line(path)
    link = {key: plc[key] for key in ("url", *OWN_KEYS) if plc.get(key)}
    stand_in = {
        "line": "line",
        **{key: settings[key] for key in ("line", "state_dir") if settings.get(key)},
        "plc": link | {"trigger": "ns=0;i=0", "coil_id": "ns=0;i=0"},
        "setpoint": {"law": "direct", "limits": [0, 1]},
    }
    try:
        return settings, parse_line(stand_in, path.absolute().parent)
    except ValidationError as invalid:
        errors = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in invalid.errors())
        raise MillsideError(f"{path}: {errors.replace('Value error, ', '')}") from None
