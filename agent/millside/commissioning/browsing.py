"""Browses the PLC of a line file that may still be incomplete."""

from collections import Counter
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from millside.commissioning import address_space
from millside.commissioning.access import visit
from millside.commissioning.address_space import Variable
from millside.core.line import Line
from millside.errors import MillsideError
from millside.linefile import parse_line

LINK_KEYS = ("url", "security", "username", "password_file", "namespace")


def read_draft(path: Path, text: str) -> tuple[dict[str, Any], Line]:
    """The settings as they stand, and a line that is good for nothing but reaching the PLC."""
    try:
        settings = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise MillsideError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(settings, dict) or not isinstance(settings.get("plc"), dict):
        raise MillsideError(
            f"{path} needs at least plc.url; `millside init` writes a line file to start from"
        )
    link = {key: settings["plc"][key] for key in LINK_KEYS if settings["plc"].get(key)}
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
    async with visit(line) as session:
        notes = []
        start = session.resolve(under) if under else address_space.OBJECTS
        nodes, whole = await address_space.walk(session, start, limit)
        if session.default_namespace not in session.namespaces:
            notes.append(f"For plc.namespace, the PLC has: {', '.join(session.namespaces[1:])}")
            uris = dict(enumerate(session.namespaces))
            used = Counter(uris[node.NamespaceIndex] for node in nodes if node.NamespaceIndex in uris)
            if session.default_namespace and used:  # such as the one that `init` writes
                [(session.default_namespace, _)] = used.most_common(1)
                notes.append(f"The ids below assume `namespace: {session.default_namespace}`.")
        if not whole:
            notes.append(f"Stopped after {limit:,} nodes. Narrow the walk with --under, or raise --limit.")
        matching = {
            node: path
            for node, path in nodes.items()
            if all(word.casefold() in f"{'/'.join(path)} {node.Identifier!s}".casefold() for word in search)
        }
        return await address_space.describe(session, matching), session.default_namespace, notes
