"""A PLC's tag as `tags browse` and `tags check` show it."""

import math
from dataclasses import dataclass
from typing import Any

from millside.plc.driver import Driver, TagType
from millside.plc.values import buffer_text, clean

UNREADABLE = ("BadNotReadable", "BadUserAccessDenied")


@dataclass
class Variable:
    node: str  # as a line file spells it
    path: str
    type: str  # empty if the PLC has no such tag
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


async def read_variables(driver: Driver, paths: dict[str, str]) -> list[Variable]:
    """One for each tag in `paths`."""
    tags, variables = list(paths), []
    for tag, kind, data in zip(tags, await driver.types(tags), await driver.read(tags), strict=True):
        kind = TagType("", writable=False) if kind.missing else kind
        rights = {"r": kind.name and data.why not in UNREADABLE, "w": kind.writable}
        access = "".join(letter for letter, granted in rights.items() if granted) or "-"
        text = buffer_text(data.value)
        value = _plain(data.value if text is None else text)
        variables.append(Variable(tag, paths[tag], kind.name, kind.length, access, data.why, value))
    return variables


def _plain(value: Any) -> Any:
    """As JSON can hold it."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    return value if value is None or isinstance(value, int) else clean(str(value))
