"""Changes values in a line file's text, and leaves its comments and layout as they are."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from millside.errors import MillsideError
from millside.linefile.reading import MAX_BYTES, Place, WrittenSettings
from millside.system.files import write_atomically

Edit = tuple[int, int, int, str]  # from, to, its turn among those at one spot, and the text that goes there


def read_text(path: Path) -> str:
    """Only of a file that is within the limits."""
    return WrittenSettings(path).text


def write_new(path: Path, text: str) -> None:
    if path.exists() or path.is_symlink():
        raise MillsideError(f"{path} exists already, and is left as it is: choose another name with --out")
    write_atomically(path, text.encode())


def inline(value: Any) -> str:
    """On one line, and in quotes only where YAML needs them."""
    options: dict[str, Any] = {"default_flow_style": True, "sort_keys": False, "allow_unicode": True}
    text: str = yaml.safe_dump([value], width=MAX_BYTES, **options)
    if len(text.splitlines()) > 1:
        text = yaml.safe_dump([value], width=MAX_BYTES, default_style='"', **options)
    return text[1:-2]


def with_values(text: str, changes: Mapping[Place, Any]) -> str:
    """The last key of a place may be new. The result is read back, and must differ in just these values."""
    newline = "\r\n" if "\r\n" in text else "\n"
    root, wanted = yaml.compose(text, yaml.SafeLoader), yaml.load(text, yaml.BaseLoader)
    edits: list[Edit] = []
    for place, value in changes.items():
        parent = root
        for part in place[:-1]:
            parent = _children(parent)[part]
        edits += _set(text, parent, place[-1], value)
        wanted = _with(wanted, place, yaml.load(f"[{inline(value)}]", yaml.BaseLoader)[0])
    for start, end, _, new in sorted(edits, key=lambda edit: edit[:3])[::-1]:
        text = text[:start] + new.replace("\n", newline) + text[end:]
    with suppress(yaml.YAMLError):
        # Compared as text, in which an alias stays short however much it stands for.
        if yaml.safe_dump(yaml.load(text, yaml.BaseLoader)) == yaml.safe_dump(wanted):
            return text
    keys = ", ".join(".".join(map(str, place)) for place in changes)
    raise MillsideError(f"{keys} cannot be set safely in this line file: write out its YAML anchors")


def _with(settings: Any, place: Place, value: Any) -> Any:
    changed = settings.copy()
    changed[place[0]] = _with(settings[place[0]], place[1:], value) if place[1:] else value
    return changed


def _children(node: Any) -> dict[Any, Any]:
    if isinstance(node, yaml.MappingNode):
        return {key.value: value for key, value in node.value}
    return dict(enumerate(node.value)) if isinstance(node, yaml.SequenceNode) else {}


def _set(text: str, parent: Any, key: str | int, value: Any) -> Iterator[Edit]:
    if (node := _children(parent).get(key)) is None:
        pair, end = inline({key: value})[1:-1], _end(parent.value[-1][1])
        indent = parent.start_mark.column
        if parent.flow_style:
            yield end, end, -indent, f", {pair}"
        else:
            end += len(re.split(r"[\r\n]", text[end:], maxsplit=1)[0])  # past a comment on the last line
            yield end, end, -indent, f"\n{' ' * indent}{pair}"
    elif isinstance(value, dict) and (keys := _children(node).keys()) and keys <= value.keys():
        for name, inner in value.items():
            yield from _set(text, node, name, inner)
    else:
        start, end = node.start_mark.index, _end(node)
        comments = re.findall(r"\s(#[^\r\n]*)", text[start:end]) if _children(node) else []
        kept = "".join(f"{comment}\n{' ' * node.start_mark.column}" for comment in comments)
        space = " " if start == end else ""
        yield start, end, -MAX_BYTES, space + kept + inline(value)


def _end(node: yaml.Node) -> int:
    """A block's own end mark lies beyond the comments that follow it, so its last value's is used."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return int(node.end_mark.index)
