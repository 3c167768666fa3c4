"""Checks a line file against its schema, and reports every error in it at once, each with its place."""

from functools import partial
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from millside.config.fields import Section, did_you_mean, expand
from millside.core.line import Line
from millside.errors import MillsideError
from millside.linefile.reading import Place, WrittenSettings, dotted
from millside.linefile.schema import law_names, law_of, line_model
from millside.linefile.table_file import with_rows

STATE_DIR = Line.model_fields["state_dir"].default
MAX_ERRORS = 100


def load_line(path: Path) -> Line:
    settings = WrittenSettings(path)
    errors = settings.errors[:MAX_ERRORS]
    try:
        line = parse_line(settings.data, path.resolve().parent)
    except ValidationError as invalid:
        errors += [_describe(error, settings.lines) for error in invalid.errors()[:MAX_ERRORS]]
    if errors:
        listed = "".join(f"\n  {path}:{number}: {text}" for number, text in sorted(set(errors)))
        raise MillsideError(f"the line file has errors:{listed}")
    beside_link = path.absolute().parent / settings.data.get("state_dir", STATE_DIR)
    if path.is_symlink() and beside_link.exists() and not line.state_dir.exists():
        raise MillsideError(
            f"{path} is a link, and paths count from the file behind it. So move {beside_link} to "
            f"{line.state_dir}, or write the whole path as state_dir"
        )
    return line


def parse_line(data: dict[str, Any], folder: Path) -> Line:
    """Checks settings that are in memory already. Their paths are relative to `folder`."""
    context: dict[str, Any] = {"folder": folder, "read_table": partial(with_rows, folder)}
    plc = data.get("plc")
    if isinstance(plc, dict):
        feeds = data.get("feeds")
        sections = [plc, *feeds.values()] if isinstance(feeds, dict) else [plc]
        mapped = [section.get("inputs") for section in sections if isinstance(section, dict)]
        names = {
            name for keys in mapped if isinstance(keys, dict) for key in keys for name in expand(str(key))
        }
        if names:
            context["inputs"] = names
            if law := law_of(data.get("setpoint")):
                context["features"] = names | law.derivable
    return line_model().model_validate(data, context=context)


def _describe(error: ErrorDetails, lines: dict[Place, int]) -> tuple[int, str]:
    place = tuple(part for part in error["loc"] if part != "[key]")
    if place[:1] == ("setpoint",):  # the law's class comes next, and is no key of the file
        place = place[:1] + place[2:]
    text = error["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if error["type"] == "extra_forbidden":
        unused = [key for key in _keys_at(error["loc"][:-1]) if (*place[:-1], key) not in lines]
        text = "unknown key" + did_you_mean(str(place[-1]).lower(), unused)
    elif error["type"] == "missing":
        text = "missing"
    elif error["type"].startswith("union_tag"):
        place, text = (*place, "law"), f"must be {' or '.join(law_names())}"
    elif error["type"] == "model_type":
        text = "should be a section with keys"
    elif error["type"] != "value_error" and isinstance(error["input"], str):
        text += f" (found {error['input']!r})"
    nearest = next(place[:n] for n in range(len(place), -1, -1) if place[:n] in lines)
    return lines[nearest], f"{dotted(place)}: {text}" if place else text


def _keys_at(place: Place) -> set[str]:
    """The keys that the section at this place may have."""
    sections: list[type[Section]] = [line_model()]
    for part in place:
        fields = [section.model_fields[part] for section in sections if part in section.model_fields]
        inner = [section for field in fields for section in _sections_in(field.annotation)]
        law = [section for section in sections if section.__name__ == part]
        sections = inner or law or sections  # the last is for a name that the user chose, such as an input's
    return {field.alias or key for section in sections for key, field in section.model_fields.items()}


def _sections_in(annotation: Any) -> list[type[Section]]:
    if inner := get_args(annotation):
        return [section for part in inner for section in _sections_in(part)]
    return [annotation] if isinstance(annotation, type) and issubclass(annotation, Section) else []
