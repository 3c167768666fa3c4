"""Puts refitted keys into a line file, and leaves its comments and layout as they are."""

import math
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from millside.core.errors import MillsideError
from millside.core.line import Line
from millside.files import write_atomically
from millside.linefile import load_line

Edit = tuple[int, int, str]  # from, to, and the text that goes there


def as_yaml(keys: dict[str, Any]) -> str:
    return yaml.safe_dump(keys, sort_keys=False, allow_unicode=True)


def update_line(path: Path, keys: dict[str, Any]) -> None:
    """The file is replaced only once the new text is known to differ from the old in just these keys."""
    path, before = path.resolve(), load_line(path)
    text = path.read_bytes().decode("utf-8", "replace")
    newline = "\r\n" if "\r\n" in text else "\n"
    try:
        root = yaml.compose(text, yaml.SafeLoader)
        assert root
        [section] = [value for key, value in root.value if key.value == "setpoint"]
        for start, end, new in sorted(_merge(text, section, keys), key=lambda edit: edit[:2])[::-1]:
            text = text[:start] + new.replace("\n", newline) + text[end:]
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.") as trial:
            Path(trial.name).write_bytes(text.encode())
            intact = _settings(load_line(Path(trial.name)), {}) == _settings(before, keys)
    except (yaml.YAMLError, MillsideError):
        intact = False
    if not intact:
        raise MillsideError(f"{path} cannot be updated safely and is unchanged: copy formula.yaml into it")
    write_atomically(path, text.encode(), path.stat().st_mode & 0o777)


def _settings(line: Line, keys: dict[str, Any]) -> dict[str, Any]:
    settings = {name: value for name, value in line if name != "setpoint"}
    return settings | {"setpoint": line.setpoint.model_dump(exclude_none=True) | keys}


def _merge(text: str, node: yaml.MappingNode, values: dict[str, Any]) -> Iterator[Edit]:
    """Sets these keys of a mapping, and keeps its others."""
    present = {key.value: value for key, value in node.value}
    for key in values.keys() & present.keys():
        yield from _replace(text, present[key], values[key])
    added = [_flow({key: value})[1:-1] for key, value in values.items() if key not in present]
    end = _end(node.value[-1][1])
    if node.flow_style:
        yield end, end, "".join(f", {pair}" for pair in added)
    else:
        end += len(re.split(r"[\r\n]", text[end:], maxsplit=1)[0])  # past a comment on the last line
        yield end, end, "".join(f"\n{' ' * node.start_mark.column}{pair}" for pair in added)


def _replace(text: str, node: yaml.Node, value: Any) -> Iterator[Edit]:
    keys = {key.value for key, _ in node.value} if isinstance(node, yaml.MappingNode) else set()
    if keys and isinstance(node, yaml.MappingNode) and isinstance(value, dict) and keys <= value.keys():
        yield from _merge(text, node, value)
        return
    start, end = node.start_mark.index, _end(node)
    comments = re.findall(r"\s(#[^\r\n]*)", text[start:end])
    kept = "".join(f"{comment}\n{' ' * node.start_mark.column}" for comment in comments)
    yield start, end, " " * (start == end) + kept + _flow([value])[1:-1]


def _end(node: yaml.Node) -> int:
    """A block's own end mark lies beyond the comments that follow it, so its last value's is used."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return int(node.end_mark.index)


def _flow(value: Any) -> str:
    text = yaml.safe_dump(value, default_flow_style=True, sort_keys=False, allow_unicode=True, width=math.inf)
    return text.strip()
