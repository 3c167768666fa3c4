"""Finds and reads a PLC's variables, also for a line file that is still incomplete."""

import math
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from millside.commissioning.access import visit
from millside.core.line import Line
from millside.errors import MillsideError
from millside.linefile import load_line, parse_line
from millside.plc.driver import TagType
from millside.plc.opcua.address_space import tag_paths, walk
from millside.plc.opcua.driver import OpcUaDriver
from millside.plc.opcua.settings import split_node
from millside.plc.values import buffer_text, clean

LINK_KEYS = ("url", "security", "namespace", "username", "password_file", "password_in_clear")
CERTIFICATE_KEYS = ("ca_file", "cert_file", "key_file")
UNREADABLE = ("BadNotReadable", "BadUserAccessDenied")


@dataclass
class Variable:
    node: str  # as a line file spells it
    path: str
    type: str
    length: int | None  # of an array
    access: str  # r, rw, w or -
    status: str
    value: Any

    @property
    def tag_type(self) -> TagType:
        return TagType(self.type, self.length, "w" in self.access)

    @property
    def type_text(self) -> str:
        return self.type if self.length is None else f"{self.type}[{self.length}]"


async def read_variables(driver: OpcUaDriver, paths: dict[str, str]) -> list[Variable]:
    """One for each tag in `paths`."""
    variables = []
    for (tag, path), (kind, data) in zip(paths.items(), await driver.describe(list(paths)), strict=True):
        readable = not kind.missing and data.why not in UNREADABLE
        rights = {"r": readable, "w": kind.writable and not kind.missing}
        access = "".join(letter for letter, granted in rights.items() if granted) or "-"
        text = buffer_text(data.value)
        value = _plain(data.value if text is None else text)
        variables.append(Variable(driver.spelled(tag), path, kind.name, kind.length, access, data.why, value))
    return variables


def _plain(value: Any) -> Any:
    """As JSON can hold it."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    return value if value is None or isinstance(value, int) else clean(str(value))


def read_draft(path: Path, text: str) -> tuple[dict[str, Any], Line]:
    """The settings as they stand, and their line. That of an incomplete file can only reach the PLC."""
    settings = yaml.load(text, yaml.BaseLoader)
    if not isinstance(settings.get("plc"), dict):
        raise MillsideError(f"{path} needs at least plc.url; `millside init` writes a file to start from")
    with suppress(MillsideError, OSError):
        return settings, load_line(path)
    link = {key: settings["plc"][key] for key in LINK_KEYS + CERTIFICATE_KEYS if settings["plc"].get(key)}
    stand_in = {
        "line": "line",
        **{key: settings[key] for key in ("line", "state_dir") if settings.get(key)},
        "plc": link | {"trigger": "ns=0;i=0", "coil_id": "ns=0;i=0", "inputs": {}},
        "setpoint": {"law": "direct", "limits": [0, 1]},
    }
    try:
        return settings, parse_line(stand_in, path.absolute().parent)
    except ValidationError as invalid:
        errors = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in invalid.errors())
        raise MillsideError(f"{path}: {errors.replace('Value error, ', '')}") from None


async def find_variables(
    line: Line, search: tuple[str, ...], under: str | None, limit: int
) -> tuple[list[Variable], str | None, list[str]]:
    """Those with every searched word in their path or id, the namespace of their short ids, and notes."""
    async with visit(line) as driver:
        session, notes = driver.session, []
        nodes, whole = await walk(session, under, limit)
        if session.default_namespace not in session.namespaces:
            notes.append(f"For plc.namespace, the PLC has: {', '.join(session.namespaces[1:])}")
            uris = dict(enumerate(session.namespaces))
            used = Counter(uris[node.NamespaceIndex] for node in nodes if node.NamespaceIndex in uris)
            if session.default_namespace and used:  # such as the one that `init` writes
                [(session.default_namespace, _)] = used.most_common(1)
                notes.append(f"The ids below assume `namespace: {session.default_namespace}`.")
        if not whole:
            notes.append(f"Stopped after {limit:,} nodes. Narrow the walk with --under, or raise --limit.")
        paths = await tag_paths(driver, nodes)
        matching = {
            tag: path
            for tag, path in paths.items()
            if all(word.casefold() in f"{path} {split_node(tag, None)[1]}".casefold() for word in search)
        }
        return await read_variables(driver, matching), session.default_namespace, notes
