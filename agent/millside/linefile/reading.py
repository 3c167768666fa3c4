"""Turns a line file's YAML into plain values, within limits that no real line comes near."""

import re
import unicodedata
from pathlib import Path
from typing import Any

import yaml

from millside.config.fields import expand
from millside.errors import MillsideError

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000  # with each alias and pattern written out
MAX_VALUE_CHARACTERS = 20_000
MAX_DEPTH = 16
# What text that was pasted from a web page or a word processor has in place of a space.
_ODD_SPACE = "[\u00a0\u2000-\u200b\u202f\u205f\u2060\u3000\ufeff]"

Place = tuple[str | int, ...]


def _decode(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise MillsideError(f"{path} is larger than 1 MB, so it is not a line file")
    try:
        return str(yaml.reader.Reader(data).buffer).removesuffix("\0")
    except yaml.YAMLError as error:
        raise MillsideError(f"{path} is not UTF-8 text: {error}") from None


def dotted(place: Place) -> str:
    return ".".join(map(str, place))


class WrittenSettings:
    """Keeps scalars as text and leaves their types to the schema: YAML would make `NO` false and `010` 8."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[Place, int] = {(): 1}
        self.errors: list[tuple[int, str]] = []
        self._values = self._characters = 0
        self.text = _decode(path)
        text = self.text.removeprefix("\ufeff")
        try:
            root = yaml.compose(text, yaml.SafeLoader)
        except RecursionError:
            raise MillsideError(f"{path} has more than {MAX_DEPTH} levels") from None
        except yaml.YAMLError as error:
            for number, line in enumerate(text.splitlines(), 1):
                self._refuse_odd_space(_ODD_SPACE, line.partition("#")[0], number)
            cause = str(error).replace('in "<unicode string>", ', "in ")
            raise MillsideError(f"{path} is not valid YAML: {cause}") from None
        data = self._read(root, ()) if root else None
        if not isinstance(data, dict):
            raise MillsideError(f"{path} holds no settings; `millside init` writes a line file to start from")
        self.data: dict[str, Any] = data

    def _read(self, node: yaml.Node, place: Place) -> Any:
        self.lines.setdefault(place, node.start_mark.line + 1)
        if len(place) > MAX_DEPTH:
            raise MillsideError(f"{self.path} has more than {MAX_DEPTH} levels")
        if isinstance(node, yaml.ScalarNode):
            text = self._text(node)
            if node.tag.endswith(":null"):
                return None
            return 1 if place == ("format",) and text == "1" else text
        self._count(1, 0)
        if isinstance(node, yaml.SequenceNode):
            return [self._read(item, (*place, index)) for index, item in enumerate(node.value)]
        mapping = {}
        for key, value in node.value:
            number = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise MillsideError(f"{self.path}:{number}: a key must be a name, not a list or a section")
            name = self._text(key)
            if name in mapping:
                self.errors.append((number, f"{dotted((*place, name))}: given twice"))
            self.lines[*place, name] = number
            mapping[name] = self._read(value, (*place, name))
        return mapping

    def _text(self, node: yaml.ScalarNode) -> str:
        text: str = node.value
        number = node.start_mark.line + 1
        if len(text) > MAX_VALUE_CHARACTERS:
            raise MillsideError(f"{self.path}:{number}: more than {MAX_VALUE_CHARACTERS:,} characters")
        if node.style is None:  # in quotes, or between two words, it is meant
            self._refuse_odd_space(f"(^|(?<=[:-])){_ODD_SPACE}|{_ODD_SPACE}(?=#|$)", text, number)
        self._count(max(1, len(expand(text))), len(text))
        return text

    def _count(self, values: int, characters_each: int) -> None:
        self._values += values
        self._characters += values * characters_each
        if self._values > MAX_VALUES or self._characters > MAX_BYTES:
            raise MillsideError(
                f"{self.path} has more than {MAX_VALUES:,} values or 1 MB, once its aliases and patterns "
                "are written out"
            )

    def _refuse_odd_space(self, pattern: str, text: str, number: int) -> None:
        if found := re.search(pattern, text):
            name = unicodedata.name(found[0]).lower()
            raise MillsideError(
                f"{self.path}:{number}: this line has an invisible {name} (U+{ord(found[0]):04X}). "
                "Type the line again, with ordinary spaces"
            )
