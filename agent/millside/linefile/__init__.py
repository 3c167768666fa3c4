"""Reads a line file, and reports every error in it at once, each with its place."""

import hashlib
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from millside.config.fields import Section, expand
from millside.core.line import Line
from millside.errors import MillsideError
from millside.linefile.schema import law_names, law_of, line_model

INSTALLED = Path("/etc/millside")
STATE_DIR = Line.model_fields["state_dir"].default
MAX_BYTES = 1 << 20
MAX_VALUES = 100_000
MAX_DEPTH = 16

Place = tuple[str | int, ...]


def find_line(path: Path | None) -> Path:
    if path:
        return path
    installed = sorted(INSTALLED.glob("*.yaml"))
    if len(installed) == 1:
        return installed[0]
    cause = f"{len(installed)} lines are installed in {INSTALLED}" if installed else "no line is installed"
    raise MillsideError(f"{cause}: name a line file with --config or $MILLSIDE_CONFIG")


def fingerprint(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def state_dir_of(path: Path) -> Path:
    """Without checking the rest: a slip in the file must not keep maintenance from a running agent."""
    return path.absolute().parent / str(_read(path, _Reader()).get("state_dir", STATE_DIR))


def _read(path: Path, reader: "_Reader") -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise MillsideError(f"{path} is larger than 1 MB, so it is not a line file")
    try:
        with path.open("rb") as file:
            root = yaml.compose(file, yaml.SafeLoader)
        data = reader.read(root, ()) if root else None
    except (yaml.YAMLError, RecursionError) as error:
        raise MillsideError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(data, dict):
        raise MillsideError(f"{path} holds no settings; `millside init` writes a line file to start from")
    return data


def load_line(path: Path) -> Line:
    reader = _Reader()
    data = _read(path, reader)
    try:
        line = parse_line(data, path.absolute().parent)
    except ValidationError as invalid:
        reader.errors += [reader.describe(error) for error in invalid.errors()]
    if reader.errors:
        listed = "".join(f"\n  {path}:{number}: {text}" for number, text in sorted(set(reader.errors)))
        raise MillsideError(f"the line file has errors:{listed}")
    return line


def parse_line(data: dict[str, Any], folder: Path) -> Line:
    """Checks settings that are in memory already. Their paths are relative to `folder`."""
    context: dict[str, Any] = {"folder": folder}
    plc = data.get("plc")
    if isinstance(plc, dict):
        context["namespace"] = bool(plc.get("namespace"))
        if isinstance(plc.get("inputs"), dict):
            names = {name for key in plc["inputs"] for name in expand(str(key))}
            context["inputs"] = names
            if law := law_of(data.get("setpoint")):
                context["features"] = names | law.derivable
    return line_model().model_validate(data, context=context)


class _Reader:
    """Keeps scalars as text and leaves their types to the schema: YAML would make `NO` false and `010` 8."""

    def __init__(self) -> None:
        self.lines: dict[Place, int] = {(): 1}
        self.errors: list[tuple[int, str]] = []

    def read(self, node: yaml.Node, place: Place) -> Any:
        self.lines.setdefault(place, node.start_mark.line + 1)
        if len(self.lines) > MAX_VALUES or len(place) > MAX_DEPTH:
            raise yaml.YAMLError(f"more than {MAX_VALUES} values or {MAX_DEPTH} levels")
        if isinstance(node, yaml.SequenceNode):
            return [self.read(item, (*place, index)) for index, item in enumerate(node.value)]
        if not isinstance(node, yaml.MappingNode):
            if node.tag.endswith(":null"):
                return None
            return 1 if place == ("format",) and node.value == "1" else node.value
        mapping = {}
        for key, value in node.value:
            name, number = str(key.value), key.start_mark.line + 1
            if name in mapping:
                self.errors.append((number, f"{_dotted((*place, name))}: given twice"))
            self.lines[*place, name] = number
            mapping[name] = self.read(value, (*place, name))
        return mapping

    def describe(self, error: ErrorDetails) -> tuple[int, str]:
        place = tuple(part for part in error["loc"] if part != "[key]")
        if place[:1] == ("setpoint",):  # the law's class comes next, and is no key of the file
            place = place[:1] + place[2:]
        text = error["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if error["type"] == "extra_forbidden":
            close = get_close_matches(str(place[-1]).lower(), _keys(Section) - {place[-1]}, n=1)
            text = "unknown key" + (f"; did you mean {close[0]!r}?" if close else "")
        elif error["type"] == "missing":
            text = "missing"
        elif error["type"].startswith("union_tag"):
            place, text = (*place, "law"), f"must be {' or '.join(law_names())}"
        elif error["type"] == "model_type":
            text = "should be a section with keys"
        elif error["type"] != "value_error" and isinstance(error["input"], str):
            text += f" (found {error['input']!r})"
        nearest = next(place[:n] for n in range(len(place), -1, -1) if place[:n] in self.lines)
        return self.lines[nearest], f"{_dotted(place)}: {text}" if place else text


def _dotted(place: Place) -> str:
    return ".".join(map(str, place))


def _keys(section: type[Section]) -> set[str]:
    return set(section.model_fields).union(*map(_keys, section.__subclasses__()))
