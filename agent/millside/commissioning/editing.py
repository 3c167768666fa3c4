"""Changes single values in a line file's text, and leaves its comments and layout as they are."""

import json
from collections.abc import Mapping
from pathlib import Path

import yaml

from millside.core.errors import MillsideError
from millside.files import write_atomically
from millside.linefile import MAX_BYTES, Place


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise MillsideError(f"{path} is larger than 1 MB, so it is not a line file")
    data = path.read_bytes()
    return data.decode(json.detect_encoding(data), "replace").replace("\r\n", "\n")


def write_new(path: Path, text: str) -> None:
    if path.exists() or path.is_symlink():
        raise MillsideError(f"{path} exists already, and is left as it is: choose another name with --out")
    write_atomically(path, text.encode())


def scalar(text: str) -> str:
    """In quotes only where YAML needs them."""

    def dumped(style: str | None) -> str:
        return yaml.safe_dump(
            [text], default_style=style, width=MAX_BYTES, default_flow_style=True, allow_unicode=True
        )[1:-2]

    return text if dumped(None) == text else dumped('"')


def with_values(text: str, changes: Mapping[Place, str]) -> str:
    """A top-level key that is not there yet is added."""
    root = yaml.compose(text, yaml.SafeLoader)
    assert isinstance(root, yaml.MappingNode)
    edits: dict[tuple[int, int], str] = {}
    added = ""
    for place, value in changes.items():
        if (node := _find(root, place)) is None:
            added += f"{place[0]}: {scalar(value)}" + (", " if root.flow_style else "\n")
            continue
        start, end = node.start_mark.index, node.end_mark.index
        if text.startswith("&", start) or (start, end) in edits:
            raise MillsideError(f"{'.'.join(map(str, place))} is shared by a YAML anchor: write it out")
        edits[start, end] = scalar(value) if start < end else f" {scalar(value)}"
    first = root.value[0][0].start_mark
    edits[first.index, first.index] = added.replace("\n", "\n" + " " * first.column)
    for (start, end), new in sorted(edits.items(), reverse=True):
        text = text[:start] + new + text[end:]
    return text


def _find(node: yaml.Node | None, place: Place) -> yaml.Node | None:
    for part in place:
        if isinstance(node, yaml.SequenceNode):
            node = node.value[int(part)]
        elif node is not None:
            node = next((value for key, value in node.value if key.value == part), None)
    return node
